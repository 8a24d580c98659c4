import { expect, test } from 'vitest'
import { MutantInjector } from '../simulation/mutant-injector.ts'
import { MUTANTS } from '../simulation/mutants.ts'
import { simulate } from '../simulation/simulate.ts'

/** Any change to the engine changes the run that a seed produces, so each test searches for its seed. */
const MAX_SEEDS = 6000

async function findFirstDetection(injector) {
  for (let seed = 1; seed <= MAX_SEEDS; seed++) {
    const { violation } = await simulate(seed, { injector })
    if (injector.mutant.expectedRules.includes(violation?.rule)) return { seed, ...violation }
  }
}

test.for(Object.keys(MUTANTS))('the simulation detects mutant %s', async (name, { annotate }) => {
  const injector = new MutantInjector(MUTANTS[name])
  const detection = await findFirstDetection(injector)
  injector.assertExecuted()
  expect(detection).toBeDefined()
  await annotate(`Seed ${detection.seed}: ${detection.rule}: ${detection.message}`)
  expect((await simulate(detection.seed)).violation, 'the same seed without the mutant').toBeUndefined()
})
