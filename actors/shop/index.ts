import { defineConfig } from '../index.ts'
import { deal } from './deal.ts'
import { product } from './product.ts'
import { qna } from './qna.ts'

export { type Deal, deal } from './deal.ts'
export type { Price } from './pricing.ts'
export { type ProductCard, type ProductStats, product } from './product.ts'
export { type QnaCounts, type QnaPost, qna } from './qna.ts'
export { type Catalog, type Community, catalog, community } from './sources.ts'
export { orderTotals, reviewsWritten } from './topics.ts'

export default defineConfig({ views: [product, qna, deal] })
