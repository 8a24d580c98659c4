import { END_OF_TIME_MS } from '../../actors/view/clock.ts'
import type { RowEdit } from './memory-source.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'

const SELLER_NUMBERS = [1, 2]
/** Only a clock that has jumped reaches a deadline that is this far ahead. */
const DISTANT_DEADLINE_MS = 5 * 60 * 60 * 1000

/** Returns the edits of one transaction that affects product `no`. */
type ChangeType = (no: number) => RowEdit[]

/** Commits random changes to the source databases. */
export class ChangeGenerator {
  /** The last time at which an expected state changes without a commit. */
  lastDeadlineMs = 0
  /** The key of the most recently changed product. */
  lastKey = '1'
  readonly #cluster: SimulatedCluster
  readonly #changeTypes: ChangeType[]
  readonly #delayedVisibilityRate: number
  /** Unique values expose every regression to an older value. Repeated values expose a skipped write. */
  readonly #repeatsValues: boolean
  #valueCount = 0
  #lastChangeType: ChangeType | undefined

  constructor(cluster: SimulatedCluster) {
    const { random } = cluster
    this.#cluster = cluster
    this.#repeatsValues = random.nextBoolean(0.5)
    this.#delayedVisibilityRate = random.pick([0, 0.1, 0.5])
    this.#changeTypes = random.shuffle(this.#listChangeTypes()).slice(0, random.pick([1, 2, 4, 12]))
  }

  insertInitialRows(): void {
    const { random, servers, keys, checker } = this.#cluster
    servers.catalog.insertInitialRows([
      ...SELLER_NUMBERS.map(
        (no): RowEdit => ['seller', no, { name: 'shop 0', suspended: random.nextBoolean(0.15) }],
      ),
      ...keys.map((key): RowEdit => ['price', Number(key), { amount: 0 }]),
      ...keys.filter(() => random.nextBoolean(0.7)).map((key) => this.#createProductInsert(Number(key))),
    ])
    checker.recordExpectedStates()
  }

  commitRandomChange(): void {
    const { random, keys } = this.#cluster
    this.lastKey = random.pick(keys)
    this.#lastChangeType = random.pick(this.#changeTypes)
    this.repeatLastChange()
  }

  /** Applies the last type of change to the same product again, which often reverts it. */
  repeatLastChange(): void {
    const { random } = this.#cluster
    const edits = this.#lastChangeType?.(Number(this.lastKey))
    if (!edits) return
    const isDelayed = random.nextBoolean(this.#delayedVisibilityRate)
    if (isDelayed) this.#cluster.recordEvent('commit with delayed visibility')
    this.#commit(edits, { visibilityDelayMs: isDelayed ? random.nextFloat(5, 150) : 0 })
  }

  changePrice(key: string): void {
    this.#commit([this.#createPriceUpdate(Number(key))])
  }

  createSellerRenames(): RowEdit[] {
    return SELLER_NUMBERS.map((no) => ['seller', no, { name: `store ${this.#nextValue()}` }])
  }

  changeRatingSilently(key: string): void {
    this.#commit([['rating', Number(key), { stars: this.#nextValue() }]], { isSilent: true })
  }

  #commit(edits: RowEdit[], options = {}): void {
    const { catalog, community } = this.#cluster.servers
    const [[table]] = edits
    const source = table === 'rating' ? community : catalog
    this.#cluster.recordEvent('commit', source.commitLog.length, edits)
    source.commit(edits, options)
  }

  #listChangeTypes(): ChangeType[] {
    const { random, scheduler, servers } = this.#cluster
    const { product, seller } = servers.catalog.committedTables
    const upsertProduct = (getColumns) => (no) => [
      product.has(no) ? ['product', no, getColumns(no)] : this.#createProductInsert(no),
    ]
    const getSellerNo = (no) => product.get(no)?.seller ?? 1
    return [
      (no) => [this.#createPriceUpdate(no)],
      (no) => [
        this.#createPriceUpdate(no),
        ['coupon', no, { off: this.#nextValue(), endsAt: scheduler.now() + DISTANT_DEADLINE_MS }],
      ],
      (no) => [
        [
          'coupon',
          no,
          random.nextBoolean(0.3) ? null : { off: this.#nextValue(), endsAt: this.#pickDeadline() },
        ],
      ],
      (no) => [['price', no, { amount: -1 }]],
      (no) => [['rating', no, random.nextBoolean(0.2) ? null : { stars: this.#nextValue() }]],
      (no) => [product.has(no) ? ['product', no, null] : this.#createProductInsert(no)],
      (no) => [['seller', getSellerNo(no), { name: `shop ${this.#nextValue()}` }]],
      (no) => [['seller', getSellerNo(no), { suspended: !seller.get(getSellerNo(no)).suspended }]],
      upsertProduct(() => ({ name: `item ${this.#nextValue()}` })),
      upsertProduct(() => ({ seller: random.pick(SELLER_NUMBERS) })),
      upsertProduct((no) => ({ selling: !product.get(no).selling })),
      upsertProduct(() => ({
        opensAt: this.#pickDeadline(),
        closesAt: random.nextBoolean(0.3) ? this.#pickDeadline() : END_OF_TIME_MS,
      })),
    ]
  }

  #createPriceUpdate(no: number): RowEdit {
    return ['price', no, { amount: this.#nextValue() }]
  }

  #createProductInsert(no: number): RowEdit {
    const { random, scheduler } = this.#cluster
    const seller = random.pick(SELLER_NUMBERS)
    const closesAt = random.pick([END_OF_TIME_MS, scheduler.now() + DISTANT_DEADLINE_MS])
    return ['product', no, { name: 'item 0', seller, selling: true, opensAt: 0, closesAt }]
  }

  #nextValue(): number {
    return ++this.#valueCount % (this.#repeatsValues ? 2 : Infinity)
  }

  /** Returns a timestamp in the near future, at which an expected state may change without a commit. */
  #pickDeadline(): number {
    const { scheduler, random, checker } = this.#cluster
    const deadlineMs = scheduler.now() + random.nextInteger(1, 400)
    scheduler.runAt(deadlineMs, () => checker.recordExpectedStates())
    this.lastDeadlineMs = Math.max(this.lastDeadlineMs, deadlineMs)
    return deadlineMs
  }
}
