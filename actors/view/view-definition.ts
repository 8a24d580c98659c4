import type { KeyType } from '../core/key.ts'
import type { FieldDefinition, Output } from './output.ts'
import type { Section } from './section.ts'

/** The declarations that a ViewBuilder has accumulated. */
export interface ViewDefinition {
  readonly name: string
  readonly version: number
  readonly keyType: KeyType
  /** The root section is first. */
  readonly sections: readonly Section[]
  readonly fields: readonly FieldDefinition[]
  readonly conditions: readonly FieldDefinition[]
  readonly outputs: readonly Output[]
}
