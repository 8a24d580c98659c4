import { createHttpPeers } from '../../runtime/adapters/http/peers.ts'
import { getMember } from './members.ts'
import { Scheduler } from './scheduler.ts'
import { createServers } from './servers.ts'
import { product } from './view.ts'

/** The broker exposes an `Assignment` only to a running consumer. */
async function captureAssignment(broker, scheduler: Scheduler) {
  let captured
  const open = (assignment) => {
    captured = assignment
    scheduler.stop()
    return { async deliver() {}, async release() {} }
  }
  await broker.ensureTopic('sample', 1)
  void broker.consume('sample', 'sample', open, new AbortController().signal)
  await scheduler.run()
  return captured
}

const scheduler = new Scheduler(0)
const { store, broker, jobs, cache, catalog, claims } = createServers(scheduler)

/** One instance of each port, used only to look up method names. */
const PORTS = {
  store,
  documents: store.getCollection(product, product.outputs[0]),
  records: store.records.sweeps,
  broker,
  assignment: await captureAssignment(broker, scheduler),
  jobs,
  queue: jobs.getQueue('sample'),
  cache,
  claim: claims.store,
  source: catalog,
  peers: createHttpPeers(undefined),
}

/** Returns `name`. Throws if `port` has no such method. Every method name that is compared goes through this. */
export function requirePortMethod(port: keyof typeof PORTS, name: string): string {
  getMember(PORTS[port], name)
  return name
}
