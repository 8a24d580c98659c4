import type { Redis } from 'ioredis'
import { getErrorMessage } from '../../../actors/core/error.ts'
import type { Logger } from '../../base/environment.ts'

export const getReconnectDelayMs = (attempt: number): number => Math.min(attempt * 100, 1000)

/**
 * Subscribes to `channel` on a new connection with the options of `redis`, and returns that connection.
 * Messages published while it is disconnected are lost. If `onMessage` throws, the message is logged and
 * skipped: any client can publish, and an exception in an event listener would end the process.
 */
export function subscribeToChannel(
  redis: Redis,
  channel: string,
  onMessage: (message: string) => void,
  log: Logger,
): Redis {
  const subscriber = redis.duplicate({ lazyConnect: false, autoResubscribe: false })
  return subscriber
    .on('error', () => {})
    .on('ready', () => void subscriber.subscribe(channel).catch(() => {}))
    .on('message', (_, message) => {
      try {
        onMessage(message)
      } catch (error) {
        log.warn({ channel, error: getErrorMessage(error) }, 'Skipped a Redis pub/sub message.')
      }
    })
}
