import { ObjectId } from 'mongodb'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { EMPTY_REPORT } from '../../../runtime/audit/audit-report.ts'
import { Barrier, interceptWrites } from '../../support/faults/intercept.ts'
import { createItemCluster, ITEM_CONFIG } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

let cluster
let node
const beforeWrite = new Barrier()

beforeAll(async () => {
  cluster = await createItemCluster({ itemCount: 60 })
  await cluster.sql('insert into item values (1000001, 2); insert into price values (1000001, 100)')
  node = await cluster.start({
    wrap: interceptWrites((_, write) => beforeWrite.pass().then(write)),
  })
  await node.waitUntilReady()
})
afterAll(() => cluster?.close())

const runAuditCommand = (args = [], variables = {}) =>
  cluster.runCli(['audit', '--config', ITEM_CONFIG, ...args], variables)
const auditKey = (key, catchUpTimeoutMs) =>
  node.thor.services.auditor.auditPage(
    cluster.views[0],
    [key],
    EMPTY_REPORT,
    new AbortController().signal,
    catchUpTimeoutMs,
  )

test('manually edited, deleted or inserted documents, and those of a detached partition, are found and repaired', async () => {
  await cluster.items.updateOne({ _id: 1n }, { $set: { 'price.amount': 5, note: 'x' } })
  await cluster.items.deleteOne({ _id: 2n })
  await cluster.items.insertMany([
    { _id: 900, price: {} },
    { ...(await cluster.findDocument(3)), _id: 901n },
    { _id: 1.5 },
    { _id: new ObjectId('0'.repeat(24)) },
  ])
  // Otherwise the recovery sweep would repair the drift.
  const startSweeps = vi.spyOn(node.thor.services.sweeps, 'start').mockResolvedValue()
  await cluster.sql('alter table item detach partition item_old')
  await waitUntil(() => expect(cluster.getLostChangeAlarms()).toHaveLength(1))
  startSweeps.mockRestore()

  const auditResult = await runAuditCommand(['--json'])
  expect(auditResult.code, auditResult.stderr).toBe(1)
  const [report] = JSON.parse(auditResult.stdout).audits
  expect(report).toMatchObject({ preview: false, missing: 1, differing: 1, unsettled: 0 })
  expect(report.findings.map(({ kind, key }) => `${kind} ${key}`)).toEqual([
    `extra {"$oid":"${'0'.repeat(24)}"}`,
    'differing 1',
    'missing 2',
    'extra 900',
    'extra 901',
    'extra 1000001',
  ])
  expect(report.findings[1]).toMatchObject({
    fields: [
      { path: 'price.amount', stored: '5', fresh: '100' },
      { path: 'note', stored: "'x'", fresh: null },
    ],
    lastWrite: { cause: 'first-load' },
  })

  const repairResult = await runAuditCommand(['--repair'])
  expect(repairResult.stdout).toContain('price.amount: stored 5, fresh 100')
  expect(repairResult).toMatchObject({ code: 0, stdout: expect.stringContaining('Repaired 6 of 6.') })
  expect(await cluster.items.countDocuments({ _id: { $type: 'objectId' } })).toBe(0)
  const collection = node.thor.services.store.getCollection(cluster.views[0], cluster.views[0].outputs[0])
  expect(await collection.scanKeys({ after: '1.5', limit: 1 })).toEqual(['2'])
  await cluster.items.deleteOne({ _id: 1.5 })
  await cluster.waitForConvergence()
  expect((await node.get('/v1/items/1000001')).status).toBe(404)
})

test.each([
  ['a signal', 'update price set amount = 7 where item_id = 5', '5', /signals still has a backlog/],
  ['a fan-out', "update seller set name = 'renamed' where id = 2", '60', /fan-out/],
])('%s that is blocked is awaited, and not reported as drift', async (_, updateSql, key, expectedError) => {
  beforeWrite.close()
  let pendingAudit
  try {
    await cluster.sql(updateSql)
    pendingAudit = auditKey(key, 90_000)
    // The stage in which a short timeout expires depends on the machine, so retry until it is the blocked one.
    await waitUntil(() => expect(auditKey(key, 2500)).rejects.toThrow(expectedError))
  } finally {
    beforeWrite.open()
  }
  expect(await pendingAudit).toEqual({ report: { ...EMPTY_REPORT, checked: 1 }, driftedKeys: [] })
})

test('auditing an edited view previews what deploying it would change and remove', async () => {
  await cluster.sql('update price set amount = 0 where item_id = 9')
  await cluster.waitForConvergence()
  const { code, stdout } = await runAuditCommand([], { ITEM_VARIANT: 'edited' })
  expect(stdout).toContain('would add 0, remove 1, change 59 and fail on 0')
  expect(stdout).toContain("currency: stored nothing, fresh 'KRW'")
  expect(code).toBe(1)
  expect(await cluster.items.countDocuments({ currency: 'KRW' })).toBe(0)
})

test('the workers audit a sample on request', async () => {
  expect((await node.get('/ops/audits/item')).status).toBe(404)
  expect((await node.post('/ops/audits/item', { sample: 50 })).status).toBe(202)
  await waitUntil(async () => expect((await node.get('/ops/audits/item')).status).toBe(200))
  const { body } = await node.get('/ops/audits/item')
  expect(body).toMatchObject({ sample: 50, findings: [] })
  expect(body.checked).toBeGreaterThan(5)
  expect(body.checked).toBeLessThan(58)
})

test('a scheduled audit raises an alarm, repairs, and stores its report', async () => {
  await cluster.items.updateOne({ _id: 7n }, { $set: { 'seller.name': 'wrong' } })
  const variables = { THOR_AUDIT_CRON: '* * * * * *', THOR_AUDIT_REPAIR: 'true' }
  await cluster.start({ roles: ['worker'], variables })
  await waitUntil(() => expect(cluster.logs).toContainEqual(expect.objectContaining({ alarm: 'drift' })))
  expect((await cluster.findDocument(7)).seller.name).toBe('seller 1')
  await waitUntil(async () =>
    expect((await node.get('/ops/audits/item')).body).toMatchObject({ repair: true, differing: 0 }),
  )
})
