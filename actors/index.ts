export { type ColumnType, type Generated, sql } from 'kysely'
export { type DebeziumOptions, debezium } from './cdc/debezium.ts'
export { decodeJson } from './core/json.ts'
export type { Key, KeyType } from './core/key.ts'
export type { Stamp } from './core/stamp.ts'
export {
  jsonArrayFrom,
  jsonBuildObject,
  jsonObjectFrom,
  type PostgresSource,
  postgres,
} from './dialects/postgres.ts'
export { type DocumentOf, type ViewBuilder, type ViewOptions, view } from './view/builder.ts'
export type { ChangeMessage, ChangeTopics, RowChange } from './view/change-topics.ts'
export type { Clock } from './view/clock.ts'
export { type Config, defineConfig } from './view/config.ts'
export { type InboxSource, inbox } from './view/inbox.ts'
export type { Batch } from './view/query.ts'
export type { On, Route, TopicRoute } from './view/route.ts'
export { type ServiceSource, service } from './view/source.ts'
export type { HistoryOptions, LiveDocument, StoredDocument } from './view/storage.ts'
export { type Envelope, type Topic, topic } from './view/topic.ts'
