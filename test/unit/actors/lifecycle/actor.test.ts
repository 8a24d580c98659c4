import { describe, expect, test, vi } from 'vitest'
import { Actor } from '../../../../actors/lifecycle/actor.ts'
import { INITIAL_SNAPSHOT } from '../../../../actors/lifecycle/lifecycle-snapshot.ts'
import { Mailbox } from '../../../../actors/lifecycle/mailbox.ts'
import { createStamp } from '../../../support/fixtures/compiled-item-view.ts'

const REBUILT = { status: 'rebuilt', live: true, changed: [] }
const FAILED = { status: 'failed', failure: { cause: 'load:price' }, dead: false }
const DEAD = { ...FAILED, dead: true }
const CONTENDED = { status: 'contended' }

const createMessage = (overrides = {}) => ({
  sections: 1n,
  lane: 'live',
  cause: 'signal',
  atMs: 10,
  acknowledge: vi.fn(),
  ...overrides,
})

/** `takeEffects` returns the effects since its last call, each with the actor's lane at that time. */
function createActor() {
  const log = []
  const names = ['enqueue', 'dequeue', 'markOwed', 'scheduleRetry', 'passivate']
  const actor = new Actor(
    '1',
    Object.fromEntries(names.map((name) => [name, ({ lane }) => log.push(`${name} ${lane}`)])),
  )
  return { actor, takeEffects: () => log.splice(0) }
}

function createRebuildingActor(firstMessage = createMessage()) {
  const { actor, takeEffects } = createActor()
  actor.tell(firstMessage)
  actor.startRebuild()
  takeEffects()
  return { actor, takeEffects }
}

describe('the lifecycle machine', () => {
  const PATHS = {
    idle: [],
    scheduled: ['signal'],
    rebuilding: ['signal', 'start'],
    rebuildingWithMore: ['signal', 'start', 'signal'],
    failed: ['signal', 'start', 'fail'],
  }
  const getSnapshot = (state) =>
    PATHS[state].reduce((snapshot, event) => snapshot.getTransition(event).next, INITIAL_SNAPSHOT)

  test.each(['idle', 'scheduled', 'failed'])('rejects the end of a rebuild in state %s', (state) => {
    for (const event of ['succeed', 'fail', 'deadLetter', 'conflict', 'abort', 'preempt']) {
      expect(() => getSnapshot(state).getTransition(event)).toThrow(
        `Actor event "${event}" is illegal in state "${state}".`,
      )
    }
  })

  test.each(['idle', 'rebuilding', 'rebuildingWithMore', 'failed'])(
    'rejects a start in state %s',
    (state) => {
      expect(() => getSnapshot(state).getTransition('start')).toThrow(`illegal in state "${state}"`)
    },
  )

  test('shares one snapshot among all actors in the same state', () => {
    expect(getSnapshot('rebuilding').getTransition('succeed').next).toBe(INITIAL_SNAPSHOT)
  })
})

describe('Mailbox', () => {
  test('merges sections, and keeps the time of the earliest message', () => {
    const mailbox = new Mailbox(createMessage())
    mailbox.add(createMessage({ sections: 4n, atMs: 3 }))
    expect(mailbox).toMatchObject({ sections: 5n, sinceMs: 3 })
  })

  test('prioritizes the first message of the most urgent lane', () => {
    const messages = ['backfill', 'highway', 'highway', 'live'].map((lane) => createMessage({ lane }))
    const mailbox = new Mailbox(messages[0])
    for (const message of messages.slice(1)) mailbox.add(message)
    expect(mailbox.priorityMessage).toBe(messages[1])
  })
})

describe('Actor', () => {
  test('coalesces the messages before a rebuild, and acknowledges them only when it ends', () => {
    const { actor, takeEffects } = createActor()
    const messages = [createMessage(), createMessage({ sections: 2n })]
    for (const message of messages) actor.tell(message)
    expect(actor.startRebuild().sections).toBe(3n)
    expect(messages[0].acknowledge).not.toHaveBeenCalled()
    actor.finishRebuild(REBUILT, [], 0, 1)
    for (const { acknowledge } of messages) expect(acknowledge).toHaveBeenCalledExactlyOnceWith('1', REBUILT)
    expect(actor).toMatchObject({ state: 'idle', retainedState: { receivedCount: 2, coalescedCount: 1 } })
    expect(takeEffects()).toEqual(['enqueue live', 'passivate live'])
  })

  test.each([
    [REBUILT, ['enqueue live']],
    [FAILED, ['scheduleRetry live', 'enqueue live']],
    [DEAD, ['enqueue live']],
  ])(
    'leaves a message for the next rebuild if it arrives during one that ends with %j',
    (outcome, effects) => {
      const { actor, takeEffects } = createRebuildingActor()
      const lateMessage = createMessage({ sections: 2n })
      actor.tell(lateMessage)
      expect(actor.state).toBe('rebuildingWithMore')
      actor.finishRebuild(outcome, [], 0, 1)
      expect(lateMessage.acknowledge).not.toHaveBeenCalled()
      expect([actor.state, takeEffects()]).toEqual(['scheduled', effects])
      expect(actor.startRebuild()).toMatchObject({ sections: 2n, messages: [lateMessage] })
    },
  )

  test('needs one more rebuild for any number of messages during a rebuild', () => {
    const { actor } = createRebuildingActor()
    for (let count = 0; count < 100; count++) actor.tell(createMessage())
    actor.finishRebuild(REBUILT, [], 0, 1)
    actor.startRebuild()
    actor.finishRebuild(REBUILT, [], 1, 2)
    expect(actor.state).toBe('idle')
    expect(actor.retainedState.rebuilds.map(({ messageCount }) => messageCount)).toEqual([100, 1])
  })

  test.each(['abortRebuild', 'reportConflict'])(
    '%s acknowledges nothing, and discards the stamps',
    (method) => {
      const message = createMessage()
      const { actor, takeEffects } = createRebuildingActor(message)
      actor.retainedState.stamps = [createStamp('a')]
      actor[method]()
      expect(message.acknowledge).not.toHaveBeenCalled()
      expect(actor).toMatchObject({
        state: 'scheduled',
        retainedState: { stamps: [] },
        mailbox: { messages: [message] },
      })
      expect(takeEffects()).toEqual(['enqueue live'])
    },
  )

  test('gives an aborted rebuild the lane and the sections of a Highway message that arrived during it', () => {
    const { actor } = createRebuildingActor()
    actor.tell(createMessage({ sections: 2n, lane: 'highway' }))
    expect(actor.state).toBe('rebuildingWithMore')
    actor.abortRebuild()
    expect(actor.startRebuild()).toMatchObject({ sections: 3n, priorityMessage: { lane: 'highway' } })
  })

  test('preempts a background rebuild for a Highway message', () => {
    const { actor, takeEffects } = createRebuildingActor(createMessage({ lane: 'backfill' }))
    actor.tell(createMessage({ lane: 'live' }))
    expect(takeEffects()).toEqual([])
    actor.tell(createMessage({ lane: 'highway' }))
    expect([actor.state, takeEffects()]).toEqual(['scheduled', ['enqueue highway']])
    expect(actor.startRebuild().messages).toHaveLength(3)
  })

  test('moves to a more urgent lane while scheduled, and never to a less urgent one', () => {
    const { actor, takeEffects } = createActor()
    for (const lane of ['fanout', 'live', 'backfill']) actor.tell(createMessage({ lane }))
    expect(takeEffects()).toEqual(['enqueue fanout', 'dequeue fanout', 'enqueue live'])
  })

  test('marks its documents as owed after three consecutive conflicts, and again if that is aborted', () => {
    const { actor, takeEffects } = createRebuildingActor()
    for (let count = 0; count < 2; count++) {
      actor.reportConflict()
      actor.startRebuild()
    }
    actor.reportConflict()
    expect(takeEffects()).toEqual(['enqueue live', 'enqueue live', 'markOwed live'])
    actor.abortRebuild()
    actor.startRebuild()
    actor.reportConflict()
    actor.tell(createMessage())
    actor.finishRebuild(CONTENDED, [], 0, 1)
    expect(takeEffects()).toEqual(['enqueue live', 'markOwed live', 'scheduleRetry live', 'enqueue live'])
    actor.startRebuild()
    actor.reportConflict()
    expect(takeEffects()).toEqual(['enqueue live'])
  })

  test.each([
    [FAILED, ['scheduleRetry live', 'passivate live']],
    [DEAD, ['passivate live']],
  ])(
    'acknowledges %j, which the store has recorded, and rebuilds again on a later message',
    (outcome, effects) => {
      const message = createMessage()
      const { actor, takeEffects } = createRebuildingActor(message)
      actor.finishRebuild(outcome, [], 0, 1)
      expect(message.acknowledge).toHaveBeenCalledWith('1', outcome)
      expect([actor.state, takeEffects()]).toEqual(['failed', effects])
      actor.tell(createMessage())
      expect(actor.state).toBe('scheduled')
    },
  )

  test('retains only its last five rebuilds, newest first', () => {
    const { actor } = createActor()
    for (let atMs = 0; atMs < 7; atMs++) {
      actor.tell(createMessage())
      actor.startRebuild()
      actor.finishRebuild(REBUILT, [], atMs, atMs)
    }
    expect(actor.retainedState.rebuilds.map(({ startedAtMs }) => startedAtMs)).toEqual([6, 5, 4, 3, 2])
  })
})
