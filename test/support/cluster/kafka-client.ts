import { Kafka, logLevel } from 'kafkajs'
import { applyKafkaJsPatches } from '../../../runtime/adapters/kafka/kafkajs-patches.ts'

/** `brokers` is comma-separated. Without the patches, an idle connection runs a timer with a negative delay. */
export function createKafkaClient(brokers) {
  applyKafkaJsPatches()
  return new Kafka({ brokers: brokers.split(','), logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })
}
