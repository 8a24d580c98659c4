import { useAction } from '../components/action-button.tsx'
import { ActorLink } from '../components/actor-link.tsx'
import { createSubmitHandler } from '../components/create-submit-handler.ts'
import { Panel } from '../components/panel.tsx'
import {
  type Card,
  type ChangeResult,
  changePrice,
  renameSeller,
  startCoupon,
  startFlashSale,
} from './source-changes.ts'

/** Each control only runs SQL on the source database. Thor detects the change through change capture. */
export function SourceControls({ card, onResult }: { card: Card; onResult(result: ChangeResult): void }) {
  const [isRunning, runAction] = useAction()
  const applyChange = (change: Promise<ChangeResult>) => runAction(async () => onResult(await change))
  const { key, price, seller } = card
  return (
    <Panel title="Change the source" actions={<ActorLink actor={{ view: 'product', key }} />}>
      <fieldset class="source-controls" disabled={isRunning}>
        <form
          onSubmit={createSubmitHandler((getField) =>
            applyChange(changePrice(card, Number(getField('sale')))),
          )}
        >
          <label for="sale">Sale price</label>
          <input
            key={price?.sale}
            id="sale"
            name="sale"
            type="number"
            min="100"
            max="1000000000"
            defaultValue={price?.sale}
            required
          />
          <button type="submit">Change</button>
        </form>
        <form onSubmit={createSubmitHandler((getField) => applyChange(renameSeller(card, getField('name'))))}>
          <label for="seller">Seller</label>
          <input
            key={seller?.name}
            id="seller"
            name="name"
            maxLength={100}
            defaultValue={seller?.name}
            required
          />
          <button type="submit">Rename</button>
        </form>
        <div class="button-row">
          <button
            type="button"
            disabled={Boolean(price?.coupon?.endsAt)}
            onClick={() => applyChange(startCoupon(card))}
          >
            Start a coupon
          </button>
          <button type="button" class="primary" onClick={() => applyChange(startFlashSale(card))}>
            Flash sale
          </button>
        </div>
      </fieldset>
    </Panel>
  )
}
