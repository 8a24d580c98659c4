import http from 'node:http'
import https from 'node:https'
import { json } from 'node:stream/consumers'
import { getErrorMessage } from '../../../actors/core/error.ts'
import { PEER_IDLE_TIMEOUT_MS, type Peers } from '../../ports/peers.ts'

const METRICS_TIMEOUT_MS = 2000
const COMPARISON_TIMEOUT_MS = 15_000

export function createHttpPeers(token: string | undefined): Peers {
  function post<T>(
    address: string,
    path: string,
    body: object,
    idleTimeoutMs = PEER_IDLE_TIMEOUT_MS,
  ): Promise<T> {
    const url = new URL(`/peer/${path}`, address)
    const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` }
    const client = url.protocol === 'https:' ? https : http
    return new Promise((resolve, reject) => {
      const request = client.request(url, { method: 'POST', headers, timeout: idleTimeoutMs })
      const fail = (cause: unknown) => {
        reject(
          new Error(`POST ${url.pathname} to the process at ${address} failed: ${getErrorMessage(cause)}`),
        )
        request.destroy()
      }
      request.on('error', fail)
      request.on('timeout', () => fail(`no data received for ${idleTimeoutMs} ms`))
      request.on('response', (response) => {
        if (response.statusCode === 200) json(response).then((result) => resolve(result as T), fail)
        else if (response.statusCode === 401)
          fail("its THOR_TOKEN does not include this process's first token")
        else fail(`status ${response.statusCode}; expected 200`)
      })
      request.end(JSON.stringify(body))
    })
  }

  return {
    requestRebuild: (address, view, request) => post(address, 'ask', { view, ...request }),
    getActorReport: (address, view, key) => post(address, 'report', { view, key }),
    getBacklog: (address, limit) => post(address, 'backlog', { limit }),
    getMetricsSnapshot: (address) => post(address, 'figures', {}, METRICS_TIMEOUT_MS),
    compareDocuments: (address, view, key) =>
      post(address, 'comparison', { view, key }, COMPARISON_TIMEOUT_MS),
  }
}
