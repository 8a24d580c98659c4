import { z } from 'zod'
import { ThorError } from '../../../actors/core/error.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { AuditSweeps } from '../../../runtime/audit/audit-sweeps.ts'
import type { BackgroundAuditRepository } from '../../../runtime/audit/background-audit-repository.ts'
import type { SweepRepository } from '../../../runtime/state/sweep-repository.ts'
import { toSweepStatus } from '../../../runtime/sweeps/sweep-status.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, requestSchemas } from '../common/request-schemas.ts'

const auditSchema = z
  .strictObject({
    sample: z.number().positive().max(100).optional().describe('The percentage of keys to compare.'),
    repair: z.boolean().optional(),
  })
  .nullish()

interface Dependencies {
  readonly views: readonly View[]
  readonly audits: AuditSweeps
  readonly backgroundAudits: BackgroundAuditRepository
  readonly sweeps: SweepRepository
}

export function registerAuditRoutes(
  app: App,
  { views, audits, backgroundAudits, sweeps }: Dependencies,
): void {
  const params = requestSchemas.view

  app.get(
    '/audits',
    { schema: describeOperation("Get the coverage and the last finding of each view's background audit") },
    async () => ({ audits: await mapToUnavailable('The store', backgroundAudits.listStatuses()) }),
  )

  app.get(
    '/audits/:view',
    { schema: { ...describeOperation("Get the result of the workers' last audit"), params } },
    async ({ params }) => {
      const view = getView(views, params.view)
      const [audit] = await mapToUnavailable('The store', audits.listResults(view))
      if (!audit)
        throw new ThorError(
          'not-found',
          `No audit of view "${view.name}" has finished. POST to this URL to start one.`,
        )
      const { id, startedAtMs, endedAtMs, ...report } = audit
      return { view: id, startedAt: new Date(startedAtMs), endedAt: new Date(endedAtMs), ...report }
    },
  )

  app.post(
    '/audits/:view',
    { schema: { ...describeOperation('Start an audit in the workers'), params, body: auditSchema } },
    async ({ params, body }, reply) => {
      const started = audits.start(getView(views, params.view), { sample: 100, repair: false, ...body })
      const sweep = await mapToUnavailable(
        'The store',
        started.then((id) => sweeps.get(id)),
      )
      return reply.code(202).send(toSweepStatus(sweep))
    },
  )
}
