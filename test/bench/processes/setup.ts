import { pino } from 'pino'
import shop from '../../../actors/shop/index.ts'
import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { createSystemEnvironment } from '../../../runtime/adapters/node/environment.ts'
import { openCluster } from '../../../runtime/process/profiles/cluster.ts'
import { parseClusterSettings } from '../../../runtime/process/settings.ts'

// Every benchmark process takes the same views, settings and clients from this module.
export const views = compileViews(shop)
// History is recorded from the store's change stream, so it would add the same cost to every implementation.
if (!process.env.BENCH_HISTORY)
  for (const output of views.flatMap(({ outputs }) => outputs)) output.history = undefined
// Moves scheduled refreshes to 29 February, so that none runs during a measurement.
for (const section of views.flatMap(({ sections }) => sections)) section.refresh &&= '0 0 29 2 *'
export const view = views.find(({ name }) => name === 'product')
export const databaseSources = getDatabaseSources([view])
export const settings = parseClusterSettings(process.env)
export const logger = pino({ level: 'warn' })
export const { ports } = await openCluster(createSystemEnvironment(logger), views, settings, ['host'])
