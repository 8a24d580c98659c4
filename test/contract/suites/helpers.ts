import { randomBytes } from 'node:crypto'
import { onTestFinished } from 'vitest'

export const createUniqueName = () => `t${randomBytes(6).toString('hex')}`

/** Starts `task` with an abort signal, which is aborted by `stop` or at the end of the test. */
export function runInBackground(task) {
  const controller = new AbortController()
  const ended = task(controller.signal)
  const completion = ended.catch(() => {})
  const stop = () => {
    controller.abort()
    return completion
  }
  onTestFinished(stop)
  return { ended, stop }
}

/** Returns the id of the transaction. */
export async function commitPostgresTransaction(sql) {
  const [{ id }] = await sql('select pg_current_xact_id()::xid::text as id')
  return Number(id)
}
