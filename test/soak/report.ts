import { availableParallelism, cpus } from 'node:os'
import { MAX_MEMORY_MIB } from './memory-sampler.ts'

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0)
const formatCount = (count: number) => count.toLocaleString('en-US')
const formatSeconds = (ms?: number) => (ms === undefined ? '' : `${(ms / 1000).toFixed(1)} s`)
const formatTable = (header, rows) =>
  [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n')

/** Formats the result of `runSoak` as Markdown. */
export function formatReport(result): string {
  const { seed, products, elapsedMs, readCount, failedReadCount, recoveriesByFault, failures } = result
  const faultRows = [...recoveriesByFault].map(([name, recoveries]) => {
    const durationsMs = recoveries.map(({ durationMs }) => durationMs).sort((a, b) => a - b)
    return [
      name,
      recoveries.length,
      formatSeconds(durationsMs[durationsMs.length >> 1]),
      formatSeconds(durationsMs.at(-1)),
      formatCount(sum(recoveries.map((recovery) => recovery.failedReadCount))),
    ]
  })
  const memoryPeaks = Object.entries(result.peakMibByRole).map(([role, mib]) => `\`${role}\` ${mib}`)
  return [
    `Seed ${seed}, ${(elapsedMs / 60_000).toFixed(1)} minutes, ${formatCount(products)} products, on ${availableParallelism()} cores (${cpus()[0]?.model}).`,
    formatTable(
      ['Metric', 'Result'],
      [
        ['Faults', [...recoveriesByFault.values()].flat().length],
        ['Source statements', formatCount(result.statementCount)],
        ['Store writes checked', formatCount(result.writeCount)],
        ['Counter increments and removals observed', formatCount(sum(Object.values(result.progressCounts)))],
        ['API reads', `${formatCount(readCount)}, of which ${formatCount(failedReadCount)} failed`],
        ['Mismatches with the source', result.mismatches.length],
        ['Monotonicity violations', result.violations.length],
        ['Expected alarms', result.expectedAlarmCount],
        ['False alarms', result.falseAlarms.length],
        [`Peak resident MiB (limit ${MAX_MEMORY_MIB})`, memoryPeaks.join(', ')],
      ],
    ),
    formatTable(['Fault', 'Count', 'Median recovery', 'Maximum recovery', 'Failed reads'], faultRows),
    failures.length === 0 ? 'Passed.' : `FAILED.\n${failures.join('\n')}`,
  ].join('\n\n')
}
