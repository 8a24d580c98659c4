import { fork } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'

/** In a child process: serves the parent's calls to `methods`. */
export function serveRpc(methods) {
  process.on('disconnect', () => process.exit())
  process.on('message', async ({ id, method, args }) => {
    try {
      process.send({ id, result: await methods[method](...args) })
    } catch (error) {
      process.send({ id, error })
    }
  })
  process.send('ready')
}

/** Forks a program of `processes/`, compiled as the package is, and returns an RPC client for it. */
export async function forkRpcProcess(program, variables) {
  const path = join('.thor/bench/test/bench/processes', `${program}.js`)
  const child = fork(path, { env: { ...process.env, ...variables }, serialization: 'advanced' })
  const pendingCalls = new Map()
  let lastCallId = 0
  await once(child, 'message')
  child.on('message', ({ id, result, error }) => {
    const { resolve, reject } = pendingCalls.get(id)
    pendingCalls.delete(id)
    error ? reject(error) : resolve(result)
  })
  child.on('exit', (code) => {
    for (const { reject } of pendingCalls.values())
      reject(new Error(`Process "${program}" exited with code ${code}.`))
  })
  return {
    pid: child.pid,
    call: (method, ...args) =>
      new Promise((resolve, reject) => {
        pendingCalls.set(++lastCallId, { resolve, reject })
        child.send({ id: lastCallId, method, args })
      }),
    async stop() {
      if (!child.connected) return
      child.disconnect()
      await once(child, 'exit')
    },
  }
}
