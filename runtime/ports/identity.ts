/**
 * What makes a database the source, as named parts such as its system identifier. A restart or a failover
 * changes none of them. The names are stored.
 */
export type SourceIdentity = Readonly<Record<string, string>>

/** The server behind a source's URL. */
export interface SourceServer {
  readonly identity: SourceIdentity
  /** Tells a server from its physical copies, which share its identity. A restart changes it. */
  readonly instance: string
}

/** Keeps a connector from using any server but the source's primary. */
export interface SourceVerifier {
  /** The environment variable that holds the URL. */
  readonly variable: string
  /** The host and port in the URL. */
  readonly address: string
  /** Set if the URL led to a new server while the previous one still answered, so reads may have been stale. */
  hasUsedOldPrimary: boolean
  /** From now on, every connection fails unless its server is a primary with `identity`. */
  requireIdentity(identity: SourceIdentity): void
  /** Rejects with `unsafe-source` if a new connection to this server would. */
  readServer(): Promise<SourceServer>
  /** Stops using the open connections. */
  reconnect(): void
  /** The parts of the identity that a checkpoint's coverage contains. */
  parseCoverage(coverage: string): SourceIdentity | undefined
}

/** The source that a cluster has adopted. A stored format. */
export interface SourceRecord extends SourceServer {
  /** The source's name. */
  readonly id: string
  /** The addresses at which a process has reached this source. */
  readonly addresses: readonly string[]
  /** When a process last reached `instance`. */
  readonly seenAtMs: number
  /** When a process last found that its URL still leads to an old primary. Cleared once the gap is recorded. */
  readonly oldPrimaryUsedAtMs?: number | null
}

/** Marks a resource as used by one cluster. A stored format. */
export interface Claim {
  readonly clusterId: string
  readonly namespace: string
  /** The hosts and the database of the cluster's main store. */
  readonly store: string
  /** The process that last renewed the claim. */
  readonly memberId: string
  /** Zero after that process has stopped. */
  readonly renewedAtMs: number
}

/** A store's claim. */
export interface ClaimRecord extends Claim {
  readonly id: string
}

/** Holds the claim on something that two clusters must not share. */
export interface ClaimStorage {
  read(): Promise<Claim | undefined>
  write(claim: Claim): Promise<void>
}

/** Describes the first part that differs. A part that only one side has does not count. */
export function describeMismatch(actual: SourceIdentity, expected: SourceIdentity): string | undefined {
  const part = Object.keys(expected).find((name) => name in actual && actual[name] !== expected[name])
  return part && `its ${part} is "${actual[part]}"; expected "${expected[part]}"`
}
