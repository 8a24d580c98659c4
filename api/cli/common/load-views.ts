import { existsSync } from 'node:fs'
import { resolve, sep } from 'node:path'
import { createJiti } from 'jiti'
import { getErrorMessage, ThorError } from '../../../actors/core/error.ts'
import * as viewApi from '../../../actors/index.ts'
import { type Config, compileViews } from '../../../actors/view/config.ts'
import type { View } from '../../../actors/view/view.ts'

/**
 * Imports the user's TypeScript config without a build step. Each call reloads it, and adds the paths of the
 * user's modules that it imported to `importedFiles`.
 */
export async function loadViews(configFile: string, importedFiles = new Set<string>()): Promise<View[]> {
  const path = resolve(configFile)
  importedFiles.add(path)
  if (!existsSync(path)) {
    throw new ThorError(
      'bad-config',
      `Config file "${configFile}" not found. Create it with \`thor init\`, or pass --config.`,
    )
  }
  // Resolve 'thor-display' to this installation, so that the copy that defines the views also runs them.
  const jiti = createJiti(path, { interopDefault: false, virtualModules: { 'thor-display': viewApi } })
  const preloadedModules = new Set(Object.keys(jiti.cache))
  try {
    return compileViews((await jiti.import<{ default: Config }>(path)).default)
  } catch (error) {
    throw new ThorError('bad-config', `${configFile}: ${getErrorMessage(error).replace(/\s*\n\s*/g, ' ')}`, {
      cause: error,
    })
  } finally {
    for (const modulePath of Object.keys(jiti.cache)) {
      if (preloadedModules.has(modulePath) || modulePath.includes(`${sep}node_modules${sep}`)) continue
      importedFiles.add(modulePath)
      delete jiti.cache[modulePath]
    }
  }
}
