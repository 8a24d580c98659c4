import type { ActorInspection } from '../../../runtime/inspection/actor-inspector.ts'
import { type ClientOptions, callOps } from '../common/ops-client.ts'

export async function runInspect(view: string, key: string, options: ClientOptions): Promise<void> {
  const actor = await callOps<ActorInspection>(
    options,
    'GET',
    `actors/${encodeURIComponent(view)}/${encodeURIComponent(key)}`,
  )
  console.log(options.json ? JSON.stringify(actor, null, 2) : formatInspection(actor))
}

function formatInspection(actor: ActorInspection): string {
  const { signals, lastError, stored } = actor
  const properties = {
    state: `${actor.state}${actor.passivated ? ' (passivated)' : ''}`,
    host: `${actor.host ?? 'none'}, partition ${actor.partition}`,
    dirty: actor.waitingSince && `${actor.dirty.join(', ')}, since ${actor.waitingSince}`,
    signals: `${signals.received} received, ${signals.coalesced} coalesced`,
    document: stored
      ? `${stored.live ? 'live' : 'not live'}, written ${stored.writtenAt} (${stored.cause})`
      : 'none',
    owed: actor.owed,
    error: lastError && `${lastError.cause}: ${lastError.message} (${actor.attempts} attempts)`,
    'wake-up': actor.nextWakeUp,
    warning: actor.warnings.join(' '),
  }
  const propertyLines = Object.entries(properties).flatMap(([name, value]) =>
    value ? `  ${name.padEnd(9)} ${value}` : [],
  )
  const rebuildLines = actor.rebuilds.map(
    ({ startedAt, cause, reason, status, waitedMs, tookMs, changed }) => {
      const trigger = reason ? `${cause} (${reason})` : cause
      return `  ${startedAt}  ${trigger}: ${status}, waited ${waitedMs} ms, took ${tookMs} ms, changed ${changed.join(', ') || 'nothing'}`
    },
  )
  return [
    `${actor.view} ${actor.key}`,
    ...propertyLines,
    ...(rebuildLines.length > 0 ? ['rebuilds', ...rebuildLines] : []),
  ].join('\n')
}
