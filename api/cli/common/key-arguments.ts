import { ThorError } from '../../../actors/core/error.ts'
import { type Key, type KeyType, parseKey, quoteValue } from '../../../actors/core/key.ts'
import { MAX_REQUEST_KEYS } from '../../http/common/request-schemas.ts'
import { readKeyFile } from './key-file.ts'
import type { KeyFileOptions } from './key-file-layout.ts'
import type { Row } from './key-file-rows.ts'
import { type ClientOptions, callOps } from './ops-client.ts'

/** Keeps a batch below the request body limit even if JSON escapes every character as 6 bytes. */
const MAX_BATCH_CHARACTERS = 150_000

export interface KeyOptions extends ClientOptions, KeyFileOptions {
  readonly file?: string
}

/** Yields `keyArguments` and then the keys of `options.file`, in batches that each fit in one request. */
export async function* readKeyBatches(
  view: string,
  keyArguments: string[],
  options: KeyOptions,
): AsyncGenerator<Key[]> {
  const { file, column } = options
  if (column !== undefined && file === undefined) {
    throw new ThorError('bad-request', `--column "${column}" requires --file.`)
  }
  if (keyArguments.length === 0 && file === undefined) return
  const path = `key-lists/${encodeURIComponent(view)}`
  const { keyType } = await callOps<{ keyType: KeyType }>(options, 'GET', path)
  const reportSkippedRow = ({ lineNumber, cells }: Row) =>
    console.error(
      `${file}, line ${lineNumber}: Skipped ${quoteValue(cells.join(' ').trim())} as a title or header.`,
    )
  const keySources = [
    keyArguments.map((key) => parseKey(keyType, key)),
    file === undefined ? [] : readKeyFile(file, keyType, options, reportSkippedRow),
  ]
  let batch: Key[] = []
  let characterCount = 0
  for (const keys of keySources) {
    for await (const key of keys) {
      batch.push(key)
      characterCount += key.length
      if (batch.length < MAX_REQUEST_KEYS && characterCount < MAX_BATCH_CHARACTERS) continue
      yield batch
      batch = []
      characterCount = 0
    }
  }
  if (batch.length > 0) yield batch
}
