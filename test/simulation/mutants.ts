import { Actor } from '../../actors/lifecycle/actor.ts'
import { CatchUpBarrier } from '../../runtime/audit/catch-up-barrier.ts'
import { DriftRepairer } from '../../runtime/audit/drift-repairer.ts'
import { RecoveryScheduler } from '../../runtime/change-capture/recovery-scheduler.ts'
import { Highway } from '../../runtime/highway/highway.ts'
import { OffsetTracker } from '../../runtime/messaging/offset-tracker.ts'
import { ClusterClaims } from '../../runtime/process/safeguards/cluster-claims.ts'
import { Safeguards } from '../../runtime/process/safeguards/safeguards.ts'
import { SourceGuard } from '../../runtime/process/safeguards/source-guard.ts'
import { AbsenceVerifier } from '../../runtime/read-path/absence-verifier.ts'
import { CollectionLossDetector } from '../../runtime/state/collection-loss-detector.ts'
import { getMember, replaceMember } from './members.ts'
import type { Mutant, MutantInjector } from './mutant-injector.ts'
import { product } from './view.ts'

/** Calls `mutate` once for each document collection that `store` returns. */
function mutateCollections(injector: MutantInjector, store, mutate) {
  const collections = new Map()
  injector.replaceMethod(store, 'getCollection', (getCollection, view, output) =>
    collections.getOrInsertComputed(output, () => {
      const collection = getCollection(view, output)
      mutate(injector, collection)
      return collection
    }),
  )
}

const getKeys = (writes) => writes.map((write) => getMember(write, 'key'))
const getRevision = (stamp) => (stamp ? getMember(stamp, 'revision') : null)
const isLive = (stamp) => getMember(stamp, 'live')
const isPending = (stamp) => stamp.owed || stamp.wakeAt

function withExpectedRevision(write, stamp) {
  const copy = { ...write }
  replaceMember(copy, 'expectedRevision', () => getRevision(stamp))
  return copy
}

/** Each write expects the revision that is stored when the write is issued. */
function expectCurrentRevision(injector: MutantInjector, collection) {
  injector.replaceMethod(collection, 'writeDocuments', async (writeDocuments, writes) => {
    const stamps = await collection.readStamps(getKeys(writes))
    return writeDocuments(writes.map((write) => withExpectedRevision(write, stamps.get(write.key))))
  })
}

/** A write that changes no field is not sent, so the stored revision stays the same. */
function skipUnchangedWrites(injector: MutantInjector, collection) {
  const knownStamps = new Map()
  const recordStamp = (key, stamp) => knownStamps.set(`${key}@${getRevision(stamp)}`, stamp)
  const isUnchanged = (write) => {
    const previous = knownStamps.get(`${write.key}@${getMember(write, 'expectedRevision')}`)
    if (!previous || isPending(previous) || isPending(write.stamp)) return false
    return isLive(previous) === isLive(write.stamp) && write.changed.length === 0
  }
  injector.replaceMethod(collection, 'readStamps', async (readStamps, keys) => {
    const stamps = await readStamps(keys)
    for (const [key, stamp] of stamps) recordStamp(key, stamp)
    return stamps
  })
  injector.replaceMethod(collection, 'writeDocuments', (writeDocuments, writes) => {
    const skipped = writes.filter(isUnchanged)
    for (const write of skipped) write.stamp = { ...write.stamp, revision: write.expectedRevision }
    for (const { key, stamp } of writes) recordStamp(key, stamp)
    return writeDocuments(writes.filter((write) => !skipped.includes(write)))
  })
}

/** Emulates a physical delete: a tombstone with nothing pending is hidden, and an insert overwrites it. */
function deleteTombstones(injector: MutantInjector, collection) {
  const readStoredStamps = collection.readStamps.bind(collection)
  const isDeleted = (stamp) => stamp && !isLive(stamp) && !isPending(stamp)
  injector.replaceMethod(
    collection,
    'readStamps',
    async (readStamps, keys) =>
      new Map([...(await readStamps(keys))].filter(([, stamp]) => !isDeleted(stamp))),
  )
  injector.replaceMethod(collection, 'writeDocuments', async (writeDocuments, writes) => {
    const stamps = await readStoredStamps(getKeys(writes))
    return writeDocuments(
      writes.map((write) => {
        const stamp = stamps.get(write.key)
        const isInsert = getMember(write, 'expectedRevision') === null
        return isInsert && isDeleted(stamp) ? withExpectedRevision(write, stamp) : write
      }),
    )
  })
}

function omitValidFrom(injector: MutantInjector, collection) {
  injector.replaceMethod(collection, 'writeDocuments', (writeDocuments, writes) =>
    writeDocuments(writes.map((write) => ({ ...write, stamp: { ...write.stamp, validFrom: undefined } }))),
  )
}

/** Fills each entry that `isAllowed` accepts, regardless of who holds its lease. */
function fillWithoutLease(injector: MutantInjector, cache, isAllowed) {
  const deleteEntries = cache.deleteEntries.bind(cache)
  const acquireLeases = cache.acquireLeases.bind(cache)
  injector.replaceMethod(cache, 'fillEntries', async (fillEntries, epoch, entries, lease) => {
    const allowed = entries.filter((entry) => isAllowed(getMember(entry, 'name'), lease))
    const names = allowed.map(({ name }) => name)
    void deleteEntries(names)
    void acquireLeases(epoch, names, lease)
    await fillEntries(epoch, allowed, lease)
  })
}

/** Replaces leases with versions: an invalidation records one, and older fills are rejected until its eviction. */
function guardFillsByVersion(injector: MutantInjector, cache) {
  const versionsByName = new Map()
  const versionsByLease = new Map()
  let version = 0
  fillWithoutLease(
    injector,
    cache,
    (name, lease) => versionsByLease.get(lease) >= (versionsByName.get(name) ?? 0),
  )
  injector.replaceMethod(cache, 'deleteEntries', (deleteEntries, names) => {
    for (const name of names) versionsByName.set(name, ++version)
    return deleteEntries(names)
  })
  injector.replaceMethod(cache, 'acquireLeases', (acquireLeases, epoch, names, lease) => {
    versionsByLease.set(lease, version)
    return acquireLeases(epoch, names, lease)
  })
  injector.replaceMethod(cache, 'evict', (evict, shouldEvict) =>
    evict((name) => {
      const isEvicted = shouldEvict(name)
      if (isEvicted) versionsByName.delete(name)
      return isEvicted
    }),
  )
}

/** Plausible optimizations and omissions that break a guarantee. Each kind of violation has at least one. */
export const MUTANTS: Record<string, Mutant> = {
  'blind-late-write': {
    expectedRules: ['backwards'],
    mutateServers: (injector, { store }) => mutateCollections(injector, store, expectCurrentRevision),
  },
  'revision-last': {
    expectedRules: ['backwards'],
    mutatePorts: (injector, { store }) => mutateCollections(injector, store, expectCurrentRevision),
  },
  'skip-unchanged': {
    expectedRules: ['incomplete'],
    mutatePorts: (injector, { store }) => mutateCollections(injector, store, skipUnchangedWrites),
  },
  'hard-delete': {
    expectedRules: ['incomplete', 'backwards'],
    mutateServers: (injector, { store }) => mutateCollections(injector, store, deleteTombstones),
  },
  // Adds a message to the in-flight rebuild if that rebuild already reads the message's sections.
  fold: {
    expectedRules: ['incomplete', 'stale-highway'],
    mutateClasses: (injector) =>
      injector.replaceMethod(Actor.prototype, 'tell', function (tell, message) {
        const inFlight = getMember(this, 'inFlightMailbox')
        const isCovered =
          inFlight && (getMember(message, 'sections') & ~getMember(inFlight, 'sections')) === 0n
        return isCovered ? inFlight.add(message) : tell(message)
      }),
  },
  // A fan-out returns only the keys that are already live.
  'fanout-exists-unsuspend': {
    expectedRules: ['incomplete'],
    mutateServers: (injector, { catalog, store }) =>
      injector.replaceMethod(catalog, 'listKeys', async (listKeys, view, query) => {
        const keys = await listKeys(view, query)
        const stamps = await store.getCollection(view, product.outputs[0]).readStamps(keys)
        return query.fanOut ? keys.filter((key) => stamps.has(key) && isLive(stamps.get(key))) : keys
      }),
  },
  'cache-plain-fill': {
    expectedRules: ['incomplete'],
    mutateServers: (injector, { cache }) => fillWithoutLease(injector, cache, () => true),
  },
  'cache-versioned': {
    expectedRules: ['incomplete'],
    mutateServers: (injector, { cache }) => guardFillsByVersion(injector, cache),
  },
  // Disables the visibility barrier.
  'no-gate': {
    expectedRules: ['incomplete'],
    mutateServers(injector, { catalog, community }) {
      for (const source of [catalog, community])
        injector.replaceMethod(source, 'filterInvisibleTransactions', async () => [])
    },
  },
  // Commits offsets on delivery, before the rebuild has finished.
  'acknowledge-first': {
    expectedRules: ['incomplete'],
    mutateClasses: (injector) =>
      injector.replaceMethod(
        OffsetTracker.prototype,
        'getCommittableOffset',
        function (_original, partition) {
          return getMember(this, 'deliveredOffsets').get(partition)
        },
      ),
  },
  // Reads each section in a snapshot of its own.
  'no-snapshot': {
    expectedRules: ['torn'],
    mutatePorts(injector, ports) {
      const catalog = ports.getDatabase(product.root.source)
      injector.replaceMethod(catalog, 'readSections', async (readSections, view, requests) => {
        const snapshots = await Promise.all(requests.map((request) => readSections(view, [request])))
        return { ...snapshots[0], rows: snapshots.flatMap((snapshot) => getMember(snapshot, 'rows')) }
      })
    },
  },
  // Never counts consecutive conflicts, so a worker keeps competing with the key's owner.
  'never-yield-to-owner': {
    expectedRules: ['stuck'],
    mutateClasses: (injector) =>
      injector.replaceMethod(Actor.prototype, 'reportConflict', function () {
        return getMember(this, 'abortRebuild').call(this)
      }),
  },
  // Schedules only the times ahead, as if the source's clock never stepped back.
  'no-valid-from': {
    expectedRules: ['incomplete'],
    mutateServers: (injector, { store }) => mutateCollections(injector, store, omitValidFrom),
  },
  // Relies on the queue to keep a Highway job.
  'no-highway-recovery': {
    expectedRules: ['stuck'],
    mutateClasses: (injector) => injector.replaceMethod(Highway.prototype, 'reconcileJobs', async () => {}),
  },
  // Looks for a lost collection only when a process starts.
  'no-loss-detection': {
    expectedRules: ['incomplete'],
    mutateClasses: (injector) =>
      injector.replaceMethod(CollectionLossDetector.prototype, 'run', async () => {}),
  },
  // Takes every key without a document for one that is not live.
  'no-absence-check': {
    expectedRules: ['false-absence'],
    mutateClasses: (injector) =>
      injector.replaceMethod(AbsenceVerifier.prototype, 'assertComplete', async () => {}),
  },
  // Ignores DDL that changes no row.
  'no-schema-sweep': {
    expectedRules: ['incomplete'],
    mutateClasses: (injector) =>
      injector.replaceMethod(RecoveryScheduler.prototype, 'request', async (request, recovery, options) => {
        if (!recovery.sections) await request(recovery, options)
      }),
  },
  // Starts a recovery while a transaction whose writes were not captured is still open.
  'no-transaction-wait': {
    expectedRules: ['incomplete'],
    mutateClasses: (injector) =>
      injector.replaceMethod(RecoveryScheduler.prototype, 'request', (request, recovery, options) =>
        request(recovery, recovery.sections ? { awaitsTransactions: false } : options),
      ),
  },
  // Holds the checkpoint back while a recovery waits for a transaction.
  'blocking-recovery': {
    expectedRules: ['stuck'],
    mutateClasses: (injector) =>
      injector.replaceMethod(RecoveryScheduler.prototype, 'startReady', async function (startReady) {
        do await startReady()
        while (await getMember(this, 'hasPending').call(this))
      }),
  },
  // Adopts a new definition without a sample.
  'no-removal-check': {
    expectedRules: ['unsafe-start'],
    mutateClasses: (injector) =>
      injector.replaceMethod(Safeguards.prototype, 'verify', (verify) => verify({ allowRemovals: true })),
  },
  // Takes any database at a source's URL for that source.
  'no-source-identity': {
    expectedRules: ['unsafe-start'],
    mutateClasses: (injector) =>
      injector.replaceMethod(SourceGuard.prototype, 'inspect', async function () {
        const server = await getMember(this, 'verifier').readServer()
        return { server, record: { ...server, addresses: [] }, mismatch: undefined }
      }),
  },
  // Starts on servers that another cluster has claimed.
  'no-claim-check': {
    expectedRules: ['unsafe-start'],
    mutateClasses: (injector) => injector.replaceMethod(ClusterClaims.prototype, 'verifyAll', async () => {}),
  },
  // The background audit does not act on its findings.
  'no-drift-repair': {
    expectedRules: ['incomplete'],
    mutateClasses: (injector) => injector.replaceMethod(DriftRepairer.prototype, 'repair', async () => ({})),
  },
  // An audit takes a change that is still in flight for drift.
  'no-catch-up-barrier': {
    expectedRules: ['false-alarm'],
    mutateClasses: (injector) =>
      injector.replaceMethod(CatchUpBarrier.prototype, 'waitForCatchUp', async () => {}),
  },
}
