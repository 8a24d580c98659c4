import { SingleBar } from 'cli-progress'

/** The rate is a moving average over this many updates. */
const MAX_SAMPLES = 40

/** Draws on stderr if it is a terminal. Estimates the remaining time from the recent rate. */
export function createProgressBar(label: string) {
  const bar = new SingleBar({
    format: `${label} [{bar}] {value}/{total} keys, {rate}/s, {status}`,
    barsize: 30,
    // Otherwise the library's signal handler prevents Ctrl-C from ending the command.
    gracefulExit: false,
    linewrap: true,
  })
  const samples: { doneCount: number; atMs: number }[] = []
  bar.start(1, 0, { rate: 0, status: '' })
  return {
    /** `status` is shown in place of the remaining time. */
    update(doneCount: number, totalCount: number | null, status?: string): void {
      const latest = { doneCount, atMs: Date.now() }
      if (samples.push(latest) > MAX_SAMPLES) samples.shift()
      const [oldest = latest] = samples
      const elapsedMs = latest.atMs - oldest.atMs || 1
      const rate = Math.max(0, Math.round(((doneCount - oldest.doneCount) * 1000) / elapsedMs))
      const remainingTime =
        totalCount && rate
          ? `${formatDuration(Math.max(0, totalCount - doneCount) / rate)} left`
          : 'time left unknown'
      bar.setTotal(Math.max(totalCount ?? 0, doneCount))
      bar.update(doneCount, { rate, status: status ?? remainingTime })
    },
    stop: () => bar.stop(),
  }
}

function formatDuration(seconds: number): string {
  if (seconds < 120) return `${Math.ceil(seconds)} s`
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`
}
