import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { Transform } from 'node:stream'
import { LOOPBACK } from '../../../deploy/local/free-port.ts'

const LOOPBACK_PORT_PATTERN = /(?<=127\.0\.0\.1:)\d+/
const parsePort = (url: string) => Number(url.match(LOOPBACK_PORT_PATTERN)?.[0])

/**
 * A loopback TCP proxy in front of the local server at `serverUrl`, for outage tests.
 *
 * Kafka's clients follow the address that the broker advertises, so only their first connection passes
 * through here unless the broker advertises the proxy.
 */
export async function startProxy(serverUrl: string) {
  let serverPort = parsePort(serverUrl)
  const sockets = new Set<Socket>()
  let state: 'open' | 'cut' | 'hung' = 'open'
  let delayMs = 0

  function trackSocket(socket: Socket) {
    sockets.add(socket)
    socket.setNoDelay().on('error', () => socket.destroy())
    return socket.on('close', () => sockets.delete(socket))
  }

  function forward(source: Socket, destination: Socket) {
    const delayStream = new Transform({
      transform: (chunk, _, callback) =>
        delayMs > 0 ? setTimeout(callback, delayMs, null, chunk) : callback(null, chunk),
    })
    source.pipe(delayStream).pipe(destination)
    source.on('error', () => state === 'open' && destination.destroy())
  }

  function destroySockets() {
    for (const socket of sockets) socket.destroy()
  }

  const listener = createServer((client) => {
    trackSocket(client)
    if (state === 'cut') client.resetAndDestroy()
    if (state !== 'open') return
    const server = trackSocket(connect(serverPort, LOOPBACK))
    forward(client, server)
    forward(server, client)
  })
  await once(listener.listen(0, LOOPBACK), 'listening')
  const { port } = listener.address() as AddressInfo

  return {
    port,
    /** `serverUrl` through the proxy. `directConnection` stops a MongoDB client from discovering the real port. */
    url: serverUrl
      .replace(LOOPBACK_PORT_PATTERN, `${port}`)
      .replace(/replicaSet=[^&]*/, 'directConnection=true'),
    /** Drops every connection, and resets new ones. */
    cut() {
      state = 'cut'
      destroySockets()
    },
    /** Keeps connections open and accepts new ones, but forwards no data. */
    hang() {
      state = 'hung'
      for (const socket of sockets) socket.unpipe()
    },
    /** Delays each chunk by `durationMs`, in both directions. */
    delay(durationMs: number) {
      delayMs = durationMs
    },
    /** Forwards new connections again, with no delay. Hung connections are destroyed. */
    restore() {
      delayMs = 0
      if (state === 'hung') destroySockets()
      state = 'open'
    },
    /** Sends new connections to another local server, as an address does after a failover. */
    redirect(url: string) {
      serverPort = parsePort(url)
    },
    async close() {
      destroySockets()
      await new Promise((resolve) => listener.close(resolve))
    },
  }
}
