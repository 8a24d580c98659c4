import { useState } from 'preact/hooks'
import { Notice, Panel } from '../components/panel.tsx'
import { usePolling } from '../use-polling.ts'
import { ChangeResults } from './change-results.tsx'
import { ProductCard } from './product-card.tsx'
import { CARDS_URL, type Card, type ChangeResult } from './source-changes.ts'
import { SourceControls } from './source-controls.tsx'

const MAX_RESULTS = 5

export function StorefrontPage() {
  const { data, error } = usePolling<{ items: Card[] }>(CARDS_URL, 300)
  const [selectedKey, setSelectedKey] = useState('1')
  const [results, setResults] = useState<readonly ChangeResult[]>([])
  const selectedCard = data?.items.find(({ key }) => key === selectedKey)
  const [latestResult] = results
  const addResult = (result: ChangeResult) =>
    setResults((previous) => [result, ...previous].slice(0, MAX_RESULTS))

  return (
    <div class="storefront">
      <div class="cards">
        {data?.items.map((card) => (
          <ProductCard
            key={card.key}
            card={card}
            isSelected={card === selectedCard}
            latencyMs={latestResult?.keys.includes(card.key) ? latestResult.latencyMs : undefined}
            onSelect={() => setSelectedKey(card.key)}
          />
        ))}
      </div>
      <aside class="stack">
        <Notice>{error}</Notice>
        {selectedCard && <SourceControls key={selectedCard.key} card={selectedCard} onResult={addResult} />}
        <Panel title="From click to card">
          <ChangeResults results={results} />
        </Panel>
      </aside>
    </div>
  )
}
