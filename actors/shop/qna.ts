import { type DocumentOf, view } from '../index.ts'
import { community } from './sources.ts'

function getPostKind({ question }: { question: object | null }) {
  return question ? 'question' : 'answer'
}

/** Questions about products, and their answers. Both are posts, and share one sequence of keys. */
export const qna = view('qna', { version: 1 })
  .root('post', community, {
    load: (db, keys) =>
      db
        .selectFrom('qna_post')
        .where('post_no', 'in', keys)
        .select(['post_no as key', 'product_no as productNo', 'author', 'body'])
        .select(['is_hidden as isHidden', 'created_at as createdAt']),
    dirty: (on) => [
      on('qna_post', ['product_no', 'author', 'body', 'is_hidden', 'created_at']).key('post_no'),
    ],
  })
  .one('question', community, {
    load: (db, keys) =>
      db.selectFrom('qna_question').where('post_no', 'in', keys).select(['post_no as key', 'title']),
    dirty: (on) => [on('qna_question', ['title']).key('post_no')],
  })
  .one('answer', community, {
    load: (db, keys) =>
      db
        .selectFrom('qna_answer as a')
        .innerJoin('qna_post as q', 'q.post_no', 'a.question_no')
        .where('a.post_no', 'in', keys)
        .where('q.is_hidden', 'is', false)
        .select(['a.post_no as key', 'a.question_no as questionNo', 'a.by_seller as bySeller'])
        .select('a.is_adopted as isAdopted'),
    dirty: (on) => [
      on('qna_answer', ['question_no', 'by_seller', 'is_adopted']).key('post_no'),
      on('qna_post', ['is_hidden']).via('post_no', (db, questions) =>
        db.selectFrom('qna_answer').where('question_no', 'in', questions).select('post_no as key'),
      ),
    ],
  })
  .many('shownAnswers', community, {
    load: (db, keys) =>
      db
        .selectFrom('qna_answer as a')
        .innerJoin('qna_post as p', 'p.post_no', 'a.post_no')
        .where('a.question_no', 'in', keys)
        .where('p.is_hidden', 'is', false)
        .select(['a.question_no as key', 'a.is_adopted as isAdopted'])
        .orderBy('a.post_no'),
    dirty: (on) => [
      on('qna_answer', ['post_no', 'is_adopted']).key('question_no'),
      on('qna_post', ['is_hidden']).via('post_no', (db, answers) =>
        db.selectFrom('qna_answer').where('post_no', 'in', answers).select('question_no as key'),
      ),
    ],
  })
  .one('counters', community, {
    load: (db, keys) =>
      db
        .selectFrom('qna_counter')
        .where('post_no', 'in', keys)
        .select(['post_no as key', 'view_count as views', 'like_count as likes', 'reply_count as replies']),
    dirty: (on) => [on('qna_counter', ['view_count', 'like_count', 'reply_count']).key('post_no')],
    minIntervalMs: 1000,
  })
  .liveWhen(
    ['post', 'question', 'answer'],
    ({ post, question, answer }) => !post.isHidden && Boolean(question ?? answer),
  )
  .derive('kind', ['question'], getPostKind)
  .derive('productNo', ['post'], ({ post }) => post.productNo)
  .derive('questionNo', ['answer'], ({ answer }) => answer?.questionNo ?? null)
  .derive('createdAt', ['post'], ({ post }) => post.createdAt)
  .derive('content', ['post', 'question', 'answer'], ({ post: { author, body }, question, answer }) =>
    question
      ? { title: question.title, author, body }
      : { author, body, bySeller: answer?.bySeller ?? false },
  )
  .derive('isAdopted', ['answer', 'shownAnswers'], ({ answer, shownAnswers }) =>
    answer ? answer.isAdopted : shownAnswers.some(({ isAdopted }) => isAdopted),
  )
  .derive('views', ['counters'], ({ counters }) => counters?.views ?? 0)
  .derive('likes', ['counters'], ({ counters }) => counters?.likes ?? 0)
  .derive('replies', ['counters'], ({ counters }) => counters?.replies ?? 0)
  .derive('answers', ['shownAnswers'], ({ shownAnswers }) => shownAnswers.length)
  .output('qna_posts', {
    fields: ['kind', 'productNo', 'questionNo', 'createdAt', 'content', 'isAdopted'],
    cache: false,
    merge: { counts: 'qna_counts' },
    indexes: {
      byProduct: { productNo: 'asc', kind: 'asc', createdAt: 'desc' },
      byQuestion: { questionNo: 'asc', isAdopted: 'desc', createdAt: 'asc' },
    },
    queries: {
      questions: { index: 'byProduct', by: { productNo: 'integer' }, where: { kind: 'question' } },
      answers: { index: 'byQuestion', by: { questionNo: 'integer' } },
    },
  })
  .output('qna_counts', { fields: ['views', 'likes', 'answers', 'replies'] })

export type QnaPost = DocumentOf<typeof qna, 'qna_posts'>
export type QnaCounts = DocumentOf<typeof qna, 'qna_counts'>
