import type { Key } from '../core/key.ts'
import type { RebuildOutcome } from '../document/outcome.ts'
import type { SectionSet } from '../view/section.ts'

/** Priority classes, most urgent first. Wake-ups and retries run in `fanout`. */
export const LANES = ['highway', 'live', 'fanout', 'backfill'] as const
export type Lane = (typeof LANES)[number]

export const isUrgentLane = (lane: Lane): boolean => lane === 'highway' || lane === 'live'

export type SweepCause =
  | 'first-load'
  | 'definition'
  | 'recovery'
  | 'schema-change'
  | 'fan-out'
  | 'wake-up'
  | 'catch-up'
  | 'history'
  | 'backfill'
  | 'repair'
  | 'replay'
  | 'refresh'
  | 'audit'

/** Stored as `_thor.cause`. */
export type RebuildCause = 'signal' | 'highway' | 'retry' | SweepCause

/** A request to rebuild. All keys of one signal record, or of one job, share one message. */
export interface RebuildMessage {
  readonly sections: SectionSet
  readonly lane: Lane
  readonly cause: RebuildCause
  /** Free text from the caller, for display only. */
  readonly reason?: string
  /** Whether a change of a pinned key caused it. */
  readonly pinned?: boolean
  /** When the change was committed, or the request was made. */
  readonly atMs: number
  acknowledge(key: Key, outcome: RebuildOutcome): void
}

/** Coalesces any number of messages into the input of one rebuild. */
export class Mailbox {
  readonly messages: RebuildMessage[]
  /** The union of the messages' sections. */
  sections: SectionSet
  /** The first message of the most urgent lane. It determines the rebuild's lane and cause. */
  priorityMessage: RebuildMessage
  /** The earliest `atMs` of the messages. */
  sinceMs: number

  constructor(message: RebuildMessage) {
    this.messages = [message]
    this.sections = message.sections
    this.priorityMessage = message
    this.sinceMs = message.atMs
  }

  add(message: RebuildMessage): void {
    this.messages.push(message)
    this.sections |= message.sections
    this.sinceMs = Math.min(this.sinceMs, message.atMs)
    if (LANES.indexOf(message.lane) < LANES.indexOf(this.priorityMessage.lane)) this.priorityMessage = message
  }
}
