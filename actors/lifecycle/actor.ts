import type { Key } from '../core/key.ts'
import type { Stamps } from '../core/stamp.ts'
import type { RebuildOutcome } from '../document/outcome.ts'
import { INITIAL_SNAPSHOT } from './lifecycle-snapshot.ts'
import type { ActorAction, ActorEvent, ActorState } from './machine.ts'
import { isUrgentLane, type Lane, Mailbox, type RebuildMessage } from './mailbox.ts'

const RETAINED_REBUILD_COUNT = 5

export interface RebuildSummary {
  readonly cause: string
  readonly reason: string | undefined
  readonly sinceMs: number
  readonly startedAtMs: number
  readonly endedAtMs: number
  readonly messageCount: number
  readonly outcome: RebuildOutcome
}

/** State kept in the LRU after passivation. After eviction, the next rebuild reads `stamps` from the store. */
export interface RetainedActorState {
  /** From the actor's own last writes. */
  stamps: Stamps
  receivedCount: number
  coalescedCount: number
  /** Newest first. */
  rebuilds: readonly RebuildSummary[]
}

/** The lifecycle actions that only the actor system can execute. */
export type ActorEffects = Record<
  'enqueue' | 'dequeue' | 'markOwed' | 'scheduleRetry' | 'passivate',
  (actor: Actor) => void
>

/** One key's virtual actor. It maps messages and rebuild results to lifecycle events, and does no I/O. */
export class Actor {
  readonly key: Key
  readonly retainedState: RetainedActorState
  /** Messages for the next rebuild. */
  mailbox: Mailbox | undefined
  /** Messages that the running rebuild will acknowledge. */
  inFlightMailbox: Mailbox | undefined
  /** The lane in which the actor was last enqueued. */
  lane: Lane = 'backfill'
  readonly #effects: ActorEffects
  #snapshot = INITIAL_SNAPSHOT

  constructor(
    key: Key,
    effects: ActorEffects,
    retainedState: RetainedActorState = { stamps: [], receivedCount: 0, coalescedCount: 0, rebuilds: [] },
  ) {
    this.key = key
    this.#effects = effects
    this.retainedState = retainedState
  }

  get state(): ActorState {
    return this.#snapshot.state
  }

  tell(message: RebuildMessage): void {
    this.retainedState.receivedCount++
    if (this.mailbox) {
      this.retainedState.coalescedCount++
      this.mailbox.add(message)
      if (this.state === 'scheduled' && this.mailbox.priorityMessage.lane !== this.lane)
        this.#send('escalate')
    } else {
      this.mailbox = new Mailbox(message)
      this.#send('signal')
    }
    // A background batch may be slow. If both rebuilds write, the store rejects the stale one.
    if (message.lane === 'highway' && this.inFlightMailbox && !isUrgentLane(this.lane)) this.#send('preempt')
  }

  /** Returns the messages of this rebuild. Any later message belongs to the next one. */
  startRebuild(): Mailbox {
    this.#send('start')
    return this.inFlightMailbox as Mailbox
  }

  finishRebuild(outcome: RebuildOutcome, stamps: Stamps, startedAtMs: number, endedAtMs: number): void {
    const { retainedState, inFlightMailbox } = this
    this.#send(toEvent(outcome), outcome)
    const { messages, priorityMessage, sinceMs } = inFlightMailbox as Mailbox
    const { cause, reason } = priorityMessage
    const summary = { cause, reason, sinceMs, startedAtMs, endedAtMs, messageCount: messages.length, outcome }
    retainedState.rebuilds = [summary, ...retainedState.rebuilds.slice(0, RETAINED_REBUILD_COUNT - 1)]
    retainedState.stamps = stamps
  }

  reportConflict(): void {
    this.#send('conflict')
  }

  abortRebuild(): void {
    this.#send('abort')
  }

  #send(event: ActorEvent, outcome?: RebuildOutcome): void {
    const { next, actions } = this.#snapshot.getTransition(event)
    this.#snapshot = next
    for (const action of actions) this.#execute(action, outcome)
  }

  #execute(action: ActorAction, outcome: RebuildOutcome | undefined): void {
    const inFlight = this.inFlightMailbox as Mailbox
    switch (action) {
      case 'takeMailbox':
        this.inFlightMailbox = this.mailbox
        this.mailbox = undefined
        break
      case 'restoreMailbox':
        for (const message of this.mailbox?.messages ?? []) inFlight.add(message)
        this.mailbox = inFlight
        this.inFlightMailbox = undefined
        // The store may now hold any revision.
        this.retainedState.stamps = []
        break
      case 'acknowledge':
        this.inFlightMailbox = undefined
        for (const message of inFlight.messages) message.acknowledge(this.key, outcome as RebuildOutcome)
        break
      case 'enqueue':
        this.lane = (this.mailbox as Mailbox).priorityMessage.lane
        this.#effects.enqueue(this)
        break
      default:
        this.#effects[action](this)
    }
  }
}

function toEvent(outcome: RebuildOutcome): ActorEvent {
  if (outcome.status === 'failed') return outcome.dead ? 'deadLetter' : 'fail'
  return outcome.status === 'contended' ? 'fail' : 'succeed'
}
