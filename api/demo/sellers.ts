import { RESERVED_PRODUCTS, type ShopDatabases } from './generator.ts'
import { type RandomPicker, runProductLoop, type SimulationOptions } from './product-loop.ts'
import { BRANDS, CITIES, NAME_SUFFIXES, SELLER_SUFFIXES } from './sample-data.ts'

interface Change {
  readonly weight: number
  /** `$1` is a product that is not reserved, and `$2` is the value. */
  readonly statement: string
  readonly pickValue: (pickRandom: RandomPicker) => unknown
}

/** Matches a shared row of product `$1`, unless a reserved product also uses it, as it may after a manual edit. */
const buildUnreservedFilter = (column: string, table: string) => `${column} = (
  select min(${column}) from ${table} candidate where product_no = $1 and not exists (
    select from ${table} where ${column} = candidate.${column} and product_no <= ${RESERVED_PRODUCTS}))`

const CHANGES: readonly Change[] = [
  {
    weight: 40,
    // Marked up from the cost, so that prices do not drift however long this runs.
    statement: `update product_price set sale_price = cost_price::bigint * $2 / 10000 * 100, updated_at = now()
      where product_no = $1 and cost_price > 0`,
    pickValue: (pickRandom) => pickRandom([120, 125, 130, 135, 140, 145, 150, 155, 160]),
  },
  {
    weight: 35,
    statement: `update product_option set stock = case when stock = 0 then 100 else greatest(0, stock - $2) end
      where product_no = $1 and option_no = 1`,
    pickValue: (pickRandom) => pickRandom([1, 1, 1, 2, 3, 10]),
  },
  {
    weight: 3,
    statement: `update product set name = regexp_replace(name, ' (${NAME_SUFFIXES.join('|').replaceAll('+', '[+]')})$', '')
      || ' ' || $2, updated_at = now() where product_no = $1`,
    pickValue: (pickRandom) => pickRandom(NAME_SUFFIXES),
  },
  {
    weight: 3,
    statement: `update product set status = $2, updated_at = now() where product_no = $1 and status <> 'ended'`,
    pickValue: (pickRandom) => pickRandom(['paused', ...Array(9).fill('selling')]),
  },
  {
    weight: 1,
    statement: `update coupon set is_active = $2 where ${buildUnreservedFilter('coupon_no', 'product_coupon')}`,
    pickValue: (pickRandom) => pickRandom([true, true, false]),
  },
  {
    weight: 1,
    statement: `update seller set name = $2, updated_at = now() where ${buildUnreservedFilter('seller_no', 'product')}`,
    pickValue: (pickRandom) => `${pickRandom(CITIES)} ${pickRandom(BRANDS)}${pickRandom(SELLER_SUFFIXES)}`,
  },
]

const WEIGHTED_CHANGES = CHANGES.flatMap((change) => Array<Change>(change.weight).fill(change))

/** Changes the shop until `signal` aborts. The documents of the reserved products do not change. */
export function simulateSellers(databases: ShopDatabases, options: SimulationOptions): Promise<void> {
  return runProductLoop(databases, options, async (productNo, pickRandom) => {
    const { statement, pickValue } = pickRandom(WEIGHTED_CHANGES)
    await databases.catalog(statement, [String(productNo), pickValue(pickRandom)])
  })
}
