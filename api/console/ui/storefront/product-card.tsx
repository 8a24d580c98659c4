import { Badge } from '../components/panel.tsx'
import { formatCount, formatDuration } from '../format.ts'
import { type Card, formatWon } from './source-changes.ts'

/** By category; the most specific one is used. The CSP blocks the shop's images, which are cross-origin. */
const EMOJI_BY_CATEGORY = new Map(
  Object.entries({
    과일: '🍎',
    감귤: '🍊',
    샤인머스캣: '🍇',
    패딩: '🧥',
    청바지: '👖',
    구두: '👞',
    모니터: '🖥️',
    유자차: '🍋',
    반찬: '🍱',
    음료: '🍵',
    의류: '👕',
    신발: '👟',
    컴퓨터: '💻',
    음향: '🎧',
    주방: '🍳',
    가구: '🪑',
    스킨케어: '🧴',
    헤어: '🫧',
  }),
)

interface ProductCardProps {
  card: Card
  isSelected: boolean
  /** The latency of the last change, if it affected this card. */
  latencyMs: number | undefined
  onSelect(): void
}

export function ProductCard({ card, isSelected, latencyMs, onSelect }: ProductCardProps) {
  const { name, seller, price, rating, categories } = card
  const emoji = categories.flatMap(({ name }) => EMOJI_BY_CATEGORY.get(name) ?? []).at(-1) ?? '📦'
  const coupon = price?.coupon
  const secondsLeft =
    coupon?.endsAt && Math.max(0, Math.ceil((Date.parse(coupon.endsAt) - Date.now()) / 1000))
  return (
    <button type="button" class="panel card" aria-pressed={isSelected} onClick={onSelect}>
      <span class="thumbnail" style={{ '--hue': 25 + (((Number(card.key) - 1) * 37) % 360) }}>
        <span aria-hidden="true">{emoji}</span>
        {latencyMs !== undefined && (
          <span key={latencyMs} class="latency">
            {formatDuration(latencyMs)}
          </span>
        )}
      </span>
      <span class="muted">{seller?.name}</span>
      <span class="name">{name}</span>
      {price && (
        <span class="price">
          {price.percentOff > 0 && <em>{price.percentOff}%</em>}
          <strong>{formatWon(price.final)}</strong>
          {price.list > price.final && <s class="muted">{formatWon(price.list)}</s>}
        </span>
      )}
      <span class="card-footer">
        <span class="muted">{rating && `★ ${rating.average} (${formatCount(rating.count)})`}</span>
        {coupon && <Badge severity="info">{coupon.endsAt ? `coupon ${secondsLeft} s` : 'coupon'}</Badge>}
      </span>
    </button>
  )
}
