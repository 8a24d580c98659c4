import { useEffect, useState } from 'preact/hooks'
import { getErrorMessage } from '../../../actors/core/error.ts'
import { getJson, type Serialized } from './api-client.ts'

const REFRESH_EVENT = 'thor-refresh'

export interface PollingState<T> {
  /** The last successful response. It is kept when a later request fails. */
  readonly data?: T
  readonly error?: string
}

/** Makes every `usePolling` hook poll immediately. */
export const refreshAll = () => void dispatchEvent(new Event(REFRESH_EVENT))

/** Waits `intervalMs` after each response, so requests never pile up on a slow server. Pauses in a hidden tab. */
export function usePolling<T>(url: string, intervalMs: number): PollingState<Serialized<T>> {
  const [state, setState] = useState<PollingState<Serialized<T>>>({})
  useEffect(() => {
    let timer: number | undefined
    let latestRequestId = 0
    async function poll() {
      const requestId = ++latestRequestId
      clearTimeout(timer)
      const result = await getJson<T>(url).then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error: getErrorMessage(error) }),
      )
      if (requestId !== latestRequestId) return
      setState((previous) => ({ ...previous, ...result }))
      if (!document.hidden) timer = window.setTimeout(poll, intervalMs)
    }
    const listenerController = new AbortController()
    for (const event of [REFRESH_EVENT, 'visibilitychange']) addEventListener(event, poll, listenerController)
    void poll()
    return () => {
      latestRequestId++
      clearTimeout(timer)
      listenerController.abort()
    }
  }, [url, intervalMs])
  return state
}
