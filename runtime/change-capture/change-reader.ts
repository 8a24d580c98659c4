import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import type { ExternalTopicConsumer } from '../messaging/external-topic-consumer.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Broker } from '../ports/broker.ts'
import type { ChangeBatch, ChangeLogStatus } from '../ports/change-source.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'

export interface CaptureDependencies {
  readonly env: Environment
  readonly health: HealthRegistry
  readonly supervisor: TaskSupervisor
  readonly checkpoints: CheckpointStore
  readonly sweeps: SweepRepository
  readonly options: Pick<Options, 'sweepRate'>
  readonly broker: Pick<Broker, 'hasTopic' | 'isCompacted'>
  readonly topicConsumer: ExternalTopicConsumer
}

export type BatchHandler = (batch: ChangeBatch) => Promise<void>

/** Reads one kind of `ChangeSource` on behalf of a `ChangeCapture`. */
export interface ChangeReader {
  prepare(): Promise<void>
  /** One attempt to read. When it resolves or rejects before `signal` aborts, it is called again. */
  read(handle: BatchHandler, signal: AbortSignal): Promise<void>
  getLogStatus?(): Promise<ChangeLogStatus | undefined>
  createCatchUpCheck(): Promise<() => Promise<boolean>>
}
