import { expect, test } from 'vitest'
import { getMember, replaceMember } from './members.ts'
import { MutantInjector } from './mutant-injector.ts'
import { MUTANTS } from './mutants.ts'
import { Network } from './network.ts'
import { requirePortMethod } from './port-methods.ts'
import { Scheduler } from './scheduler.ts'
import { simulate } from './simulate.ts'
import { SimulatedProcess } from './simulated-process.ts'

class Counter {
  count = 1
  getCount() {
    return this.count
  }
}

const simulateMutant = (mutant) => simulate(1, { injector: new MutantInjector(mutant) })

test('replaceMember replaces a member and returns an undo function', () => {
  const counter = new Counter()
  const undo = replaceMember(counter, 'count', (count) => count + 1)
  expect(counter.getCount()).toBe(2)
  undo()
  expect(counter.getCount()).toBe(1)
})

test('replaceMember and getMember throw if the member is absent', () => {
  const counter = new Counter()
  const message = 'Member "total" not found in Counter.'
  expect(() => replaceMember(counter, 'total', () => 0)).toThrow(message)
  expect(() => getMember(counter, 'total')).toThrow(message)
  expect(counter).not.toHaveProperty('total')
})

test('a method name must exist on the port that it is listed for', () => {
  expect(requirePortMethod('assignment', 'commit')).toBe('commit')
  expect(() => requirePortMethod('broker', 'commit')).toThrow('Member "commit" not found')
})

test('a network client rejects an override that the port lacks', () => {
  const scheduler = new Scheduler(1)
  const process = new SimulatedProcess(scheduler, 'client')
  const createClient = (overrides) =>
    new Network(scheduler).createClient(process, 'server', () => new Counter(), overrides)
  expect(createClient({ getCount: () => 5 }).getCount()).toBe(5)
  expect(() => createClient({ getTotal: () => 5 })).toThrow('Member "getTotal" not found')
})

test.for([
  ['class', { mutateClasses: (injector) => injector.replaceMethod(Counter.prototype, 'absent', () => {}) }],
  ['server', { mutateServers: (injector, { cache }) => injector.replaceMethod(cache, 'absent', () => {}) }],
  ['port', { mutatePorts: (injector, { cache }) => injector.replaceMethod(cache, 'absent', () => {}) }],
])('a run throws if its mutant replaces an absent method of a %s', async ([, mutant]) => {
  await expect(simulateMutant(mutant)).rejects.toThrow('Member "absent" not found')
})

test.for([
  ['synchronously', (_original, view) => getMember(view, 'absent')],
  ['asynchronously', async (_original, view) => getMember(view, 'absent')],
])(
  'a run throws, and reports no violation, if its mutant reads an absent field %s',
  async ([, replacement]) => {
    const mutatePorts = (injector, { store }) => injector.replaceMethod(store, 'prepare', replacement)
    await expect(simulateMutant({ mutatePorts })).rejects.toThrow(
      'The mutant is broken: Member "absent" not found',
    )
  },
)

test('a mutant that never ran fails, and its replacements are undone', async () => {
  const { getCount } = Counter.prototype
  const injector = new MutantInjector({
    mutateClasses: (injector) => injector.replaceMethod(Counter.prototype, 'getCount', () => 0),
  })
  expect(() => injector.assertExecuted()).toThrow('The mutant never ran: it replaced no method.')
  await simulate(1, { injector })
  expect(() => injector.assertExecuted()).toThrow('The mutant never ran: no call to getCount.')
  expect(Counter.prototype.getCount).toBe(getCount)
})

test.for(Object.keys(MUTANTS))('every member that mutant %s uses exists and is called', async (name) => {
  const injector = new MutantInjector(MUTANTS[name])
  // Some methods run only after a rare fault.
  for (let seed = 1; seed <= (injector.uncalledMethods.length > 0 ? 500 : 20); seed++)
    await simulate(seed, { injector })
  injector.assertExecuted()
})
