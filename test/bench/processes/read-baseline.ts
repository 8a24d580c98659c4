// The read baselines. /cached does MGET, parse and serialize; /uncached does one MongoDB query per card.
import Fastify from 'fastify'
import { Redis } from 'ioredis'
import { MongoClient } from 'mongodb'
import { splitIntoChunks } from '../../../runtime/base/batching.ts'
import { serveRpc } from '../rpc.ts'
import { settings } from './setup.ts'

const redis = new Redis(settings.redisUrl)
const products = new MongoClient(settings.mongoUrl).db(settings.options.namespace).collection('products')
const app = Fastify()
const parseKeys = (request) => request.query.keys.split(',')

app.get('/cached', async (request) => {
  const texts = await redis.mget(parseKeys(request).map((key) => `baseline:${key}`))
  return { items: texts.filter(Boolean).map((text) => JSON.parse(text)) }
})

app.get('/uncached', async (request) => {
  const findCard = (key) =>
    products.findOne({ _id: BigInt(key), '_thor.live': true }, { projection: { _thor: 0 } })
  return { items: (await Promise.all(parseKeys(request).map(findCard))).filter(Boolean) }
})

serveRpc({
  /** Copies the cards that Thor serves. This cache never misses and is never invalidated. */
  async fillCache(thorUrl, keys) {
    for (const chunk of splitIntoChunks(keys, 200)) {
      const { items } = await (await fetch(`${thorUrl}/v1/products?keys=${chunk}`)).json()
      await redis.mset(items.flatMap((card) => [`baseline:${card.key}`, JSON.stringify(card)]))
    }
  },
  start: () => app.listen({ host: '127.0.0.1', port: 0 }),
})
