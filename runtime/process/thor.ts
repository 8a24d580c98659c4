import { setMaxListeners } from 'node:events'
import { parseCron } from '../../actors/view/cron.ts'
import type { View } from '../../actors/view/view.ts'
import { DEFAULT_OPTIONS, type Options } from '../base/options.ts'
import { hasWriterRole, ROLES, type Role } from '../base/roles.ts'
import { withTimeout } from '../base/timeout.ts'
import type { Ports } from './ports.ts'
import { registerProcessGauges } from './process-gauges.ts'
import { prepareStore, ROLE_FACTORIES, type RoleRunner } from './roles.ts'
import { Safeguards } from './safeguards/safeguards.ts'
import { createServices, type Services } from './services.ts'

const DRAIN_TIMEOUT_MS = 10_000
const LEAVE_TIMEOUT_MS = 2000

export type ProcessState = 'starting' | 'running' | 'stopping'

interface ProcessOptions extends Partial<Options> {
  readonly roles?: readonly Role[]
  /** Adopts a new definition or source, however many documents it removes. */
  readonly allowRemovals?: boolean
}

/** The lifecycle of one process of a cluster, with any combination of roles. */
export class Thor {
  readonly services: Services
  state: ProcessState = 'starting'
  readonly #roleRunners: readonly RoleRunner[]
  readonly #safeguards: Safeguards
  readonly #allowRemovals: boolean
  /** The roles stop first, so that the actors can finish their work before `#backgroundController` stops them. */
  readonly #rolesController = new AbortController()
  readonly #backgroundController = new AbortController()
  #rolesStopped: Promise<unknown> = Promise.resolve()
  #backgroundTasksStopped: Promise<unknown> = Promise.resolve()

  constructor(
    ports: Ports,
    views: readonly View[],
    { roles = ROLES, allowRemovals = false, ...options }: ProcessOptions = {},
  ) {
    // Only workers use it, but every role rejects it, so that a rollout stops at its first process.
    if (options.auditCron) parseCron('THOR_AUDIT_CRON', options.auditCron)
    setMaxListeners(0, this.#rolesController.signal, this.#backgroundController.signal)
    this.services = createServices(
      ports,
      views,
      { ...DEFAULT_OPTIONS, ...options },
      roles,
      this.#backgroundController.signal,
    )
    registerProcessGauges(this.services)
    this.#safeguards = new Safeguards(this.services)
    this.#allowRemovals = allowRemovals
    this.#roleRunners = roles.map((role) => ROLE_FACTORIES[role](this.services))
  }

  /** Rejects if something that a role needs is missing or misconfigured. Peers will call `address`. */
  async start(address: string): Promise<void> {
    const { roles, membership, loadStatus, sharedCache } = this.services
    await this.#safeguards.verify({ allowRemovals: this.#allowRemovals })
    if (hasWriterRole(roles)) await prepareStore(this.services)
    for (const runner of this.#roleRunners) await runner.prepare?.()
    await this.#safeguards.adoptSources()
    await membership.join(address)
    await this.#safeguards.claimResources()
    await loadStatus.refresh()

    this.#backgroundTasksStopped = Promise.all([
      this.#safeguards.run(this.#backgroundController.signal),
      membership.run(this.#backgroundController.signal),
      sharedCache.run({ isReader: roles.includes('api') }, this.#backgroundController.signal),
    ])
    this.#rolesStopped = Promise.all(
      this.#roleRunners.map((runner) => runner.run(this.#rolesController.signal)),
    )
    this.state = 'running'
  }

  /** Stops taking work, drains until a deadline, and commits. Another process repeats whatever is unfinished. */
  async stop(): Promise<void> {
    const { env } = this.services
    this.state = 'stopping'
    this.#rolesController.abort()
    await withTimeout(env, DRAIN_TIMEOUT_MS, 'Draining', () => this.#rolesStopped).catch(() => {})
    this.#backgroundController.abort()
    await withTimeout(env, LEAVE_TIMEOUT_MS, 'Leaving the cluster', () => this.#backgroundTasksStopped).catch(
      () => {},
    )
  }
}
