import { expect } from 'vitest'
import { waitUntil } from '../wait-until.ts'

/**
 * Replaces `target[methodName]` with `interceptor(callOriginal, ...args)`, and returns a function that
 * restores it. `callOriginal()` forwards `args`; `callOriginal.withArguments(...)` replaces them.
 *
 * Tests are untyped, so inject every fault through this function: it throws if the method has been renamed,
 * whereas a plain assignment would inject nothing and let the test pass.
 */
export function intercept(target, methodName, interceptor) {
  const original = target?.[methodName]
  if (typeof original !== 'function') {
    throw new TypeError(
      `intercept(): member "${methodName}" of ${target?.constructor?.name} is ${typeof original}; expected a function.`,
    )
  }
  const withArguments = original.bind(target)
  target[methodName] = (...args) =>
    interceptor(
      Object.assign(() => withArguments(...args), { withArguments }),
      ...args,
    )
  return () => {
    target[methodName] = original
  }
}

/** Returns a `wrap` option that routes each bulk write through `interceptor(writes, write)`. */
export const interceptWrites =
  (interceptor) =>
  (ports, views = []) => {
    const interceptedCollections = new WeakSet()
    intercept(ports.store, 'getCollection', (getCollection) => {
      const collection = getCollection()
      if (!interceptedCollections.has(collection)) {
        intercept(collection, 'writeDocuments', (write, writes) => interceptor(writes, write))
        interceptedCollections.add(collection)
      }
      return collection
    })
    // Intercept now, so that a missing method fails the start. A rebuild would catch the error and retry.
    for (const view of views) for (const output of view.outputs) ports.store.getCollection(view, output)
    return ports
  }

/** Blocks callers of `pass` while it is closed. It starts open. */
export class Barrier {
  #blockedCount = 0
  #opened

  close() {
    this.#blockedCount = 0
    this.#opened = Promise.withResolvers()
  }

  open() {
    this.#opened?.resolve()
    this.#opened = undefined
  }

  async pass() {
    if (!this.#opened) return
    this.#blockedCount++
    await this.#opened.promise
  }

  /** Waits until a caller is blocked. */
  waitUntilBlocked(timeoutMs?) {
    return waitUntil(() => expect(this.#blockedCount).toBeGreaterThan(0), timeoutMs)
  }
}

/** Blocks a process's rebuilds between their source read and their write. Start the process with `wrap`. */
export function createWriteBlocker() {
  let shouldBlock = (_write) => false
  const resumeCallbacks = []
  return {
    wrap: interceptWrites(async (writes, write) => {
      if (writes.some(shouldBlock)) await new Promise((resume) => resumeCallbacks.push(resume))
      return write()
    }),
    /** Blocks each batch that contains a write matching `predicate`. */
    block(predicate = (_write) => true) {
      shouldBlock = predicate
    },
    /** Waits until a batch is blocked. */
    waitUntilBlocked: () => waitUntil(() => expect(resumeCallbacks).not.toEqual([])),
    release() {
      shouldBlock = () => false
      for (const resume of resumeCallbacks.splice(0)) resume()
    },
  }
}
