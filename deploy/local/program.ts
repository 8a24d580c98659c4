import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { tryCommand } from './command.ts'
import { getCachePath } from './install-cache.ts'
import { installCondaPackages } from './package-managers.ts'

/** A required program is missing and could not be installed. Distinct from a server that fails to start. */
export class InstallError extends Error {
  override name = 'InstallError'

  constructor(programName: string, installInstructions: string, reasons: string[]) {
    super(
      [
        `Cannot install ${programName}. ${installInstructions}`,
        ...reasons.map((reason) => `- ${reason}`),
      ].join('\n'),
    )
  }
}

export interface Program {
  name: string
  /** Instructions for manual installation. */
  installInstructions: string
  /** Directories to search in addition to PATH. */
  getSearchDirectories?: () => string[]
  /** Returns true if the executable at `path` is usable. The default checks that `--version` succeeds. */
  isUsable?: (path: string) => Promise<boolean>
  installFromDebian?: () => Promise<unknown>
  condaPackage?: string
}

export async function findProgram(program: Program): Promise<string | undefined> {
  const { name } = program
  const isUsable = program.isUsable ?? ((path: string) => tryCommand([path, '--version']))
  const directories = [
    ...(process.env.PATH ?? '').split(delimiter),
    ...(program.getSearchDirectories?.() ?? []),
    join(getCachePath(name), 'bin'),
  ]
  for (const path of directories.map((directory) => join(directory, name))) {
    if (existsSync(path) && (await isUsable(path))) return path
  }
  return undefined
}

/**
 * Returns the path of a usable executable. If there is none, installs it from Debian or else from
 * conda-forge.
 */
export async function findOrInstallProgram(program: Program): Promise<string> {
  const existingPath = await findProgram(program)
  if (existingPath) return existingPath

  const { name, installFromDebian, condaPackage } = program
  const installers = {
    Debian: installFromDebian,
    'conda-forge': condaPackage && (() => installCondaPackages(name, [condaPackage])),
  }
  const reasons: string[] = []
  for (const [source, install] of Object.entries(installers)) {
    if (!install) continue
    try {
      await install()
      const installedPath = await findProgram(program)
      if (installedPath) return installedPath
      reasons.push(`${source}: ${name} was installed, but is too old or does not run on this platform`)
    } catch (error) {
      reasons.push(`${source}: ${(error as Error).message}`)
    }
  }
  throw new InstallError(name, program.installInstructions, reasons)
}
