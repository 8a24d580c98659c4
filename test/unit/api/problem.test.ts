import { once } from 'node:events'
import { createServer } from 'node:net'
import Fastify from 'fastify'
import { MongoNetworkError } from 'mongodb'
import { pino } from 'pino'
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { ThorError } from '../../../actors/core/error.ts'
import { mapToUnavailable, sendProblem } from '../../../api/http/common/problem.ts'

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }))
afterEach(() => void vi.useRealTimers())

function createHarness(operation) {
  const logs = []
  const logger = pino({ level: 'warn' }, { write: (line) => logs.push(JSON.parse(line)) })
  const app = Fastify({ loggerInstance: logger }).setErrorHandler(sendProblem)
  // Outages are rate-limited per process and server name, so each test has its own names.
  const testId = crypto.randomUUID()
  app.get('/:server', ({ params }) => mapToUnavailable(`${params.server} ${testId}`, operation()))
  return { logs, request: (server = 'MongoDB') => app.inject(`/${server}`) }
}

test.each([TypeError, RangeError, ReferenceError, SyntaxError])(
  '%o is a 500 that is logged with its stack',
  async (ErrorType) => {
    const { logs, request } = createHarness(() => Promise.reject(new ErrorType('internal detail')))
    const response = await request()
    expect(response.json()).toMatchObject({ status: 500, code: 'internal' })
    expect(response.body).not.toContain('internal detail')
    expect(logs).toMatchObject([
      { level: 50, err: { type: ErrorType.name, stack: expect.stringContaining('internal detail') } },
    ])
  },
)

test('a driver error is a 503, and only the log has its message', async () => {
  const error = Object.assign(new MongoNetworkError('connection 3 closed'), { args: ['hunter2'] })
  const { logs, request } = createHarness(() => Promise.reject(error))
  const response = await request()
  expect(response.json()).toMatchObject({ status: 503, detail: expect.stringContaining('MongoDB') })
  expect(response.body).not.toContain('connection 3')
  expect(logs).toMatchObject([{ level: 40, cause: 'connection 3 closed' }])
  expect(JSON.stringify(logs)).not.toContain('hunter2')
})

test('a network failure of fetch is a 503, although it is a TypeError', async () => {
  const server = createServer((socket) => socket.once('data', () => socket.destroy())).listen(0, '127.0.0.1')
  onTestFinished(() => server[Symbol.asyncDispose]())
  await once(server, 'listening')
  const { request } = createHarness(() => fetch(`http://127.0.0.1:${server.address().port}`))
  expect((await request()).statusCode).toBe(503)
})

test('an outage is logged once per server every 10 seconds, with the count of suppressed lines', async () => {
  const { logs, request } = createHarness(() => Promise.reject(new Error('ECONNREFUSED')))
  for (const server of ['MongoDB', 'MongoDB', 'Redis', 'MongoDB']) await request(server)
  vi.advanceTimersByTime(9999)
  await request()
  vi.advanceTimersByTime(1)
  await request()
  expect(logs.map(({ detail, suppressedCount }) => [detail.split(' ')[0], suppressedCount])).toEqual([
    ['MongoDB', 0],
    ['Redis', 0],
    ['MongoDB', 3],
  ])
})

test.each([
  ['not-found', 404],
  ['loading', 503],
])('a ThorError with code "%s" keeps its status and is not logged', async (code, status) => {
  const { logs, request } = createHarness(() => Promise.reject(new ThorError(code, 'Message.')))
  expect((await request()).json()).toMatchObject({ status, code, detail: 'Message.' })
  expect(logs).toEqual([])
})
