import { defineConfig } from '../../actors/index.ts'
import { deal, product, qna } from '../../actors/shop/index.ts'

/** The shop with a typo that makes no product live. */
export default defineConfig({
  views: [product.liveWhen(['core'], ({ core }) => core.status === 'seling'), qna, deal],
})
