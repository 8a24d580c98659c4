import { ThorError } from '../../../actors/core/error.ts'
import { waitForAbort } from '../../../runtime/base/async-condition.ts'
import { ROLES, type Role } from '../../../runtime/base/roles.ts'
import { withTimeout } from '../../../runtime/base/timeout.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { openCluster } from '../../../runtime/process/profiles/cluster.ts'
import { parseClusterSettings } from '../../../runtime/process/settings.ts'
import { Thor } from '../../../runtime/process/thor.ts'
import { serve } from '../../http/serve.ts'
import { createShutdownSignal } from '../common/exit.ts'
import { loadViews } from '../common/load-views.ts'
import { createLogger } from '../common/logger.ts'

const CLOSE_TIMEOUT_MS = 3000

export async function runStart(options: {
  config: string
  roles: string
  allowRemovals?: boolean
}): Promise<void> {
  const roles = parseRoles(options.roles)
  const settings = parseClusterSettings(process.env)
  const views = await loadViews(options.config)
  const logger = createLogger(settings.logLevel ?? 'info')
  const env = createSystemEnvironment(logger)

  const cluster = await openCluster(env, views, settings, roles)
  try {
    const thor = new Thor(cluster.ports, views, {
      ...settings.options,
      roles,
      allowRemovals: options.allowRemovals,
    })
    const server = await serve(thor, settings, { logger })
    const shutdownSignal = createShutdownSignal()
    logger.info({ url: server.url, roles }, 'Started.')
    await waitForAbort(shutdownSignal)
    await server.stop()
    logger.info({}, 'Stopped.')
  } finally {
    await withTimeout(env, CLOSE_TIMEOUT_MS, 'Closing the connections', cluster.close).catch(() => {})
  }
}

function parseRoles(text: string): Role[] {
  const names = text.split(',').map((name) => name.trim())
  const unknownRole = names.find((name) => !ROLES.includes(name as Role))
  if (unknownRole === undefined) return ROLES.filter((role) => names.includes(role))
  throw new ThorError('bad-setting', `--roles has "${unknownRole}"; expected any of: ${ROLES.join(', ')}.`)
}
