import type { SweepRepository } from '../state/sweep-repository.ts'

/** The sweep that repairs what a source changed without a change event. It is stored as JSON while it waits. */
export interface Recovery {
  /** A complete sentence. */
  readonly cause: string
  /** Whether it raises the `lost-changes` alarm. */
  readonly isLoss: boolean
  /** Absent: a new epoch starts, so every view that reads the source gets a full load. */
  readonly sections?: readonly AffectedSection[]
}

export interface AffectedSection {
  readonly view: string
  readonly section: string
}

/** Starts one sweep for each view, which merges with a running one of the same sections. Resolves once they are durable. */
export function startSectionSweeps(
  sweeps: SweepRepository,
  { sections, isLoss }: Required<Pick<Recovery, 'sections' | 'isLoss'>>,
  rate: number | null,
): Promise<void> {
  const cause = isLoss ? 'recovery' : 'schema-change'
  return sweeps.start(
    [...Map.groupBy(sections, ({ view }) => view)].map(([view, viewSections]) => {
      const names = [...new Set(viewSections.map(({ section }) => section))].sort()
      const id = `${cause}/${view}/${names.join()}`
      return { id, view, cause, selector: { kind: 'all' }, sections: names, lane: 'backfill', rate }
    }),
  )
}

/** A sentence that says what will be swept. */
export function describeSweep(sections: Recovery['sections']): string {
  if (!sections) return 'Every view that reads this stream will be rebuilt.'
  const names = new Set(sections.map(({ view, section }) => `${view}.${section}`))
  return `These sections will be rebuilt: ${[...names].join(', ')}.`
}
