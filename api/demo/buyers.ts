import { orderTotals, reviewsWritten } from '../../actors/shop/index.ts'
import type { Broker } from '../../runtime/ports/broker.ts'
import type { ShopDatabases } from './generator.ts'
import { runProductLoop, type SimulationOptions } from './product-loop.ts'

const SELLER_CHANGES_PER_BUYER_CHANGE = 2
const DAY_MS = 86_400_000
const ORDERS_START_MS = Date.UTC(2025, 0)

const ADD_REVIEW_SQL = `insert into product_rating as old (product_no, review_count, star_total) values ($1, 1, $2)
  on conflict (product_no) do update
  set review_count = old.review_count + 1, star_total = old.star_total + $2, updated_at = now()`

const ADD_VIEW_SQL = `insert into product_counter as old (product_no, view_count, like_count) values ($1, 1, $2)
  on conflict (product_no) do update set view_count = old.view_count + 1, like_count = old.like_count + $2`

/** One statement, so that the `qna_post` and `qna_question` rows commit atomically. */
const ADD_QUESTION_SQL = `with post as (
    insert into qna_post (post_no, product_no, author, body)
    select coalesce(max(post_no), 0) + 1, $1, '구매자', '재입고 예정이 있나요?' from qna_post
    on conflict do nothing returning post_no)
  insert into qna_question select post_no, '재고 문의' from post`

/** Answers the product's oldest unanswered question, and increments that question's view count. */
const ADD_ANSWER_SQL = `with question as (
    select post_no from qna_post join qna_question using (post_no)
    where product_no = $1 and not exists (select from qna_answer where question_no = qna_post.post_no)
    order by post_no limit 1),
  post as (
    insert into qna_post (post_no, product_no, author, body)
    select (select max(post_no) + 1 from qna_post), $1, '판매자', '다음 주에 들어옵니다.' from question
    on conflict do nothing returning post_no),
  viewed as (
    insert into qna_counter as old (post_no, view_count) select post_no, 1 from question
    on conflict (post_no) do update set view_count = old.view_count + 1)
  insert into qna_answer select post.post_no, question.post_no, true, $2 from post, question`

/** Simulates buyers and the review and order services, whose topics it creates, until `signal` aborts. */
export async function simulateBuyers(
  databases: ShopDatabases,
  broker: Broker,
  options: SimulationOptions & { now(): number },
): Promise<void> {
  for (const { name } of [reviewsWritten, orderTotals]) await broker.ensureTopic(name, 1)
  const publishMessage = (topic: string, message: { productNo: number; version?: number; count?: number }) =>
    broker.publish(topic, [
      {
        partition: 0,
        key: Buffer.from(String(message.productNo)),
        value: Buffer.from(JSON.stringify(message)),
      },
    ])

  const changesPerSecond = options.changesPerSecond / SELLER_CHANGES_PER_BUYER_CHANGE
  await runProductLoop(databases, { ...options, changesPerSecond }, async (productNo, pickRandom) => {
    const execute = (statement: string, ...values: unknown[]) =>
      databases.community(statement, [String(productNo), ...values])
    const viewProduct = () => execute(ADD_VIEW_SQL, pickRandom([0, 0, 1]))
    const askQuestion = () => execute(ADD_QUESTION_SQL)
    const answerQuestion = () => execute(ADD_ANSWER_SQL, pickRandom([true, false]))
    const writeReview = async () => {
      await execute(ADD_REVIEW_SQL, pickRandom([5, 5, 5, 4, 4, 3, 1]))
      await publishMessage(reviewsWritten.name, { productNo })
    }
    const placeOrder = () => {
      // The total is a function of time, so that it keeps increasing after a restart.
      const version = Math.floor(options.now())
      const count = Math.max(0, Math.floor(((version - ORDERS_START_MS) / DAY_MS) * (100_000 / productNo)))
      return publishMessage(orderTotals.name, { productNo, version, count })
    }
    const weightedActions = [
      ...[viewProduct, viewProduct, viewProduct, viewProduct],
      ...[writeReview, writeReview, placeOrder, placeOrder, askQuestion, answerQuestion],
    ]
    await pickRandom(weightedActions)()
  })
}
