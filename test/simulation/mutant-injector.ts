import type { Ports } from '../../runtime/process/ports.ts'
import type { Rule } from './invariant-checker.ts'
import { replaceMember } from './members.ts'
import type { Servers } from './servers.ts'

/** A deliberate bug, injected from outside the production code. */
export interface Mutant {
  /** The simulation must report one of these. */
  readonly expectedRules: readonly Rule[]
  /** Called before each run. */
  mutateClasses?(injector: MutantInjector): void
  /** Called before each run. The replacements execute on the server, with no network call between steps. */
  mutateServers?(injector: MutantInjector, servers: Servers): void
  /** Called at each process start. The replacements execute in the process. */
  mutatePorts?(injector: MutantInjector, ports: Ports): void
}

/** Applies one mutant over any number of runs, and verifies that the mutant itself works. */
export class MutantInjector {
  readonly mutant: Mutant
  readonly #replacedMethods = new Set<string>()
  readonly #calledMethods = new Set<string>()
  readonly #undoStack: (() => void)[] = []
  #defect: TypeError | undefined

  constructor(mutant: Mutant) {
    this.mutant = mutant
  }

  /** Until the run ends, `target[name](...args)` calls `replacement(original, ...args)` with the same `this`. */
  replaceMethod(target: object, name: string, replacement: (original, ...args) => unknown): void {
    const invoke = (receiver, original, args) => {
      this.#calledMethods.add(name)
      return this.#captureDefect(() => replacement.call(receiver, original.bind(receiver), ...args))
    }
    const undo = replaceMember(
      target,
      name,
      (original) =>
        function (...args) {
          return invoke(this, original, args)
        },
    )
    this.#undoStack.push(undo)
    this.#replacedMethods.add(name)
  }

  /** Restores every replaced method. Throws if the mutant raised a TypeError during the run. */
  endRun(): void {
    for (const undo of this.#undoStack.splice(0).reverse()) undo()
    if (this.#defect)
      throw new Error(`The mutant is broken: ${this.#defect.message}`, { cause: this.#defect })
  }

  get uncalledMethods(): string[] {
    return [...this.#replacedMethods.difference(this.#calledMethods)]
  }

  /** Throws unless every replaced method was called in at least one run. */
  assertExecuted(): void {
    if (this.#replacedMethods.size === 0) throw new Error('The mutant never ran: it replaced no method.')
    const uncalled = this.uncalledMethods
    if (uncalled.length > 0) throw new Error(`The mutant never ran: no call to ${uncalled.join(', ')}.`)
  }

  /** Thor would retry after a mutant's TypeError, and the resulting violation would count as a detection. */
  #captureDefect(call: () => unknown) {
    const capture = (error) => {
      if (error instanceof TypeError) this.#defect ??= error
    }
    try {
      const result = call()
      if (result instanceof Promise) result.catch(capture)
      return result
    } catch (error) {
      capture(error)
      throw error
    }
  }
}
