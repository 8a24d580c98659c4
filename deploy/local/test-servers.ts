// Keeps one set of test servers running between test runs: npm run test:servers [-- FILE]
import { mkdir, rm, writeFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { startTemporaryServers } from './temporary-servers.ts'

const urlsFile = resolve(process.argv[2] ?? '.thor/test-servers.json')
const interrupted = new Promise((resolveSignal) => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, resolveSignal)
})

const servers = await startTemporaryServers().catch((error) => {
  console.error(error.message)
  process.exit(1)
})
await mkdir(dirname(urlsFile), { recursive: true })
await writeFile(urlsFile, `${JSON.stringify(servers.urls, null, 2)}\n`)
console.log(`The servers run until Ctrl-C. To test against them:\n\n  export THOR_TEST_SERVERS=${urlsFile}\n`)

await interrupted
await rm(urlsFile, { force: true })
await servers.discard()
