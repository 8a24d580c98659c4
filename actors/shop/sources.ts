import { postgres } from '../index.ts'

/** Tables that sellers and merchandisers edit. Amounts are integers in won. A null start or end is unbounded. */
export interface Catalog {
  seller: {
    seller_no: number
    name: string
    grade: 'new' | 'good' | 'top'
    status: 'active' | 'suspended' | 'closed'
    memo: string | null
    updated_at: Date
  }
  category: { category_no: number; name: string }
  /** A row for each ancestor of a category, and for itself. The root has depth 1. */
  category_path: { category_no: number; depth: number; ancestor_no: number }
  delivery_policy: {
    policy_no: number
    method: 'parcel' | 'dawn' | 'freight'
    fee: number
    free_from: number | null
    dispatch_days: number
  }
  product: {
    product_no: bigint
    seller_no: number
    name: string
    brand: string | null
    description: string
    category_no: number | null
    /** Shared by different sellers' offers of the same item. */
    group_no: bigint | null
    delivery_policy_no: number | null
    status: 'selling' | 'paused' | 'ended'
    is_shown: boolean
    sale_starts_at: Date | null
    sale_ends_at: Date | null
    memo: string | null
    updated_at: Date
  }
  product_price: {
    product_no: bigint
    sale_price: number
    list_price: number | null
    cost_price: number | null
    updated_at: Date
  }
  product_image: { product_no: bigint; position: number; url: string }
  product_option: { product_no: bigint; option_no: number; name: string; extra_price: number; stock: number }
  product_benefit: { product_no: bigint; kind: 'points' | 'instalments' | 'gift'; label: string }
  coupon: {
    coupon_no: number
    name: string
    kind: 'rate' | 'amount'
    value: number
    max_discount: number | null
    min_spend: number
    is_active: boolean
    starts_at: Date | null
    ends_at: Date | null
    issued_count: number
  }
  product_coupon: { product_no: bigint; coupon_no: number }
  promotion: {
    promotion_no: number
    name: string
    percent: number
    starts_at: Date | null
    ends_at: Date | null
  }
  product_promotion: { product_no: bigint; promotion_no: number }
  deal: {
    deal_no: number
    product_no: bigint
    title: string
    deal_price: number
    quantity: number
    sold: number
    starts_at: Date | null
    ends_at: Date | null
  }
  product_ranking: { product_no: bigint; score: number }
}

/** Tables that buyers write to, in a separate database that another team owns. */
export interface Community {
  product_rating: { product_no: bigint; review_count: number; star_total: number; updated_at: Date }
  product_counter: { product_no: bigint; view_count: bigint; like_count: number }
  qna_post: {
    post_no: bigint
    product_no: bigint
    author: string
    body: string
    is_hidden: boolean
    created_at: Date
  }
  qna_question: { post_no: bigint; title: string }
  qna_answer: { post_no: bigint; question_no: bigint; by_seller: boolean; is_adopted: boolean }
  qna_counter: { post_no: bigint; view_count: number; like_count: number; reply_count: number }
}

export const catalog = postgres<Catalog>('catalog')
export const community = postgres<Community>('community')
