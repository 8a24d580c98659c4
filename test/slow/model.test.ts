import { beforeAll, expect, test } from 'vitest'
import { installSpin, verifyVariant } from '../model/spin.ts'
import { VARIANTS } from '../model/variants.ts'

let programs
beforeAll(async () => {
  programs = await installSpin()
})

test.for(Object.keys(VARIANTS))(
  'Spin gives the expected result for variant %s',
  async (name, { annotate }) => {
    const { result, stateCount, details } = await verifyVariant(programs, VARIANTS[name])
    await annotate(result === 'safe' ? `${stateCount} states` : details)
    expect(result, details).toBe(VARIANTS[name].expectedResult)
  },
)
