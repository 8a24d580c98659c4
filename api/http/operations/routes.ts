import type { Services } from '../../../runtime/process/services.ts'
import type { App } from '../common/app.ts'
import { registerAuditRoutes } from './audits.ts'
import { registerDeadLetterRoutes } from './dead-letters.ts'
import { registerDeadMessageRoutes } from './dead-messages.ts'
import { registerHighwayRoutes } from './highway.ts'
import { registerInspectionRoutes } from './inspection.ts'
import { registerKeyListRoutes } from './key-lists.ts'
import { registerPinRoutes } from './pins.ts'
import { registerStreamRoutes } from './streams.ts'
import { registerSweepRoutes } from './sweeps.ts'

const ROUTE_GROUPS = [
  registerHighwayRoutes,
  registerPinRoutes,
  registerSweepRoutes,
  registerKeyListRoutes,
  registerAuditRoutes,
  registerInspectionRoutes,
  registerDeadLetterRoutes,
  registerDeadMessageRoutes,
  registerStreamRoutes,
]

/** The routes under `/ops/`. Each group declares the services that it uses. */
export function registerOperationRoutes(app: App, services: Services): void {
  for (const registerRoutes of ROUTE_GROUPS) registerRoutes(app, services)
}
