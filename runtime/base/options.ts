export const DEFAULT_OPTIONS = {
  /** Prefix of every topic, consumer group, queue and object in a source database. */
  namespace: 'thor',
  /** Partition count of the signals topic, when Thor creates it. */
  partitions: 16,
  /** A host stops consuming signals while it has this many actors with unfinished signals. */
  maxActors: 20_000,
  maxRetries: 8,
  /** Delay before the first retry. It doubles for each further one. */
  retryDelayMs: 1000,
  /** Keys per second, for sweeps over a whole view that is already being served. */
  sweepRate: 10_000,
  /** How long a part may report neither progress nor an error before it counts as stalled. */
  stallMs: 120_000,
  /** Keys per second that the background audit scans in each view. Zero: off. */
  auditRate: 25,
  /** Schedule on which the workers audit every view. Empty: never. */
  auditCron: '',
  /** Percentage of keys that a scheduled audit compares. */
  auditSample: 100,
  auditRepair: false,
}
export type Options = typeof DEFAULT_OPTIONS
