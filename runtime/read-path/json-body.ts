import type { Output } from '../../actors/view/output.ts'
import { toDisplayJson } from './display-json.ts'
import { type ContentHash, hashText, type SerializedDocument, toByteString } from './serialized-document.ts'

/** A serialized response body. */
export interface JsonBody {
  readonly etag: string
  /** Copies the bytes, so call it only if the client does not already have `etag`. */
  toBuffer(): Buffer
}

export const toJsonBody = (value: object): JsonBody =>
  new JsonBodyBuilder().appendHashed(toDisplayJson(value))

/** Concatenates serialized documents, and derives the ETag from their precomputed hashes. */
export class JsonBodyBuilder implements JsonBody {
  #byteString = ''
  #hashHigh = 0
  #hashLow = 0

  get etag(): string {
    return `"${(this.#hashHigh >>> 0).toString(36)}-${(this.#hashLow >>> 0).toString(36)}"`
  }

  toBuffer(): Buffer {
    return Buffer.from(this.#byteString, 'latin1')
  }

  /** Leaves the ETag unchanged, so `byteString` must follow from the URL and the hashed content. */
  append(byteString: string): this {
    this.#byteString += byteString
    return this
  }

  /** Appends `text` and includes it in the ETag. */
  appendHashed(text: string): this {
    return this.updateEtag(hashText(text)).append(toByteString(text))
  }

  /** Appends `document` and the outputs that it merges, which are in `mergedDocuments` from `startIndex`. */
  appendDocument(
    { merges }: Output,
    document: SerializedDocument,
    mergedDocuments: readonly (SerializedDocument | null)[],
    startIndex: number,
  ): this {
    this.updateEtag(document).append(document.unclosedJson)
    let index = startIndex
    for (const { name } of merges) {
      const merged = mergedDocuments[index++]
      this.updateEtag(merged).append(`,"${name}":${merged?.objectJson ?? 'null'}`)
    }
    return this.append('}')
  }

  /** Mixes `hash` into the ETag. An absent document changes the ETag too. */
  updateEtag(hash: ContentHash | null | undefined): this {
    const high = Math.imul(this.#hashHigh ^ (hash?.hashHigh ?? 1), 0x85ebca6b)
    const low = Math.imul(this.#hashLow ^ (hash?.hashLow ?? 1), 0xc2b2ae35)
    this.#hashHigh = high ^ (high >>> 15)
    this.#hashLow = low ^ (low >>> 13)
    return this
  }
}
