import { expect, test } from 'vitest'
import { formatReport } from '../soak/report.ts'
import { runSoak } from '../soak/soak.ts'

test('Thor recovers from every fault, with complete and monotonic outputs and bounded memory', async () => {
  const result = await runSoak({ seed: 1, rounds: 1, products: 500, changesPerSecond: 40, log: console.log })
  console.log(formatReport(result))
  expect(result.failures).toEqual([])
  for (const [fault, recoveries] of result.recoveriesByFault) expect(recoveries, fault).toHaveLength(1)
  expect(Object.keys(result.peakMibByRole).sort()).toEqual(['api', 'host', 'router', 'worker'])
  for (const [name, count] of Object.entries(result.progressCounts)) expect(count, name).toBeGreaterThan(0)
})
