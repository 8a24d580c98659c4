import { randomInt } from 'node:crypto'
import { createServer } from 'node:net'

export const LOOPBACK = '127.0.0.1'

const MIN_PORT = 20_000
const MAX_PORT = 32_767
const MAX_ATTEMPTS = 100

const allocatedPorts = new Set<number>()

/**
 * Picks a port below the ephemeral range, so that no outgoing connection takes it while its server is down.
 */
export async function findFreePort(): Promise<number> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const port = randomInt(MIN_PORT, MAX_PORT + 1)
    if (allocatedPorts.has(port)) continue
    allocatedPorts.add(port)
    if (await canListen(port)) return port
  }
  throw new Error(
    `No free port on ${LOOPBACK} between ${MIN_PORT} and ${MAX_PORT} after ${MAX_ATTEMPTS} attempts.`,
  )
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false))
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)))
  })
}
