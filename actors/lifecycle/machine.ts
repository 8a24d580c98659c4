import { assign, type StateValueFrom, setup } from 'xstate'

/** After this many consecutive conflicts, the actor leaves the rebuild to the process that keeps winning. */
const MAX_CONFLICTS = 3

export type ActorEvent =
  /** A message reached an empty mailbox. Later ones merge into it without an event. */
  | 'signal'
  /** A message of a more urgent lane reached a scheduled actor. */
  | 'escalate'
  /** A Highway message reached an actor whose rebuild belongs to a background lane. */
  | 'preempt'
  | 'start'
  | 'succeed'
  /** The document is now marked as owed, and must be retried. */
  | 'fail'
  /** The last permitted retry failed. */
  | 'deadLetter'
  /** The compare-and-set found another revision. */
  | 'conflict'
  /** A server is down, or the outcome of the write is unknown. */
  | 'abort'

const ACTIONS = [
  'enqueue',
  'dequeue',
  'takeMailbox',
  'restoreMailbox',
  'acknowledge',
  'markOwed',
  'scheduleRetry',
  'passivate',
] as const

/** The machine only names its actions. `Actor` executes them. */
export type ActorAction = (typeof ACTIONS)[number]

const requeue = { target: 'scheduled', actions: ['restoreMailbox', 'enqueue'] } as const

/** The events that end a rebuild without a result. */
const interruptions = {
  preempt: requeue,
  abort: requeue,
  conflict: [
    { guard: 'isContended', actions: 'markOwed' },
    { target: 'scheduled', actions: ['countConflict', 'restoreMailbox', 'enqueue'] },
  ],
} as const

export const lifecycleMachine = setup({
  types: { context: {} as { conflictCount: number }, events: {} as { type: ActorEvent } },
  guards: { isContended: ({ context }) => context.conflictCount + 1 >= MAX_CONFLICTS },
  actions: {
    ...(Object.fromEntries(ACTIONS.map((action) => [action, () => {}])) as Record<ActorAction, () => void>),
    countConflict: assign({ conflictCount: ({ context }) => context.conflictCount + 1 }),
    resetConflicts: assign({ conflictCount: 0 }),
  },
}).createMachine({
  id: 'actor',
  context: { conflictCount: 0 },
  initial: 'idle',
  states: {
    idle: { on: { signal: { target: 'scheduled', actions: 'enqueue' } } },
    scheduled: {
      on: {
        escalate: { actions: ['dequeue', 'enqueue'] },
        start: { target: 'rebuilding', actions: 'takeMailbox' },
      },
    },
    rebuilding: {
      on: {
        signal: 'rebuildingWithMore',
        succeed: { target: 'idle', actions: ['resetConflicts', 'acknowledge', 'passivate'] },
        fail: { target: 'failed', actions: ['resetConflicts', 'acknowledge', 'scheduleRetry', 'passivate'] },
        deadLetter: { target: 'failed', actions: ['resetConflicts', 'acknowledge', 'passivate'] },
        ...interruptions,
      },
    },
    // The running rebuild may have read the source before the new signal's change, so another always follows.
    rebuildingWithMore: {
      on: {
        succeed: { target: 'scheduled', actions: ['resetConflicts', 'acknowledge', 'enqueue'] },
        fail: { target: 'scheduled', actions: ['resetConflicts', 'acknowledge', 'scheduleRetry', 'enqueue'] },
        deadLetter: { target: 'scheduled', actions: ['resetConflicts', 'acknowledge', 'enqueue'] },
        ...interruptions,
      },
    },
    // Like `idle`, but the store holds an owed document. Inspection reports this state from the store.
    failed: { on: { signal: { target: 'scheduled', actions: 'enqueue' } } },
  },
})

export type ActorState = StateValueFrom<typeof lifecycleMachine>
