import type { SeededRandom } from '../simulation/seeded-random.ts'
import { type Fault, NO_DURATION, OUTAGE_RANGE_MS } from './fault.ts'
import { findPrimary, runAdminCommand } from './mongo-members.ts'
import { retryUntilSuccess } from './retry-until-success.ts'

/** Often exceeds the Kafka session timeout and the BullMQ lock duration, so the paused process loses its work. */
const PAUSE_RANGE_MS = [4000, 16_000]
const LATENCY_RANGE_MS = [20, 300]

/** Faults of availability. None loses data, so none may raise an alarm. */
export function createOutageFaults(servers, processes, random: SeededRandom): Fault[] {
  const roles = [...new Set(processes.map(({ role }) => role))]
  return [
    ...roles.flatMap((role) => {
      const pickProcess = () => random.pick(processes.filter((process) => process.role === role))
      return [createKillFault(`\`${role}\``, pickProcess), createPauseFault(`\`${role}\``, pickProcess)]
    }),
    createKillFault('PostgreSQL', () => servers.postgres),
    createKillFault('Kafka', () => servers.kafka),
    createKillFault('Redis', () => servers.redis),
    createKillFault("MongoDB's primary", () => retryUntilSuccess(() => findPrimary(servers.mongoMembers))),
    createStepDownFault(servers.mongoMembers),
    createReplicationPauseFault(servers.mongoMembers, random),
    ...Object.entries(servers.proxies).flatMap(([server, proxies]) => [
      createProxyFault(`Cut connections to ${server}`, proxies, (proxy) => proxy.cut()),
      createProxyFault(`Hang connections to ${server}`, proxies, (proxy) => proxy.hang()),
      createProxyFault(`Delay connections to ${server}`, proxies, (proxy) =>
        proxy.delay(random.nextInteger(...LATENCY_RANGE_MS)),
      ),
    ]),
  ]
}

const createKillFault = (targetName, getTarget): Fault => ({
  name: `Kill ${targetName}`,
  durationRangeMs: OUTAGE_RANGE_MS,
  async inject() {
    const server = await getTarget()
    await server.kill()
    return server.start
  },
})

const createPauseFault = (targetName, getTarget): Fault => ({
  name: `Pause ${targetName}`,
  durationRangeMs: PAUSE_RANGE_MS,
  async inject() {
    const { pid } = getTarget()
    process.kill(pid, 'SIGSTOP')
    return () => process.kill(pid, 'SIGCONT')
  },
})

const createProxyFault = (name, proxies, disrupt): Fault => ({
  name,
  durationRangeMs: OUTAGE_RANGE_MS,
  async inject() {
    for (const proxy of proxies) disrupt(proxy)
    return () => proxies.map((proxy) => proxy.restore())
  },
})

const createStepDownFault = (members): Fault => ({
  name: "Step down MongoDB's primary",
  durationRangeMs: NO_DURATION,
  async inject() {
    // The command fails until a secondary has caught up.
    await retryUntilSuccess(async () => runAdminCommand(await findPrimary(members), { replSetStepDown: 15 }))
    return () => {}
  },
})

/** The secondary keeps answering reads, with data that gets ever older. */
const createReplicationPauseFault = (members, random: SeededRandom): Fault => ({
  name: 'Pause replication to a MongoDB secondary',
  durationRangeMs: PAUSE_RANGE_MS,
  async inject() {
    const primary = await retryUntilSuccess(() => findPrimary(members))
    const secondary = random.pick(members.filter((member) => member !== primary))
    await runAdminCommand(secondary, { fsync: 1, lock: true })
    return () => runAdminCommand(secondary, { fsyncUnlock: 1 })
  },
})
