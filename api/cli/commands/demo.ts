import shop from '../../../actors/shop/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { waitForAbort } from '../../../runtime/base/async-condition.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { openEmbedded } from '../../../runtime/process/profiles/embedded.ts'
import { parseLocalSettings } from '../../../runtime/process/settings.ts'
import { Thor } from '../../../runtime/process/thor.ts'
import { simulateBuyers } from '../../demo/buyers.ts'
import { seedShop } from '../../demo/generator.ts'
import { createSellerRoutes } from '../../demo/routes.ts'
import { simulateSellers } from '../../demo/sellers.ts'
import { parseShopSettings } from '../../demo/settings.ts'
import { serve } from '../../http/serve.ts'
import { createShutdownSignal } from '../common/exit.ts'
import { createLogger } from '../common/logger.ts'

/** Small enough for a slow machine to be ready within 10 s. */
const DEFAULT_PRODUCT_COUNT = 2000

export async function runDemo(): Promise<void> {
  const settings = parseLocalSettings(process.env)
  const { products, changesPerSecond } = parseShopSettings(process.env, DEFAULT_PRODUCT_COUNT)
  const logger = createLogger(settings.logLevel ?? 'warn')
  const env = createSystemEnvironment(logger)
  const views = compileViews(shop)

  console.log(`Opening a shop of ${products.toLocaleString('en')} products...`)
  const embedded = await openEmbedded(env, views)
  const databases = { catalog: embedded.sql, community: embedded.sql }
  await seedShop(databases, { products })
  const thor = new Thor(embedded.ports, views)
  const server = await serve(thor, settings, { logger, registerDemoRoutes: createSellerRoutes(databases) })
  const signal = createShutdownSignal()
  try {
    while (thor.services.loadStatus.loading.length > 0 && !signal.aborted) await env.sleep(20)
    console.log(formatWelcome(server.url))
    if (changesPerSecond > 0) {
      const simulation = { ...env, signal, changesPerSecond }
      await Promise.all([
        simulateSellers(databases, simulation),
        simulateBuyers(databases, embedded.ports.broker, simulation),
      ])
    }
    await waitForAbort(signal)
  } finally {
    await server.stop()
    await embedded.close()
  }
}

const formatWelcome = (url: string) => `
Thor is ready at ${url}
Simulated sellers and buyers are changing the shop. Products 1 to 100 are left for you.

  Open the console, and change a price in its storefront:
    ${url}/#page=storefront
  Read a card:
    curl ${url}/v1/products/1
  Change its price in the source, and then read it again:
    curl -X PUT ${url}/demo/products/1/price -H 'content-type: application/json' -d '{"sale":25000}'
  See what its actor did:
    curl ${url}/ops/actors/product/1
  Browse the API:
    ${url}/docs

Ctrl-C stops it.`
