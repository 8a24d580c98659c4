import { waitUntil } from '../../../deploy/local/wait-until.ts'
import { FAST_POLLING, measureMs } from './timing.ts'

export async function runAuditJob({ callApi }, sample) {
  const { id } = await callApi('POST', '/ops/audits/product', { sample })
  await waitUntil(
    async () => (await callApi('GET', `/ops/sweeps/${encodeURIComponent(id)}`)).state === 'done',
    FAST_POLLING,
  )
}

export async function* measureAudits(harness) {
  const { db, runCli } = harness
  yield ['thor audit', await measureMs(() => runCli(['audit', 'product']))]
  yield ['thor audit --sample 1', await measureMs(() => runCli(['audit', 'product', '--sample', '1']))]
  yield ['audit in the workers, of 10%', await measureMs(() => runAuditJob(harness, 10))]

  await db
    .collection('products')
    .updateMany({ _id: { $gt: 0, $mod: [100, 0] } }, { $set: { name: 'drifted' } })
  yield ['thor audit --repair, 1% drifted', await measureMs(() => runCli(['audit', 'product', '--repair']))]
  await harness.waitUntilHistoryIdle()
}
