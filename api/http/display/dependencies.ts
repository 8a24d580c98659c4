import type { Key } from '../../../actors/core/key.ts'
import type { Output } from '../../../actors/view/output.ts'
import type { View } from '../../../actors/view/view.ts'
import type { DocumentReader } from '../../../runtime/read-path/document-reader.ts'

/** Throws for keys that this process cannot serve. */
export type KeyValidator = (view: View, keys: readonly Key[]) => void

/** What the routes of one output use. */
export interface OutputRouteDependencies {
  readonly reader: DocumentReader
  readonly view: View
  readonly output: Output
  readonly validateKeys?: KeyValidator
  /** Throws while a full load of `output` is incomplete. */
  requireLoaded(): void
}
