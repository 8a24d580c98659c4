import type { KeySelectorRecord, SweepPassRecord, SweepRecord } from '../ports/records.ts'
import type { KeySelector, Sweep, SweepPass, SweepRequest } from './sweep.ts'

// Converts between sweeps and their stored form, so that renaming a field in memory changes no record.

export function toKeySelectorRecord(selector: KeySelector): KeySelectorRecord {
  switch (selector.kind) {
    case 'all': {
      const { kind, from, to, sampleRatio, scanStoreFirst } = selector
      return { kind, from, to, share: sampleRatio, storeFirst: scanStoreFirst }
    }
    case 'list':
      return { kind: 'list', list: selector.listId, chunks: selector.chunkCount, total: selector.keyCount }
    case 'fan-out':
      return { kind: 'fan-out', watch: selector.routeId, value: selector.value }
    case 'due':
      return { kind: 'due' }
    case 'owed':
      return { kind: 'owed', owed: selector.owed, source: selector.source, cause: selector.cause }
  }
}

function toKeySelector(record: KeySelectorRecord): KeySelector {
  switch (record.kind) {
    case 'all': {
      const { kind, from, to, share, storeFirst } = record
      return { kind, from, to, sampleRatio: share, scanStoreFirst: storeFirst }
    }
    case 'list':
      return { kind: 'list', listId: record.list, chunkCount: record.chunks, keyCount: record.total }
    case 'fan-out':
      return { kind: 'fan-out', routeId: record.watch, value: record.value }
    case 'due':
      return { kind: 'due' }
    case 'owed':
      return { kind: 'owed', owed: record.owed, source: record.source, cause: record.cause }
  }
}

export function toRequestRecord(request: SweepRequest): Partial<SweepRecord> {
  const { view, cause, selector, sections, lane, rate, cron, audit } = request
  return { view, cause, keys: toKeySelectorRecord(selector), sections, lane, rate, cron, audit }
}

export function toPassRecord(pass: SweepPass): SweepPassRecord {
  return {
    asked: pass.requestId,
    cursor: { part: pass.cursor.segmentIndex, after: pass.cursor.after },
    done: pass.processedCount,
    total: pass.estimatedTotal,
    startedAtMs: pass.startedAtMs,
    report: pass.auditReport,
  }
}

export function toSweep(record: SweepRecord): Sweep {
  const { id, view, cause, sections, lane, rate, cron, audit, state, pass, ended } = record
  return {
    ...{ id, view, cause, sections, lane, rate, cron, audit, state },
    selector: toKeySelector(record.keys),
    jobId: record.job,
    isPaused: record.paused,
    requestId: record.asked,
    requestedAtMs: record.askedAtMs,
    pass: pass && {
      requestId: pass.asked,
      cursor: { segmentIndex: pass.cursor.part, after: pass.cursor.after },
      processedCount: pass.done,
      estimatedTotal: pass.total,
      startedAtMs: pass.startedAtMs,
      auditReport: pass.report,
    },
    result: ended && { processedCount: ended.done, startedAtMs: ended.startedAtMs, endedAtMs: ended.atMs },
  }
}
