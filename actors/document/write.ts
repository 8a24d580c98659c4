import { hashFieldValue } from '../core/hash-field-value.ts'
import type { Key } from '../core/key.ts'
import { getSortKey } from '../core/sort-key.ts'
import { DOCUMENT_FORMAT, type OwedMarker, type Stamp } from '../core/stamp.ts'
import type { FieldValues } from '../view/output.ts'
import type { View } from '../view/view.ts'
import { buildFields, type SourceReadResult } from './build.ts'
import type { OutputPlan } from './plan.ts'
import { RebuildError } from './rebuild-error.ts'

const TOMBSTONE_TTL_MS = 7 * 24 * 60 * 60 * 1000
const MAX_MESSAGE_LENGTH = 500

/** A compare-and-set write of one document. */
export interface ConditionalWrite {
  readonly key: Key
  /** The revision that the document must have. Null: the document must not exist. */
  readonly expectedRevision: string | null
  readonly stamp: Stamp
  readonly fields: FieldValues
  /** True if `fields` replace the document, false if they are merged into it. */
  readonly isReplacement: boolean
  /** The names of the fields whose value changed. */
  readonly changed: readonly string[]
}

/** The values shared by all writes of one key's rebuild. */
export interface RebuildAttempt {
  readonly key: Key
  readonly revision: string
  readonly cause: string
  readonly writtenAt: Date
  /** The root source's time, if it could be read. Determines whether a wake-up is due. */
  readonly sourceTime: Date
  /** Whether a failure counts against `maxRetries`. */
  readonly isRetry: boolean
}

/** Builds the write for one output. Throws a RebuildError if the key's fields cannot be built. */
export function composeWrite(
  view: View,
  plan: OutputPlan,
  readResult: SourceReadResult,
  attempt: RebuildAttempt,
): ConditionalWrite {
  const { output, previous, isFull } = plan
  const { missing } = readResult
  const waitingMarker =
    missing && ({ state: 'waiting', source: missing.source, failure: previous?.owed?.failure } as const)
  if (waitingMarker && missing.sections & view.livenessSections) {
    return composeOwedWrite(plan, waitingMarker, attempt)
  }

  const availableFields = missing
    ? plan.fields.filter((field) => !(field.sections & missing.sections))
    : plan.fields
  const isComplete = availableFields.length === plan.fields.length
  const built = buildFields(view, availableFields, readResult)
  const { live, fields } = built
  const isReplacement = !live || (isFull && isComplete)
  const owed = live && !isComplete ? waitingMarker : undefined
  // A partial rebuild does not evaluate the other fields' clock calls, so it may only narrow these bounds.
  const patched = isFull || !live ? undefined : previous
  const validFrom = getLaterDate(built.validFrom, patched?.validFrom)
  const wakeAt = getEarlierDate(built.wakeAt, patched?.wakeAt)

  const changed: string[] = []
  const digests = (live ? output.fields : []).map(({ name }, index) => {
    const previousDigest = previous?.digests?.[index] ?? 0
    const digest = Object.hasOwn(fields, name) ? hashField(name, fields[name], wakeAt) : previousDigest
    if (digest !== previousDigest) changed.push(name)
    return digest
  })

  const stamp: Stamp = {
    format: DOCUMENT_FORMAT,
    revision: attempt.revision,
    definition: view.definitionId,
    live,
    writtenAt: attempt.writtenAt,
    cause: attempt.cause,
    digests,
    sortKeys: live ? getSortKeys(plan, fields) : undefined,
    validFrom,
    wakeAt,
    expiresAt: live || wakeAt ? undefined : getTombstoneExpiry(attempt),
    owed,
  }
  return {
    key: attempt.key,
    expectedRevision: previous?.revision ?? null,
    stamp,
    fields,
    isReplacement,
    changed,
  }
}

/** Builds the write that records `error` and leaves the document's fields unchanged. */
export function composeFailure(
  plan: OutputPlan,
  error: RebuildError,
  attempt: RebuildAttempt,
  maxRetries: number,
): ConditionalWrite {
  const previousFailure = plan.previous?.owed?.failure
  const failure = {
    cause: error.failedStage,
    message: error.message.slice(0, MAX_MESSAGE_LENGTH),
    retries: (previousFailure?.retries ?? 0) + (attempt.isRetry ? 1 : 0),
    since: previousFailure?.since ?? attempt.writtenAt,
  }
  const state = failure.retries < maxRetries ? 'retrying' : 'dead'
  // Keep the wake-up: even a dead letter must become a tombstone when its live period ends.
  return composeOwedWrite(plan, { state, failure }, attempt, error.wakeAt)
}

function composeOwedWrite(
  { previous }: OutputPlan,
  owed: OwedMarker,
  attempt: RebuildAttempt,
  requestedWakeAt?: Date,
): ConditionalWrite {
  const { key, revision, cause, writtenAt, sourceTime } = attempt
  const baseStamp = previous ?? {
    format: DOCUMENT_FORMAT,
    definition: '',
    live: false,
    writtenAt,
    cause,
    digests: [],
  }
  // Drop a bound that `sourceTime` has crossed; otherwise every wake-up poll would select this owed document.
  const validFrom = previous?.validFrom && previous.validFrom <= sourceTime ? previous.validFrom : undefined
  const pendingWakeAt = previous?.wakeAt && previous.wakeAt > sourceTime ? previous.wakeAt : undefined
  const wakeAt = getEarlierDate(requestedWakeAt, pendingWakeAt)
  const stamp = { ...baseStamp, revision, validFrom, wakeAt, expiresAt: undefined, owed }
  return {
    key,
    expectedRevision: previous?.revision ?? null,
    stamp,
    fields: {},
    isReplacement: false,
    changed: [],
  }
}

/** Covers unindexed fields too, so that declaring an index needs no rebuild. */
function getSortKeys({ output, previous }: OutputPlan, fields: FieldValues): Stamp['sortKeys'] {
  let sortKeys: Record<string, string> | undefined
  for (const { name } of output.fields) {
    const isKept = previous?.live && !Object.hasOwn(fields, name)
    const sortKey = isKept ? previous.sortKeys?.[name] : getSortKey(fields[name])
    if (typeof sortKey !== 'string') continue
    sortKeys ??= {}
    sortKeys[name] = sortKey
  }
  return sortKeys
}
/** The store expires it by its own clock. With the later time, one clock that is behind cannot shorten the TTL. */
const getTombstoneExpiry = ({ sourceTime, writtenAt }: RebuildAttempt) =>
  new Date(Math.max(sourceTime.getTime(), writtenAt.getTime()) + TOMBSTONE_TTL_MS)

function hashField(name: string, value: unknown, wakeAt: Date | undefined): number {
  try {
    return hashFieldValue(value)
  } catch (error) {
    throw new RebuildError('compute', name, error, wakeAt)
  }
}

const getEarlierDate = (a: Date | undefined, b: Date | undefined) => (a && b ? (a < b ? a : b) : (a ?? b))
const getLaterDate = (a: Date | undefined, b: Date | undefined) => (a && b ? (a > b ? a : b) : (a ?? b))
