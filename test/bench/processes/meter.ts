import { getMonotonicMs } from '../clock.ts'

/** Counts the reads and writes of one process, and records when each expected price is first stored. */
export class Meter {
  queryCount = 0
  writeCount = 0
  firstReadMs = undefined
  lastWriteMs = undefined
  /** By key: the price that is expected and not yet stored. */
  pendingPrices = new Map()
  storedAtMs = new Map()

  recordReads(requests) {
    this.firstReadMs ??= getMonotonicMs()
    this.queryCount += requests.length
  }

  recordWrites(writes) {
    this.lastWriteMs = getMonotonicMs()
    this.writeCount += writes.length
    if (this.pendingPrices.size === 0) return
    for (const { key, fields } of writes) {
      const price = this.pendingPrices.get(key)
      if (price !== undefined && fields.price?.sale === price && this.pendingPrices.delete(key))
        this.storedAtMs.set(key, this.lastWriteMs)
    }
  }

  /** The RPC methods that every measured process serves. */
  getRpcMethods() {
    return {
      resetMeter: (pendingPrices = new Map()) => void Object.assign(this, new Meter(), { pendingPrices }),
      readMeter: () => {
        const { pendingPrices, ...readings } = this
        return { ...readings, pendingPriceCount: pendingPrices.size }
      },
    }
  }
}
