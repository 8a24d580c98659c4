import { FSWatcher } from 'chokidar'
import { getErrorMessage } from '../../../actors/core/error.ts'

/** An editor may save a file in several writes. */
const DEBOUNCE_MS = 50
const SOURCE_FILE = /\.[cm]?[jt]s$/

/** Detects changes to the JavaScript and TypeScript files of some directories, excluding subdirectories. */
export class ConfigWatcher {
  #changedAtMs = Number.POSITIVE_INFINITY
  readonly #watcher = new FSWatcher({ depth: 0, ignoreInitial: true, ignorePermissionErrors: true })
    .on('all', (_, path) => {
      if (SOURCE_FILE.test(path)) this.#changedAtMs = Date.now()
    })
    .on('error', (error) => console.error(`Cannot watch the config for changes: ${getErrorMessage(error)}`))

  watch(directories: readonly string[]): void {
    this.#watcher.add([...directories])
  }

  /** Returns true once for each burst of changes, after the burst has ended. */
  consumeChange(): boolean {
    if (Date.now() < this.#changedAtMs + DEBOUNCE_MS) return false
    this.#changedAtMs = Number.POSITIVE_INFINITY
    return true
  }

  close(): void {
    void this.#watcher.close()
  }
}
