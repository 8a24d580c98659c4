import { formatCount, formatDuration } from '../format.ts'
import type { ChangeResult } from './source-changes.ts'

export function ChangeResults({ results }: { results: readonly ChangeResult[] }) {
  if (results.length === 0)
    return <p class="empty-state">Choose a card, change it above, and watch it follow.</p>
  return (
    <ol class="results">
      {results.map(({ text, latencyMs, coalescing }) => (
        <li key={text + latencyMs}>
          <span>{text}</span>
          <strong class="duration">{formatDuration(latencyMs)}</strong>
          {coalescing && (
            <ol class="ranking">
              {Object.entries(coalescing).map(([name, amount]) => (
                <li key={name} class={name}>
                  <span class="muted">{name}</span>
                  <progress value={amount} max={coalescing.changes} />
                  <span>{formatCount(amount)}</span>
                </li>
              ))}
            </ol>
          )}
        </li>
      ))}
    </ol>
  )
}
