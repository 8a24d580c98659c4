import { z } from 'zod'
import { decodeJson } from '../../actors/core/json.ts'
import type { DirtySet } from '../../actors/routing/dirty-set.ts'
import { END_OF_TIME_MS } from '../../actors/view/clock.ts'
import type { SectionSet } from '../../actors/view/section.ts'
import { getSectionNames } from '../../actors/view/view.ts'
import { splitByWeight } from '../base/batching.ts'
import { getPartition } from '../base/partitioning.ts'
import type { ProducerMessage } from '../ports/broker.ts'

const SIGNAL_FORMAT = 1
/** Bounds how far one record can take a host past `maxActors`. */
const MAX_RECORD_CHARACTERS = 8000

/** One Kafka record: keys of one partition that share a view and its dirty sections. A stored format. */
const signalRecordSchema = z.object({
  format: z.literal(SIGNAL_FORMAT),
  view: z.string(),
  sections: z.array(z.string()),
  /** The commit time of the earliest change, in milliseconds since the Unix epoch. */
  at: z.number().min(0).max(END_OF_TIME_MS),
  keys: z.array(z.string()),
})
export type SignalRecord = z.infer<typeof signalRecordSchema>

export const getHostsGroup = (namespace: string) => `${namespace}.hosts`

export function encodeSignals(
  dirtySet: DirtySet,
  committedAtMs: number,
  partitionCount: number,
): ProducerMessage[] {
  const { view, keys: sectionsByKey } = dirtySet
  const messages: ProducerMessage[] = []
  const keysBySections = Map.groupBy(sectionsByKey.keys(), (key) => sectionsByKey.get(key) as SectionSet)
  for (const [sectionSet, dirtyKeys] of keysBySections) {
    const sections = getSectionNames(view, sectionSet)
    for (const [partition, partitionKeys] of Map.groupBy(dirtyKeys, (key) =>
      getPartition(key, partitionCount),
    )) {
      for (const keys of splitByWeight(partitionKeys, MAX_RECORD_CHARACTERS, (key) => key.length + 3)) {
        const record: SignalRecord = {
          format: SIGNAL_FORMAT,
          view: view.name,
          sections,
          at: committedAtMs,
          keys,
        }
        messages.push({ partition, value: Buffer.from(JSON.stringify(record)) })
      }
    }
  }
  return messages
}

export function decodeSignals(value: Buffer | null): SignalRecord {
  const parsed = signalRecordSchema.safeParse(value && decodeJson(value))
  if (parsed.success) return parsed.data
  throw new Error(`Invalid signal record: ${z.prettifyError(parsed.error)}`)
}
