import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, rm, symlink } from 'node:fs/promises'
import { homedir } from 'node:os'
import { basename, dirname, join } from 'node:path'

export function getCachePath(name: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'thor', name)
}

/**
 * Returns the cache directory `name`, and calls `install` first if it is missing. The path is a symlink that
 * is created last, so an interrupted installation is never used. A rename would break conda's absolute paths.
 */
export async function ensureCachedInstall(
  name: string,
  install: (directory: string) => Promise<unknown>,
): Promise<string> {
  const symlinkPath = getCachePath(name)
  if (existsSync(symlinkPath)) return symlinkPath
  const directory = `${symlinkPath}.${randomUUID().slice(0, 8)}`
  await mkdir(dirname(symlinkPath), { recursive: true })
  // Remove a dangling symlink.
  await rm(symlinkPath, { force: true })
  try {
    await install(directory)
    await symlink(basename(directory), symlinkPath)
  } catch (error) {
    await rm(directory, { recursive: true, force: true })
    const isInstalledByOtherProcess = existsSync(symlinkPath)
    if (!isInstalledByOtherProcess) throw error
  }
  return symlinkPath
}
