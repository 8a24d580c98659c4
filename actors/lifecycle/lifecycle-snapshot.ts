import { initialTransition, type SnapshotFrom, transition } from 'xstate'
import { type ActorAction, type ActorEvent, type ActorState, lifecycleMachine } from './machine.ts'

type MachineSnapshot = SnapshotFrom<typeof lifecycleMachine>

interface Transition {
  readonly next: LifecycleSnapshot
  readonly actions: readonly ActorAction[]
}

/**
 * A state of the lifecycle machine, shared by all actors that are in it. XState computes each
 * transition once, because an interpreter per actor would cost more CPU than the rebuild.
 */
class LifecycleSnapshot {
  readonly #snapshot: MachineSnapshot
  readonly #transitions: Partial<Record<ActorEvent, Transition>> = {}

  constructor(snapshot: MachineSnapshot) {
    this.#snapshot = snapshot
  }

  get state(): ActorState {
    return this.#snapshot.value
  }

  /** Throws if `event` is illegal in this state. */
  getTransition(event: ActorEvent): Transition {
    this.#transitions[event] ??= this.#computeTransition(event)
    return this.#transitions[event]
  }

  #computeTransition(type: ActorEvent): Transition {
    if (!this.#snapshot.can({ type })) {
      throw new Error(`Actor event "${type}" is illegal in state "${this.state}".`)
    }
    const [next, actions] = transition(lifecycleMachine, this.#snapshot, { type })
    return { next: internSnapshot(next), actions: actions.map(({ type }) => type as ActorAction) }
  }
}

const snapshotsById = new Map<string, LifecycleSnapshot>()

function internSnapshot(snapshot: MachineSnapshot): LifecycleSnapshot {
  const id = JSON.stringify([snapshot.value, snapshot.context])
  return snapshotsById.getOrInsertComputed(id, () => new LifecycleSnapshot(snapshot))
}

export const INITIAL_SNAPSHOT = internSnapshot(initialTransition(lifecycleMachine)[0])
