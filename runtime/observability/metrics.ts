import { Counter, Registry } from 'prom-client'
import type { SourceReadResult } from '../../actors/document/build.ts'
import type { RebuildOutcome } from '../../actors/document/outcome.ts'
import { LANES, type Lane, type Mailbox } from '../../actors/lifecycle/mailbox.ts'
import type { Section } from '../../actors/view/section.ts'
import type { View } from '../../actors/view/view.ts'
import { COARSE_BUCKETS_MS, FINE_BUCKETS_MS, type HistogramSeries, registerHistogram } from './histogram.ts'
import { createSampledMetrics, type MetricSample } from './sampled-metrics.ts'

const LANE_COUNTER_HELP = {
  signals: 'Signals and requests that a rebuild has acknowledged.',
  coalesced: 'Signals and requests that shared a rebuild with another.',
  conflicts: 'Compare-and-set conflicts.',
  retries: 'Rebuilds that were a retry of an owed document.',
}
const OUTCOMES = ['rebuilt', 'failed', 'waiting', 'contended'] as const

type LaneCounterName = RebuildOutcome['status'] | keyof typeof LANE_COUNTER_HELP

/** Updated for every key, so these are plain numbers that are read only at a scrape. */
type LaneCounters = Record<LaneCounterName, number> & { readonly freshness: HistogramSeries }

/** The counters and histograms of one process. All label values come from the view definitions. */
export class Metrics {
  readonly registry = new Registry()
  /** Documents read for display, by the tier that served them. */
  readonly reads = { process: 0, cache: 0, store: 0 }
  readonly #laneCounters = new Map<View, Record<Lane, LaneCounters>>()
  readonly #getFreshnessSeries = registerHistogram(
    this.registry,
    'thor_freshness_seconds',
    'Time from the commit of a change, or from a request, until its document is stored.',
    FINE_BUCKETS_MS,
  )
  readonly #getSectionSeries = registerHistogram(
    this.registry,
    'thor_section_seconds',
    'Time to load one section for one batch.',
    COARSE_BUCKETS_MS,
  )
  readonly #sectionKeys = this.#createCounter(
    'section_keys',
    'Keys that a section was loaded for.',
    'view',
    'section',
  )
  readonly #sectionErrors = this.#createCounter(
    'section_errors',
    'Keys that a section failed to load for.',
    'view',
    'section',
  )
  readonly changes = this.#createCounter('changes', 'Changed rows received from a source.', 'source')
  readonly routedChanges = this.#createCounter(
    'route_signals',
    'Changes that matched a route.',
    'view',
    'route',
  )
  readonly writes = this.#createCounter('writes', 'Documents written.', 'view', 'output')
  readonly removals = this.#createCounter(
    'removals',
    'Documents that went from live to not live.',
    'view',
    'output',
  )
  readonly clockCorrections = this.#createCounter(
    'clock_corrections',
    "Documents rebuilt because the source's clock stepped back by more than a second.",
    'view',
  )
  readonly deadMessages = this.#createCounter(
    'dead_messages',
    'Unreadable messages moved to the dead-letter topic.',
    'topic',
  )

  constructor(views: readonly View[]) {
    for (const view of views) {
      const counters = LANES.map((lane): [Lane, LaneCounters] => [
        lane,
        {
          freshness: this.#getFreshnessSeries({ view: view.name, lane }),
          ...{ signals: 0, coalesced: 0, conflicts: 0, retries: 0 },
          ...{ rebuilt: 0, failed: 0, waiting: 0, contended: 0 },
        },
      ])
      this.#laneCounters.set(view, Object.fromEntries(counters) as Record<Lane, LaneCounters>)
      // Prometheus sees no increase in a series that first appears above zero.
      for (const { name } of view.sections) this.#sectionErrors.inc({ view: view.name, section: name }, 0)
      for (const { name } of view.outputs) this.removals.inc({ view: view.name, output: name }, 0)
      this.clockCorrections.inc({ view: view.name }, 0)
    }
    const { addCounter } = createSampledMetrics(this.registry)
    for (const [name, help] of Object.entries(LANE_COUNTER_HELP))
      addCounter(name, help, ['view', 'lane'], () => this.#sampleLanes(name as LaneCounterName))
    addCounter('rebuilds', 'Finished rebuilds.', ['view', 'lane', 'outcome'], () =>
      OUTCOMES.flatMap((outcome) => this.#sampleLanes(outcome, outcome)),
    )
    addCounter('reads', 'Documents read for display, by the tier that served them.', ['from'], () =>
      Object.entries(this.reads),
    )
  }

  /** Each message counts in its own lane, because one rebuild may serve both a live change and a sweep. */
  recordRebuild(
    view: View,
    { messages, priorityMessage }: Mailbox,
    { status }: RebuildOutcome,
    endedAtMs: number,
  ): void {
    const countersByLane = this.#getLaneCounters(view)
    countersByLane[priorityMessage.lane][status]++
    countersByLane[priorityMessage.lane].coalesced--
    for (const { lane, cause, atMs } of messages) {
      const counters = countersByLane[lane]
      counters.signals++
      counters.coalesced++
      if (cause === 'retry') counters.retries++
      if (status === 'rebuilt') counters.freshness.observe(endedAtMs - atMs)
    }
  }

  recordConflict(view: View, lane: Lane): void {
    this.#getLaneCounters(view)[lane].conflicts++
  }

  recordSectionLoad(view: View, section: Section, keyCount: number, durationMs: number): void {
    const labels = { view: view.name, section: section.name }
    this.#getSectionSeries(labels).observe(durationMs)
    this.#sectionKeys.inc(labels, keyCount)
  }

  /** Counts each section that failed to load for one key. */
  recordSectionErrors(view: View, { error, missing }: SourceReadResult): void {
    for (const { name, bit, source } of view.sections) {
      const hasFailed = error?.phase === 'load' && (error.subject === name || error.subject === source.name)
      if (hasFailed || bit & (missing?.sections ?? 0n))
        this.#sectionErrors.inc({ view: view.name, section: name })
    }
  }

  #getLaneCounters(view: View): Record<Lane, LaneCounters> {
    return this.#laneCounters.get(view) as Record<Lane, LaneCounters>
  }

  #createCounter<Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `thor_${name}_total`, help, labelNames, registers: [this.registry] })
  }

  #sampleLanes(counter: LaneCounterName, ...extraLabels: string[]): MetricSample[] {
    return [...this.#laneCounters].flatMap(([view, countersByLane]) =>
      LANES.map((lane): MetricSample => [view.name, lane, ...extraLabels, countersByLane[lane][counter]]),
    )
  }
}
