import { runCommand } from '../../deploy/local/command.ts'

export const MAX_MEMORY_MIB = 512
const SAMPLE_INTERVAL_MS = 1000

/** Records the peak resident memory of each role until `stop` is called. */
export function startMemorySampler(processes) {
  const peakMibByRole = {}
  const timer = setInterval(async () => {
    const pids = processes.map(({ pid }) => pid).join()
    const output = await runCommand(['ps', '-o', 'pid=,rss=', '-p', pids]).catch(() => '')
    for (const [, pid, kib] of output.matchAll(/(\d+) +(\d+)/g)) {
      const role = processes.find((process) => process.pid === Number(pid))?.role
      if (role) peakMibByRole[role] = Math.max(peakMibByRole[role] ?? 0, Math.round(Number(kib) / 1024))
    }
  }, SAMPLE_INTERVAL_MS)
  return { peakMibByRole, stop: () => clearInterval(timer) }
}
