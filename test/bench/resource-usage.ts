import { existsSync, readFileSync } from 'node:fs'

const MICROSECONDS_PER_TICK = 10_000

const readIfExists = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : '')

/** The CPU time of a process and of its running and exited children. Requires Linux's /proc. */
function getCpuMicroseconds(pid) {
  // The fields utime, stime, cutime and cstime.
  const ticks = readIfExists(`/proc/${pid}/stat`).split(') ')[1]?.split(' ').slice(11, 15) ?? []
  const childPids = readIfExists(`/proc/${pid}/task/${pid}/children`).split(' ').filter(Boolean)
  const times = [...ticks.map((count) => count * MICROSECONDS_PER_TICK), ...childPids.map(getCpuMicroseconds)]
  return times.reduce((total, time) => total + time, 0)
}

/** Returns a function that gives each process's CPU microseconds since this call, divided by `operationCount`. */
export function startCpuMeter(processes) {
  const initialTimes = Object.entries(processes).map(([name, { pid }]) => [
    name,
    pid,
    getCpuMicroseconds(pid),
  ])
  return (operationCount) =>
    Object.fromEntries(
      initialTimes.map(([name, pid, initial]) => [
        name,
        (getCpuMicroseconds(pid) - initial) / operationCount,
      ]),
    )
}

export const getPeakMegabytes = ({ pid }) =>
  /VmHWM:\s*(\d+)/.exec(readIfExists(`/proc/${pid}/status`))?.[1] / 1024
