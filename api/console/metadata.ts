import { lifecycleMachine } from '../../actors/lifecycle/machine.ts'
import type { View } from '../../actors/view/view.ts'

export type ConsoleMetadata = ReturnType<typeof createConsoleMetadata>

/** What the console needs to know that does not change while the process runs. */
export function createConsoleMetadata(
  views: readonly View[],
  features: { namespace: string; storefront: boolean; queues: boolean },
) {
  return {
    ...features,
    views: views.map(({ name }) => name),
    lifecycle: Object.values(lifecycleMachine.states).map(({ key, transitions }) => ({
      state: key,
      transitions: [...transitions.values()]
        .flat()
        .flatMap(({ eventType, target = [] }) => target.map(({ key: to }) => ({ event: eventType, to }))),
    })),
  }
}
