import type { CapturedTable } from '../../../../actors/cdc/captured-tables.ts'
import type { ConnectorNames } from '../../../../actors/view/change-topics.ts'
import type {
  ChangeProducer,
  Interruption,
  ProducerLog,
  ProducerObservation,
} from '../../../ports/change-producer.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'
import { type ConnectorPublication, DEFAULT_PUBLICATION_NAME, readPublications } from './publication.ts'
import {
  DEFAULT_SLOT_NAME,
  detectSlotInterruption,
  findCandidateSlots,
  readSlots,
  type SlotSample,
} from './slot.ts'
import { readWriteCounters } from './write-counters.ts'

/** Stored as JSON. */
interface Checkpoint {
  /** Kept while the slot is missing, so that another connector's slot is not adopted in its place. */
  readonly slotName?: string
  readonly slot?: SlotSample
  readonly publicationVersions?: ConnectorPublication['versions']
  /** The watched columns of which the publication omits something. During a deploy, routers watch different ones. */
  readonly incompleteScope?: string
  readonly interruption?: Interruption
}

interface SlotObservation extends Pick<Checkpoint, 'slotName' | 'slot' | 'interruption'> {
  readonly log?: ProducerLog
  readonly outage?: string
}

const NOT_YET_STREAMING: Interruption = {
  cause: 'the connector began to stream after Thor had started.',
  isLoss: false,
}

/** Observes a Debezium connector through its replication slot and its publication. It modifies neither. */
export class DebeziumObserver implements ChangeProducer {
  readonly #sql: SqlExecutor
  readonly #names: ConnectorNames

  constructor(sql: SqlExecutor, names: ConnectorNames) {
    this.#sql = sql
    this.#names = names
  }

  async getLog(checkpoint = '{}'): Promise<ProducerLog | undefined> {
    return (await this.#observeSlot(JSON.parse(checkpoint))).log
  }

  async observe(checkpoint = '{}', tables: readonly CapturedTable[] = []): Promise<ProducerObservation> {
    const previous: Checkpoint = JSON.parse(checkpoint)
    const writeCounters = await readWriteCounters(this.#sql, tables)
    const { slotName, slot, log, outage, interruption: slotInterruption } = await this.#observeSlot(previous)
    const { versions, omissions } = await this.#observePublication(slot, tables)
    const scope = serializeScope(this.#names, tables)
    const otherScope = previous.incompleteScope === scope ? undefined : previous.incompleteScope
    const next: Checkpoint = {
      slotName,
      slot,
      publicationVersions: versions,
      incompleteScope: omissions.length > 0 ? scope : otherScope,
    }
    // While there are omissions, a sweep would not last. It follows their fix.
    const publicationGap = omissions.length > 0 ? undefined : detectPublicationGap(previous, next)
    const interruption = pickInterruption(slotInterruption, publicationGap)
    return {
      checkpoint: JSON.stringify({ ...next, interruption }),
      interruption: interruption && { ...interruption, nextCheckpoint: JSON.stringify(next) },
      log,
      outage,
      omissions,
      writeCounters,
    }
  }

  async #observeSlot(previous: Checkpoint): Promise<SlotObservation> {
    if (this.#names.slot === false)
      return previous.interruption?.isLoss ? { interruption: previous.interruption } : {}
    const slots = await readSlots(this.#sql)
    const knownName = this.#names.slot ?? previous.slotName
    const candidates = knownName ? [knownName] : findCandidateSlots(slots)
    if (candidates.length > 1) {
      const outage = `Debezium reads the slots ${candidates.join(', ')}, so Thor cannot tell which to observe. Pass the connector's slot.name as the option "slot" of debezium().`
      return { outage, interruption: previous.interruption }
    }

    const [slotName] = candidates
    const slot = slots.find(({ name, isUsable }) => name === slotName && isUsable)
    const hasReader = Boolean(slot?.reader)
    const interruption = pickInterruption(previous.interruption, compareSlot(previous, slotName, slot))
    const log = {
      hasReader,
      endPosition: BigInt(slot?.walEndLsn ?? 0),
      confirmedPosition: BigInt(slot?.confirmedLsn ?? 0),
      isInterrupted: interruption !== undefined,
    }
    return {
      slotName,
      slot,
      interruption,
      log,
      outage: hasReader ? undefined : describeOutage(slotName, slot),
    }
  }

  /** If the publication's name is not certain, any publication that omits nothing may be the connector's. */
  async #observePublication(
    slot: SlotSample | undefined,
    tables: readonly CapturedTable[],
  ): Promise<Omit<ConnectorPublication, 'name'>> {
    const none = { versions: {}, omissions: [] }
    if (this.#names.slot !== false && slot?.plugin !== 'pgoutput') return none
    const publications = await readPublications(this.#sql, tables)
    const { publication: configuredName } = this.#names
    const expectedName = configuredName ?? (slot?.name === DEFAULT_SLOT_NAME && DEFAULT_PUBLICATION_NAME)
    const expected = publications.find(({ name }) => name === expectedName)
    if (configuredName && !expected) {
      const omission = `The publication "${configuredName}" does not exist. Check the option "publication" of debezium().`
      return { ...none, omissions: [omission] }
    }
    const [first, ...others] = expected ? [expected] : publications
    if (!first || others.some(({ omissions }) => omissions.length === 0)) return none
    const fix = `Alter the publication, or pass the connector's publication.name as the option "publication" of debezium().`
    return {
      versions: others.length === 0 ? first.versions : {},
      omissions: first.omissions.length > 0 ? [...first.omissions, fix] : [],
    }
  }
}

function compareSlot(
  previous: Checkpoint,
  slotName: string | undefined,
  slot: SlotSample | undefined,
): Interruption | undefined {
  if (previous.slot && previous.slotName === slotName) return detectSlotInterruption(previous.slot, slot)
  const isStreamingAtFirstObservation = !previous.slotName && slot?.reader
  return isStreamingAtFirstObservation ? undefined : NOT_YET_STREAMING
}

function describeOutage(slotName: string | undefined, slot: SlotSample | undefined): string {
  if (slot)
    return `Nothing reads the slot "${slotName}", so changes do not arrive. The Debezium connector is stopped, or is taking a snapshot.`
  const problem = slotName
    ? `The slot "${slotName}" is missing or invalidated`
    : `There is no slot "${DEFAULT_SLOT_NAME}", and Debezium reads no other slot of this database`
  return `${problem}. Start the connector, or set the option "slot" of debezium() to its slot.name, or to false if the slot is on another server.`
}

function serializeScope({ publication }: ConnectorNames, tables: readonly CapturedTable[]): string {
  const columns = tables.flatMap(({ watchedTable, columns }) =>
    columns.map(({ name }) => `${watchedTable}.${name}`),
  )
  return JSON.stringify([publication, ...new Set(columns)])
}

/** Only an object in both checkpoints counts: watching more tables or fewer loses nothing. */
function detectPublicationGap(previous: Checkpoint, current: Checkpoint): Interruption | undefined {
  if (previous.incompleteScope && !current.incompleteScope)
    return { cause: "the connector's publication omitted some of them.", isLoss: true }
  const [object] =
    Object.entries(previous.publicationVersions ?? {}).find(
      ([name, version]) => (current.publicationVersions?.[name] ?? version) !== version,
    ) ?? []
  return object ? { cause: `the ${object} was replaced or altered.`, isLoss: true } : undefined
}

/** Prefers a loss, and then the earlier one. */
const pickInterruption = (earlier: Interruption | undefined, later: Interruption | undefined) =>
  later?.isLoss && !earlier?.isLoss ? later : (earlier ?? later)
