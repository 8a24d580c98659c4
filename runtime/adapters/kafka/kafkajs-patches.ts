// kafkajs is unmaintained, so its defects are patched at run time. The patches depend on its internals.
import { createRequire } from 'node:module'
import type { Batch, Cluster, Kafka } from 'kafkajs'
import { type DecodeBatch, limitBatchSize, limitHeaderCount, type ReadHeaders } from './batch-limits.ts'
import { registerCodecs } from './codecs.ts'

const KAFKAJS_VERSION = '2.2.4'

interface RequestQueue {
  readonly pending: readonly unknown[]
  scheduleCheckPendingRequests(): void
}

interface ConsumerGroup {
  readonly assigners: readonly { beforeJoin?(): Promise<void> }[]
  /** Replaced on every join, so it identifies the assignment. */
  readonly offsetManager: unknown
  joinAndSync(): Promise<void>
  fetch(nodeId: string): Promise<(Batch & { readonly rawMessages: readonly unknown[] })[]>
}

const require = createRequire(import.meta.url)
const assignmentChecks = new WeakMap<Batch, () => boolean>()
let isPatched = false

/**
 * Patches kafkajs for the whole process. Idempotent. Call it before the first fetch, which is when kafkajs
 * binds the batch decoder. Throws, with nothing patched, if the version differs or a patch target is missing.
 */
export function applyKafkaJsPatches(): void {
  if (isPatched) return
  const { version } = require('kafkajs/package.json')
  if (version !== KAFKAJS_VERSION)
    throw new Error(`Cannot patch kafkajs: version ${version} is installed; expected ${KAFKAJS_VERSION}.`)

  const requestQueue = loadPrototype<RequestQueue>('network/requestQueue/index.js', [
    'scheduleCheckPendingRequests',
  ])
  const consumerGroup = loadPrototype<ConsumerGroup>('consumer/consumerGroup.js', ['joinAndSync', 'fetch'])
  const decoder = loadPrototype<{ readVarIntArray: ReadHeaders }>('protocol/decoder.js', ['readVarIntArray'])
  const batchDecoder = loadFunctionModule<DecodeBatch>('protocol/recordBatch/v0/decoder.js')

  disableIdleTimer(requestQueue)
  addBeforeJoinHook(consumerGroup)
  trackBatchAssignments(consumerGroup)
  // kafkajs uses `readVarIntArray` only for record headers.
  decoder.readVarIntArray = limitHeaderCount(decoder.readVarIntArray)
  batchDecoder.exports = limitBatchSize(batchDecoder.exports)
  registerCodecs()
  isPatched = true
}

/** Returns true if `batch` was fetched under its consumer's current assignment. */
export const isFromCurrentAssignment = (batch: Batch): boolean => assignmentChecks.get(batch)?.() ?? false

/** The connection manager behind every kafkajs client. Its type is public, but its factory is not. */
export function createCluster(kafka: Kafka): Cluster {
  const key = Object.getOwnPropertySymbols(kafka).find(
    ({ description }) => description === 'private:Kafka:createCluster',
  )
  const factory = key && Reflect.get(kafka, key)
  assertFunction(factory, 'the cluster factory')
  return factory({ allowAutoTopicCreation: false })
}

/** With no pending request, kafkajs re-arms a 1 ms timer indefinitely on every connection. */
function disableIdleTimer(requestQueue: RequestQueue): void {
  const { scheduleCheckPendingRequests } = requestQueue
  requestQueue.scheduleCheckPendingRequests = function () {
    if (this.pending.length > 0) scheduleCheckPendingRequests.call(this)
  }
}

/** kafkajs has no hook that runs before partitions are revoked, and some rejoins emit no event. */
function addBeforeJoinHook(consumerGroup: ConsumerGroup): void {
  const { joinAndSync } = consumerGroup
  consumerGroup.joinAndSync = async function () {
    for (const assigner of this.assigners) await assigner.beforeJoin?.()
    await joinAndSync.call(this)
  }
}

/** A batch fetched before a rejoin can be handled after it, and would advance the new assignment's offset. */
function trackBatchAssignments(consumerGroup: ConsumerGroup): void {
  const { fetch } = consumerGroup
  consumerGroup.fetch = async function (nodeId) {
    const { offsetManager } = this
    const batches = await fetch.call(this, nodeId)
    for (const batch of batches) {
      assignmentChecks.set(batch, () => this.offsetManager === offsetManager)
      // Otherwise kafkajs resolves a batch of transaction markers itself, even a stale one, without `eachBatch`.
      if (batch.rawMessages.length > 0) batch.isEmpty = () => false
    }
    return batches
  }
}

function loadPrototype<T>(path: string, methodNames: readonly (keyof T & string)[]): T {
  const { prototype } = require(`kafkajs/src/${path}`)
  for (const name of methodNames) assertFunction(prototype?.[name], `method "${name}" of ${path}`)
  return prototype
}

/** Returns the `require.cache` entry of a module that exports one function, so that it can be replaced. */
function loadFunctionModule<T>(path: string): { exports: T } {
  const filename = require.resolve(`kafkajs/src/${path}`)
  assertFunction(require(filename), `the export of ${path}`)
  return require.cache[filename] as { exports: T }
}

function assertFunction(value: unknown, description: string): void {
  if (typeof value !== 'function')
    throw new Error(`Cannot patch kafkajs: ${description} has type ${typeof value}; expected a function.`)
}
