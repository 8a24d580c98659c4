import { type AddressInfo, isIPv6 } from 'node:net'
import { hostname } from 'node:os'
import { getErrorMessage, ThorError } from '../../actors/core/error.ts'
import { limitHeapGrowth } from '../../runtime/process/heap.ts'
import type { LocalSettings } from '../../runtime/process/settings.ts'
import type { Thor } from '../../runtime/process/thor.ts'
import { isLoopback } from './common/access.ts'
import { createServer, type ServerOptions } from './server.ts'

/** How long running requests may take to finish, after the process has stopped. */
const CLOSE_TIMEOUT_MS = 2000

export interface RunningServer {
  readonly url: string
  stop(): Promise<void>
}

/** Starts the HTTP server, and then starts `thor` with the server's address. */
export async function serve(
  thor: Thor,
  settings: LocalSettings,
  options: Omit<ServerOptions, 'tokens'>,
): Promise<RunningServer> {
  const { host, port, tokens, advertisedUrl } = settings
  if (tokens.length === 0 && !isLoopback(host)) {
    throw new ThorError(
      'bad-setting',
      `THOR_TOKEN must be set, because THOR_HOST (${host}) is not a loopback address.`,
    )
  }
  limitHeapGrowth()
  const app = await createServer(thor, { ...options, tokens })
  await app.listen({ host, port }).catch((error) => {
    throw new ThorError(
      'bad-setting',
      `Cannot listen at THOR_HOST ${host} and THOR_PORT ${port}: ${getErrorMessage(error)}`,
    )
  })
  const hostName = host === '0.0.0.0' || host === '::' ? hostname() : host
  const url =
    advertisedUrl ??
    `http://${isIPv6(hostName) ? `[${hostName}]` : hostName}:${(app.server.address() as AddressInfo).port}`

  async function stop(): Promise<void> {
    await thor.stop()
    const timer = setTimeout(() => app.server.closeAllConnections(), CLOSE_TIMEOUT_MS)
    await app.close()
    clearTimeout(timer)
  }

  try {
    await thor.start(url)
    return { url, stop }
  } catch (error) {
    await stop()
    throw error
  }
}
