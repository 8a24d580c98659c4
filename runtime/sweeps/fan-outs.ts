import type { DirtySet } from '../../actors/routing/dirty-set.ts'
import type { SweepRequest } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

/** Starts one sweep per changed value, so that repeated changes of a value merge. Resolves once they are durable. */
export async function startFanOuts(
  sweeps: SweepRepository,
  { view, fanOuts }: DirtySet,
  committedAtMs: number,
): Promise<void> {
  await Promise.all(
    [...fanOuts].map(([route, values]) => {
      const sharedJobId = `fan-out/${view.name}/${route.id}`
      const requests = [...values].map(
        (value): SweepRequest => ({
          id: `${sharedJobId}/${value}`,
          view: view.name,
          cause: 'fan-out',
          selector: { kind: 'fan-out', routeId: route.id, value },
          sections: [route.section.name],
          lane: 'fanout',
          rate: null,
        }),
      )
      return sweeps.start(requests, committedAtMs, sharedJobId)
    }),
  )
}
