import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { pruneSweeps } from '../../../runtime/sweeps/pruning.ts'
import { interceptWrites } from '../../support/faults/intercept.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const ITEM_COUNT = 120
let cluster
let node
let keyDirectory
let writtenKeys = []

const wrap = interceptWrites((writes, write) => {
  writtenKeys.push(...writes.map(({ key }) => Number(key)))
  return write()
})

beforeAll(async () => {
  keyDirectory = await mkdtemp(join(tmpdir(), 'thor-keys-'))
  cluster = await createItemCluster({ itemCount: ITEM_COUNT })
  node = await cluster.start({ wrap })
  await node.waitUntilReady()
})
beforeEach(() => {
  writtenKeys = []
})
afterAll(async () => {
  await cluster?.close()
  await rm(keyDirectory, { recursive: true })
})

const startSweep = async (body) => (await node.post('/ops/sweeps', { view: 'item', ...body })).body.id
const getSweep = async (id) => (await node.get(`/ops/sweeps/${encodeURIComponent(id)}`)).body
const postAction = (id, action) => node.post(`/ops/sweeps/${encodeURIComponent(id)}/${action}`)
const waitUntilDone = (id) => waitUntil(async () => expect((await getSweep(id)).state).toBe('done'))
const sortKeys = (keys) => keys.toSorted((a, b) => a - b)
const createRange = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index)

test('a range backfill rebuilds only its keys and the selected sections', async () => {
  await cluster.items.updateOne({ _id: 11n }, { $set: { 'price.amount': 1, 'seller.name': 'wrong' } })
  await waitUntilDone(await startSweep({ from: '10', to: 14, sections: ['seller'] }))
  expect(sortKeys(writtenKeys)).toEqual(createRange(10, 14))
  expect(await cluster.findDocument(11)).toMatchObject({ price: { amount: 1 }, seller: { name: 'seller 1' } })
})

test('a full backfill respects its rate limit, and removes documents that have no source row', async () => {
  await cluster.items.insertOne({ ...(await cluster.findDocument(1)), _id: 5000n })
  const id = await startSweep({ rate: 120 })
  await waitUntilDone(id)
  const { startedAt, endedAt, done } = await getSweep(id)
  expect(Date.parse(endedAt) - Date.parse(startedAt)).toBeGreaterThan(900)
  expect(done).toBe(ITEM_COUNT + 1)
  await cluster.waitForConvergence()
})

test('a paused backfill stays paused across a restart, and resumes from its cursor', async () => {
  const id = await startSweep({ rate: 60, to: ITEM_COUNT })
  await waitUntil(async () => expect((await getSweep(id)).done).toBeGreaterThan(0))
  expect((await postAction(id, 'pause')).body).toMatchObject({ state: 'paused', total: ITEM_COUNT })
  await node.stop()
  const writeCountAtStop = writtenKeys.length
  node = await cluster.start({ wrap })
  await waitUntilDone(await startSweep({ keys: ['5000'] }))
  expect(writtenKeys.splice(writeCountAtStop)).toEqual([5000])
  expect(writeCountAtStop).toBeLessThan(ITEM_COUNT)

  await postAction(id, 'resume')
  await waitUntilDone(id)
  expect(sortKeys([...new Set(writtenKeys)])).toEqual(createRange(1, ITEM_COUNT))
  expect(writtenKeys.length).toBeLessThanOrEqual(ITEM_COUNT + 15)
})

test('a backfill can be cancelled, and a recovery sweep cannot', async () => {
  const id = await startSweep({ rate: 1 })
  expect((await postAction(id, 'cancel')).body.state).toBe('cancelled')
  expect((await postAction(id, 'resume')).body).toMatchObject({
    status: 409,
    detail: `Sweep "${id}" is already cancelled; expected running.`,
  })

  await node.thor.services.checkpoints.recordGap('source:main', 'Gap injected by the test.')
  await waitUntil(async () => expect((await getSweep('load/item')).cause).toBe('recovery'))
  expect((await postAction('load/item', 'cancel')).body).toMatchObject({
    status: 409,
    detail: expect.stringContaining('paused but not cancelled'),
  })
  await waitUntilDone('load/item')
  expect(await getSweep(id)).toMatchObject({ state: 'cancelled' })
})

test.each([
  [{ sections: ['sellr'] }, 400, /no section "sellr". Its sections are: core, price, seller/],
  [{ from: '9', to: '2' }, 400, /range is empty/],
  [{ from: '1.5' }, 400, /integer within int64/],
  [{ keys: ['1'], to: '2' }, 400, /range .* and "keys" or "list" are mutually exclusive/],
  [{ rate: 0 }, 400, /rate/],
  [{ list: 'absent' }, 404, /Key list "absent" of view "item" not found/],
])('the request %j is rejected', async (body, status, detail) => {
  expect((await node.post('/ops/sweeps', { view: 'item', ...body })).body).toMatchObject({
    status,
    detail: expect.stringMatching(detail),
  })
})

test('the backfill command stores a key file in chunks and sweeps them all', async () => {
  const file = join(keyDirectory, 'keys.csv')
  await writeFile(file, `\ufeffitem\r\n${'3\r\n'.repeat(1500)}"4"\r\n\r\n 77 \r\n`)
  const { code, stdout, stderr } = await cluster.runCli([
    'backfill',
    'item',
    '--file',
    file,
    '--url',
    node.url,
    '--json',
  ])
  expect(code, stderr).toBe(0)
  expect(JSON.parse(stdout)).toMatchObject({ state: 'done', keys: { kind: 'list', chunks: 2 } })
  expect(sortKeys([...new Set(writtenKeys)])).toEqual([3, 4, 77])
})

test('a key file with an invalid line sends nothing to the Highway', async () => {
  const file = join(keyDirectory, 'rounded.csv')
  await writeFile(file, `${'3\n'.repeat(1200)}1.23E+11\n`)
  const { code, stderr } = await cluster.runCli(['highway', 'item', '--file', file, '--url', node.url])
  expect(stderr).toContain('line 1201: A spreadsheet has rounded the key to 1.23E+11')
  expect([code, writtenKeys]).toEqual([2, []])
})

test('old sweeps and their key lists are pruned, and unfinished ones are retained', async () => {
  const unfinishedId = await startSweep({ keys: createRange(1, 100), rate: 1 })
  const pauseResult = await cluster.runCli(['backfill', 'pause', unfinishedId, '--url', node.url])
  expect(pauseResult.stdout).toContain('paused')
  const { sweeps, keyLists } = node.thor.services
  await pruneSweeps(sweeps, keyLists, Date.now() + 8 * 86_400_000)
  expect((await node.get('/ops/sweeps')).body.sweeps.map(({ id }) => id)).toEqual([unfinishedId, 'load/item'])
  expect(await cluster.db.collection('_thor.key_chunks').countDocuments()).toBe(1)
})
