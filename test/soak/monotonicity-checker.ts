import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { SENTINEL_IDS } from '../../runtime/adapters/mongo/sentinel.ts'
import { PROBE_KEYS } from './keys.ts'
import { retryUntilSuccess } from './retry-until-success.ts'

/** By output: the values that only increase in the source. They cover a direct change, a fan-out and a throttle. */
const COUNTERS_BY_OUTPUT = {
  products: {
    brand: (fields) => fields.brand,
    fee: (fields) => fields.delivery?.fee ?? fields['delivery.fee'],
  },
  product_stats: { views: (fields) => fields.views },
  product_index: {},
}
/** An insert into this collection marks the end of the change stream. */
const END_MARKER_COLLECTION = 'soak_end'
const RESUME_DELAY_MS = 200

/** Checks every write to the product outputs, in MongoDB's commit order. */
export class MonotonicityChecker {
  writeCount = 0
  readonly violations: string[] = []
  /** Increments of each counter, and removals. A zero means that the corresponding check was vacuous. */
  readonly progressCounts = { brand: 0, fee: 0, views: 0, removal: 0 }
  readonly #maxValues = new Map<string, number>()
  /** Only for temporary products that have been live. */
  readonly #lastLiveness = new Map<string, boolean>()

  checkChangeEvent({ ns: { coll: output }, documentKey, fullDocument, updateDescription }) {
    const fields = fullDocument ?? updateDescription?.updatedFields ?? {}
    const documentId = `${output}/${documentKey._id}`
    this.writeCount++
    for (const [name, getValue] of Object.entries(COUNTERS_BY_OUTPUT[output])) {
      const value = Number(getValue(fields))
      if (Number.isNaN(value)) continue
      const maxValue = this.#maxValues.get(`${documentId}/${name}`) ?? value
      if (value > maxValue) this.progressCounts[name]++
      if (value < maxValue)
        this.violations.push(`${documentId}: ${name} decreased from ${maxValue} to ${value}.`)
      else this.#maxValues.set(`${documentId}/${name}`, value)
    }
    const isLive = fields._thor?.live ?? fields['_thor.live']
    if (isLive === false && PROBE_KEYS.includes(String(documentKey._id)))
      this.violations.push(`${documentId} was removed, although it is always live.`)
    // A temporary product has a negative number, and is never inserted again after its deletion.
    if (Number(documentKey._id) > 0) return
    const wasLive = this.#lastLiveness.get(documentId)
    if (isLive && wasLive === false)
      this.violations.push(`${documentId} became live again after its removal.`)
    if (isLive === false && wasLive) this.progressCounts.removal++
    if (isLive || (isLive === false && wasLive !== undefined)) this.#lastLiveness.set(documentId, isLive)
  }

  /** Checks every write from now on, and resumes after an outage. `drain` waits for all writes made so far. */
  async watchStore(db) {
    const collections = [...Object.keys(COUNTERS_BY_OUTPUT), END_MARKER_COLLECTION]
    const isDocument = { $exists: true, $ne: SENTINEL_IDS.integer }
    const pipeline = [{ $match: { 'ns.coll': { $in: collections }, 'documentKey._id': isDocument } }]
    let resumeOptions = { startAtOperationTime: (await db.command({ ping: 1 })).operationTime }
    let hasEnded = false
    const consumeChangeStream = async () => {
      for await (const event of db.watch(pipeline, resumeOptions)) {
        resumeOptions = { resumeAfter: event._id }
        hasEnded = event.ns.coll === END_MARKER_COLLECTION
        if (hasEnded) return
        this.checkChangeEvent(event)
      }
    }
    void (async () => {
      while (!hasEnded) await consumeChangeStream().catch(() => sleep(RESUME_DELAY_MS))
    })()
    return {
      async drain() {
        await retryUntilSuccess(() => db.collection(END_MARKER_COLLECTION).insertOne({}))
        await retryUntilSuccess(async () =>
          assert(
            hasEnded,
            'The change stream did not reach the end marker, so some writes were not checked.',
          ),
        )
      },
      abort() {
        hasEnded = true
      },
    }
  }
}
