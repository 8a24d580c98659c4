import type { FastifyReply } from 'fastify'
import { type JsonBody, toJsonBody } from '../../../runtime/read-path/json-body.ts'

/** Responds with 304 if the request's If-None-Match has the body's ETag. */
export function sendBody(reply: FastifyReply, body: JsonBody): FastifyReply {
  const { etag } = body
  reply.header('etag', etag).header('cache-control', 'no-cache')
  const ifNoneMatch = reply.request.headers['if-none-match']
  if (ifNoneMatch === '*' || ifNoneMatch?.includes(etag)) return reply.code(304).send()
  return reply.type('application/json; charset=utf-8').send(body.toBuffer())
}

export const sendJson = (reply: FastifyReply, value: object) => sendBody(reply, toJsonBody(value))
