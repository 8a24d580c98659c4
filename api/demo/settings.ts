import { z } from 'zod'
import {
  createIntegerSchema,
  type EnvironmentVariables,
  parseVariables,
} from '../../runtime/process/settings.ts'

const shopVariables = z.object({
  THOR_DEMO_PRODUCTS: createIntegerSchema(1, 100_000_000).optional(),
  THOR_DEMO_CHANGES: createIntegerSchema(0, 100_000).default(20),
})

/** Parses the shop's product count and the change rate of its simulated sellers. */
export function parseShopSettings(variables: EnvironmentVariables, defaultProductCount = 10_000) {
  const { THOR_DEMO_PRODUCTS, THOR_DEMO_CHANGES } = parseVariables(shopVariables, variables)
  return { products: THOR_DEMO_PRODUCTS ?? defaultProductCount, changesPerSecond: THOR_DEMO_CHANGES }
}
