import { useEffect, useRef, useState } from 'preact/hooks'
import type { ClusterMetrics } from '../../../../runtime/inspection/metrics-inspector.ts'
import { usePolling } from '../use-polling.ts'
import { diffSnapshots, type MetricsInterval, type TimedSnapshot } from './metrics-interval.ts'

const RETENTION_MS = 300_000

export type Timeline = ReturnType<typeof useTimeline>

/** Polls the cluster's metrics. Returns the latest snapshot and the recent intervals between snapshots. */
export function useTimeline() {
  const { data, error } = usePolling<ClusterMetrics>('ops/console/metrics', 1000)
  const previousSnapshot = useRef<TimedSnapshot>(null)
  const [intervals, setIntervals] = useState<readonly MetricsInterval[]>([])
  useEffect(() => {
    if (!data) return
    const [before, after] = [previousSnapshot.current, { ...data, atMs: Date.now() }]
    previousSnapshot.current = after
    if (!before || after.atMs <= before.atMs) return
    setIntervals((existing) =>
      [...existing, diffSnapshots(before, after)].filter(
        (interval) => interval.fromMs > after.atMs - RETENTION_MS,
      ),
    )
  }, [data])
  return { snapshot: data, intervals, error }
}
