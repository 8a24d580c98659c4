import type { CheckpointStore } from '../../../runtime/state/checkpoint-store.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation } from '../common/request-schemas.ts'

export function registerStreamRoutes(app: App, { checkpoints }: { checkpoints: CheckpointStore }): void {
  app.get(
    '/streams',
    { schema: describeOperation('List the streams of changes, with their current epoch and last gap') },
    async () => {
      const streams = await mapToUnavailable('The store', checkpoints.listStreams())
      return {
        streams: streams.map(({ id, atMs, cause, lastLoss }) => ({
          id,
          completeSince: new Date(atMs),
          cause,
          lastLoss: lastLoss ? { at: new Date(lastLoss.atMs), cause: lastLoss.cause } : null,
        })),
      }
    },
  )
}
