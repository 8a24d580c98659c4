import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import type { RebuildRequest } from '../ports/peers.ts'

const BUSY_DELAY_MS = 200

/** Resolves once each key of `request` is rebuilt, or marked as owed. */
export async function rebuildKeys(
  { env, dispatcher }: { readonly env: Environment; readonly dispatcher: RebuildDispatcher },
  view: View,
  request: RebuildRequest,
  signal: AbortSignal,
): Promise<void> {
  for (let { keys } = request; keys.length > 0;) {
    signal.throwIfAborted()
    const responses = await dispatcher.dispatch(view, { ...request, keys })
    keys = keys.filter((key) => responses.get(key)?.status === 'busy')
    if (keys.length > 0) await env.sleep(BUSY_DELAY_MS, signal)
  }
}
