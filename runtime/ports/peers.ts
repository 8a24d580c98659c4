import type { Key } from '../../actors/core/key.ts'
import type { ActorState } from '../../actors/lifecycle/machine.ts'
import type { Lane, RebuildCause } from '../../actors/lifecycle/mailbox.ts'
import type { FieldValues } from '../../actors/view/output.ts'
import type { Role } from '../base/roles.ts'
import type { OutcomeRecord } from './job-records.ts'
import type { AuditFindingRecord, FindingKind } from './records.ts'

// Processes of different releases exchange these types during a rolling upgrade: never rename or retype a field.

/** A call fails after this long without a byte. A busy peer sends whitespace more often than that. */
export const PEER_IDLE_TIMEOUT_MS = 1000

/** Calls to other processes. Each rejects promptly if that process is dead or paused. */
export interface Peers {
  /** Returns a response for each key, in order. */
  requestRebuild(address: string, view: string, request: RebuildRequest): Promise<RebuildResponse[]>
  getActorReport(address: string, view: string, key: Key): Promise<ActorReport>
  getBacklog(address: string, limit: number): Promise<HostBacklog>
  getMetricsSnapshot(address: string): Promise<MetricsSnapshot>
  compareDocuments(address: string, view: string, key: Key): Promise<DocumentComparison>
}

export interface RebuildRequest {
  readonly keys: readonly Key[]
  /** Null: all sections. */
  readonly sections: readonly string[] | null
  readonly lane: Lane
  readonly cause: RebuildCause
  readonly reason?: string
  readonly pinned?: boolean
  readonly atMs: number
}

/** `busy`: the rebuild was not attempted or its outcome is unknown, so the caller must repeat the request. */
export type RebuildResponse = OutcomeRecord | { readonly status: 'busy' }

/** The in-memory state of one actor. */
export interface ActorReport {
  /** `unknown` if the owner did not respond. */
  readonly state: ActorState | 'unknown'
  readonly passivated: boolean
  readonly lane: Lane | null
  /** The sections of the scheduled and the running rebuild. */
  readonly dirty: readonly string[]
  readonly waitingSince: string | null
  readonly signals: { readonly received: number; readonly coalesced: number }
  /** Newest first. */
  readonly rebuilds: readonly {
    readonly cause: string
    readonly reason: string | null
    readonly startedAt: string
    readonly waitedMs: number
    readonly tookMs: number
    readonly signals: number
    readonly status: OutcomeRecord['status']
    readonly changed: readonly string[]
  }[]
}

export interface PendingKey {
  readonly view: string
  readonly key: Key
  readonly sinceMs: number
  readonly where: 'actor' | 'kafka'
}

/** What one host has consumed from Kafka and not finished. */
export interface HostBacklog {
  /** The keys that have waited longest. */
  readonly waiting: readonly PendingKey[]
  /** The first offset of each partition that the host has not consumed. */
  readonly reached: readonly (readonly [partition: number, offset: number])[]
}

export type CounterName =
  | 'changes'
  | 'writes'
  | 'coalesced'
  | 'freshness'
  | 'sectionSeconds'
  | 'sectionBatches'
  | 'sectionErrors'
  | 'routes'

/** The health and the counters of one process. */
export interface MetricsSnapshot {
  readonly id: string
  readonly address: string
  readonly roles: readonly Role[]
  readonly problems: readonly { readonly part: string; readonly message: string; readonly sinceMs: number }[]
  /** Totals since the process started. The inner keys are label values, separated by spaces. */
  readonly counts: Record<CounterName, Record<string, number>>
}

/** One key's stored documents beside a fresh build. */
export interface DocumentComparison {
  /** Why the key is live or not. */
  readonly reason: string
  readonly sections: readonly {
    readonly name: string
    readonly source: string
    readonly rows: number
    readonly tookMs: number
    readonly error: string | null
  }[]
  readonly outputs: readonly {
    readonly name: string
    readonly error: string | null
    readonly verdict: FindingKind | 'same' | null
    readonly differences: AuditFindingRecord['fields']
    readonly stored: FieldValues | null
    readonly fresh: FieldValues | null
  }[]
}
