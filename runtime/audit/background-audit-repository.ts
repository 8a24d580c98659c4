import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { BackgroundAuditRecord } from '../ports/records.ts'
import { MAX_CONFIRMATION_ROUNDS } from './auditor.ts'

const CATCH_UP_TIMEOUT_MS = 20_000
const LEASE_MARGIN_MS = 15_000

/** A throttled section holds the offset of a deferred signal for up to its interval. */
export const getCatchUpTimeoutMs = ({ sections }: View): number =>
  CATCH_UP_TIMEOUT_MS + Math.max(...sections.map(({ minIntervalMs = 0 }) => minIntervalMs))

/** How long a cycle may take before another worker assumes that its worker has died. */
const getLeaseMs = (view: View) => MAX_CONFIRMATION_ROUNDS * getCatchUpTimeoutMs(view) + LEASE_MARGIN_MS

/** A timer that fires slightly early must not skip a whole cycle. */
const TIMER_TOLERANCE_MS = 100

const INITIAL_STATE: Omit<BackgroundAuditRecord, 'id'> = {
  nextCycleAtMs: 0,
  pass: null,
  lastPass: null,
  sampleFactor: 1,
  repairedCount: 0,
  lastDrift: null,
  fullAuditAtMs: null,
  postponedReason: null,
}

export type BackgroundAuditStatus = ReturnType<typeof toStatus>

interface Dependencies {
  readonly env: Environment
  readonly views: readonly View[]
  readonly records: RecordCollection<BackgroundAuditRecord>
}

/** Stores the progress of each view's background audit, and gives each cycle to one worker. */
export class BackgroundAuditRepository {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async listStatuses(): Promise<BackgroundAuditStatus[]> {
    const { views, records } = this.#dependencies
    const stored = await records.find()
    return views.map(({ name }) =>
      toStatus(stored.find(({ id }) => id === name) ?? { id: name, ...INITIAL_STATE }),
    )
  }

  /** Returns undefined if the next cycle is not due, or another worker has leased it. */
  async leaseCycle(view: View): Promise<BackgroundAuditRecord | undefined> {
    const { env, records } = this.#dependencies
    const id = view.name
    const [stored] = await records.find({ id })
    if (!stored) await records.upsert([{ id, set: {}, initial: INITIAL_STATE }])
    const record = stored ?? { id, ...INITIAL_STATE }
    const { nextCycleAtMs } = record
    const leaseMs = getLeaseMs(view)
    // A time beyond any lease was written by a process whose clock was ahead.
    const remainingMs = nextCycleAtMs - env.now()
    if (remainingMs > TIMER_TOLERANCE_MS && remainingMs < 2 * leaseMs) return undefined
    const lease = { nextCycleAtMs: env.now() + leaseMs }
    return (await records.update({ id, nextCycleAtMs }, lease)) ? { ...record, ...lease } : undefined
  }

  /** Does nothing if the lease has passed to another worker. */
  async endCycle(
    { id, nextCycleAtMs }: BackgroundAuditRecord,
    changes: Partial<BackgroundAuditRecord>,
  ): Promise<void> {
    await this.#dependencies.records.update({ id, nextCycleAtMs }, changes)
  }
}

/** A background audit as the REST API and the console show it. */
function toStatus(record: BackgroundAuditRecord) {
  const { id, pass, lastPass, sampleFactor, repairedCount, lastDrift, postponedReason } = record
  return {
    view: id,
    postponedReason,
    sampleFactor,
    /** From 0 to 1. */
    coverage: pass ? pass.done / Math.max(pass.total, pass.done + 1) : Number(lastPass !== null),
    pass: pass && {
      startedAt: new Date(pass.startedAtMs),
      done: pass.done,
      total: Math.max(pass.total, pass.done),
    },
    lastPass: lastPass && {
      startedAt: new Date(lastPass.startedAtMs),
      endedAt: new Date(lastPass.endedAtMs),
      done: lastPass.done,
    },
    repairedCount,
    lastDrift: lastDrift && {
      at: new Date(lastDrift.atMs),
      keyCount: lastDrift.keyCount,
      isRepaired: lastDrift.isRepaired,
      finding: lastDrift.finding,
    },
  }
}
