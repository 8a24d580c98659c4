import { randomBytes } from 'node:crypto'
import { setImmediate } from 'node:timers/promises'
import type { Environment, Logger } from '../../base/environment.ts'

/** The system clock, timers and random number generator. */
export function createSystemEnvironment(log: Logger): Environment {
  const instanceId = randomBytes(8).toString('hex')
  let idCount = 0
  return {
    log,
    now: Date.now,
    random: Math.random,
    generateId: () => `${instanceId}-${(idCount++).toString(36)}`,
    sleep(ms, signal) {
      if (ms <= 0 || signal?.aborted) return setImmediate()
      return new Promise((resolve) => {
        const finishSleep = () => {
          clearTimeout(timer)
          signal?.removeEventListener('abort', finishSleep)
          resolve()
        }
        const timer = setTimeout(finishSleep, ms)
        signal?.addEventListener('abort', finishSleep)
      })
    },
  }
}
