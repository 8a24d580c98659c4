import type { Cluster, Kafka } from 'kafkajs'
import { createCluster } from './kafkajs-patches.ts'

/** Tools that report lag read this offset as "nothing committed". */
const NO_OFFSET = '-1'
const NO_GENERATION = -1

/** Commits metadata for a group that has no members, which kafkajs has no public method for. */
export class OffsetMetadataWriter {
  readonly #cluster: Cluster

  constructor(kafka: Kafka) {
    this.#cluster = createCluster(kafka)
  }

  connect(): Promise<void> {
    return this.#cluster.connect()
  }

  disconnect(): Promise<void> {
    return this.#cluster.disconnect()
  }

  /** Attaches `metadata` to partition 0. Kafka deletes it together with `topic`. */
  async write(topic: string, groupId: string, metadata: string): Promise<void> {
    await this.#cluster.addTargetTopic(topic)
    const coordinator = await this.#cluster.findGroupCoordinator({ groupId })
    const partitions = [{ partition: 0, offset: NO_OFFSET, metadata }]
    await coordinator.offsetCommit({
      groupId,
      groupGenerationId: NO_GENERATION,
      memberId: '',
      topics: [{ topic, partitions }],
    })
  }
}
