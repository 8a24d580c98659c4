import { BSON, type Collection, type Document, MongoServerError, type Timestamp } from 'mongodb'
import type { DocumentChange, DocumentChangeBatch, DocumentChangeLog } from '../../ports/history.ts'
import { NON_RESUMABLE_CODES } from './error-codes.ts'

const BATCH_SIZE = 1000
const MAX_AWAIT_TIME_MS = 250
const UPDATED_FIELDS_PATH = 'updateDescription.updatedFields'

interface ChangeEvent {
  /** The resume token, which may contain binary data. */
  readonly _id: unknown
  readonly operationType: string
  readonly clusterTime: Timestamp
  readonly wallTime: Date
  readonly documentKey: { readonly _id: unknown }
  readonly fullDocument?: Document
  readonly updateDescription?: { readonly updatedFields: Document }
}

/**
 * Reads a change stream. Thor always sets a top-level field in full, so each event contains the values of its
 * own write. This avoids post-images, which slow every write, and `updateLookup`, which returns later values.
 */
export class MongoChangeLog implements DocumentChangeLog {
  readonly #documents: Collection
  readonly #pipeline: Document[]

  constructor(documents: Collection, fields: readonly string[]) {
    const valuePaths = ['fullDocument', UPDATED_FIELDS_PATH].flatMap((parent) =>
      [...fields, '_thor.live', '_thor.cause'].map((field) => `${parent}.${field}`),
    )
    const projectedPaths = ['operationType', 'clusterTime', 'wallTime', 'documentKey', ...valuePaths]
    // MongoDB omits a field from `updatedFields` if its value did not change.
    const eventFilters = [
      { operationType: { $in: ['insert', 'replace', 'invalidate'] } },
      ...fields.map((field) => ({
        operationType: 'update',
        [`${UPDATED_FIELDS_PATH}.${field}`]: { $exists: true },
      })),
    ]
    this.#documents = documents
    this.#pipeline = [
      { $match: { $or: eventFilters } },
      { $project: Object.fromEntries(projectedPaths.map((path) => [path, 1])) },
    ]
  }

  async getEndPosition(): Promise<string> {
    const stream = this.#documents.watch(this.#pipeline, { batchSize: 1, maxAwaitTimeMS: 1 })
    try {
      await stream.tryNext()
      return BSON.EJSON.stringify(stream.resumeToken)
    } finally {
      await stream.close()
    }
  }

  async *follow(position: string): AsyncIterable<DocumentChangeBatch | 'lost'> {
    const options = {
      resumeAfter: BSON.EJSON.parse(position),
      batchSize: BATCH_SIZE,
      maxAwaitTimeMS: MAX_AWAIT_TIME_MS,
    }
    const stream = this.#documents.watch<Document, ChangeEvent>(this.#pipeline, options)
    try {
      for (;;) {
        const events: ChangeEvent[] = []
        do {
          const event = await stream.tryNext()
          // The collection was dropped or renamed.
          if (event?.operationType === 'invalidate') {
            const lastEvent = events.at(-1)
            if (lastEvent)
              yield { changes: events.map(toDocumentChange), position: BSON.EJSON.stringify(lastEvent._id) }
            return yield 'lost'
          }
          if (event) events.push(event)
        } while (stream.bufferedCount() > 0)
        yield { changes: events.map(toDocumentChange), position: BSON.EJSON.stringify(stream.resumeToken) }
      }
    } catch (error) {
      if (!(error instanceof MongoServerError && NON_RESUMABLE_CODES.includes(Number(error.code))))
        throw error
      yield 'lost'
    } finally {
      await stream.close()
    }
  }
}

function toDocumentChange({
  clusterTime,
  wallTime,
  documentKey,
  fullDocument,
  updateDescription,
}: ChangeEvent): DocumentChange {
  const { _thor, ...values } = fullDocument ?? updateDescription?.updatedFields ?? {}
  return {
    key: String(documentKey._id),
    sequence: clusterTime.toBigInt(),
    at: wallTime,
    cause: _thor?.cause ?? 'foreign',
    live: _thor?.live ?? !fullDocument,
    isReplacement: Boolean(fullDocument),
    values,
  }
}
