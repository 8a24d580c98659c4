// Unmodified Thor, with a meter on its source and store ports.
import { serve } from '../../../api/http/serve.ts'
import { Thor } from '../../../runtime/process/thor.ts'
import { replaceMember } from '../../simulation/members.ts'
import { serveRpc } from '../rpc.ts'
import { Meter } from './meter.ts'
import { databaseSources, logger, ports, settings, view, views } from './setup.ts'

const meter = new Meter()

/** Calls `listener(args, result)` after each successful call. Throws if `target` has no such method. */
function observeCalls(target, methodName, listener) {
  replaceMember(target, methodName, (original) => async (...args) => {
    const result = await original.apply(target, args)
    listener(args, result)
    return result
  })
}

for (const source of databaseSources) {
  observeCalls(ports.getDatabase(source), 'readSections', ([, requests]) => meter.recordReads(requests))
}
for (const output of view.outputs) {
  observeCalls(ports.store.getCollection(view, output), 'writeDocuments', ([writes], rejections) =>
    meter.recordWrites(rejections.size === 0 ? writes : writes.filter(({ key }) => !rejections.has(key))),
  )
}

let server

serveRpc({
  ...meter.getRpcMethods(),
  async start(roles) {
    server = await serve(new Thor(ports, views, { ...settings.options, roles }), settings, { logger })
    return server.url
  },
  stop: () => server.stop(),
})
