import Fastify from 'fastify'
import { expect, test } from 'vitest'
import { hasValidCookie, registerCookieRoutes } from '../../../api/console/queue-board-cookie.ts'
import { sendProblem } from '../../../api/http/common/problem.ts'

const COOKIE_ROUTE = '/ops/console/queue-board-cookie'

async function createApp(tokens, nowMs) {
  const dependencies = { tokens, env: { now: () => nowMs } }
  const app = Fastify().setErrorHandler(sendProblem)
  await registerCookieRoutes(app, dependencies)
  app.all('/queues', (request) => ({ isValid: hasValidCookie(request, dependencies) }))
  return { inject: (options) => app.inject(options) }
}

async function issueCookie(tokens, headers = {}) {
  const app = await createApp(tokens, 0)
  const authorization = `Bearer ${tokens[0]}`
  const { cookies } = await app.inject({
    method: 'POST',
    url: COOKIE_ROUTE,
    headers: { authorization, ...headers },
  })
  return cookies[0]
}

async function isAccepted({ name, value }, tokens, nowMs, method = 'GET') {
  const app = await createApp(tokens, nowMs)
  return (await app.inject({ method, url: '/queues', cookies: { other: '1', [name]: value } })).json().isValid
}

test('the cookie expires after an hour, or when its token is removed', async () => {
  const cookie = await issueCookie(['old'])
  expect(await isAccepted(cookie, ['new', 'old'], 3_599_000)).toBe(true)
  expect(await isAccepted(cookie, ['old'], 3_601_000)).toBe(false)
  expect(await isAccepted(cookie, ['new'], 0)).toBe(false)
})

test('the cookie is signed with the first token', async () => {
  const cookie = await issueCookie(['new', 'old'])
  expect([await isAccepted(cookie, ['new'], 0), await isAccepted(cookie, ['old'], 0)]).toEqual([true, false])
})

test('the cookie authorizes only GET', async () => {
  expect(await isAccepted(await issueCookie(['token']), ['token'], 0, 'PUT')).toBe(false)
})

test('a modified or malformed cookie is rejected', async () => {
  const { name, value } = await issueCookie(['token'])
  for (const modified of [value.replace('3600000', '9600000'), value.split('.')[0], '', '.']) {
    expect(await isAccepted({ name, value: modified }, ['token'], 0)).toBe(false)
  }
})

test('no cookie is accepted when there is no token', async () => {
  expect(await isAccepted(await issueCookie([]), [], 0)).toBe(false)
})

test('the cookie is HttpOnly, SameSite=Strict, limited to /queues, and Secure on HTTPS', async () => {
  const cookie = await issueCookie(['token'])
  expect(cookie).toMatchObject({ path: '/queues', maxAge: 3600, httpOnly: true, sameSite: 'Strict' })
  expect(cookie.secure).toBeUndefined()
  expect((await issueCookie(['token'], { origin: 'https://thor.example' })).secure).toBe(true)
})
