export const NAMESPACE_EXISTS = 48
export const DUPLICATE_KEY = 11000

/** InvalidResumeToken, ChangeStreamFatalError and ChangeStreamHistoryLost. */
export const NON_RESUMABLE_CODES = [260, 280, 286]

/** `mongos` reports an unreachable shard, a primary election or a shard timeout as a per-document error. */
export const SHARD_FAILURE_CODES = [
  6, 7, 50, 64, 70, 82, 83, 89, 91, 133, 189, 202, 262, 9001, 10107, 11600, 11602, 13388, 13435, 13436,
]
