import { cp, mkdir, readFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { runCommand } from '../../deploy/local/command.ts'

/**
 * Executes a Dockerfile with one directory per stage, using the host's programs instead of the base image's.
 * Returns the stages by name, the last as `final`. A stage that extends another shares its directory.
 */
export async function buildWithoutContainer(dockerfile, contextDirectory, outputDirectory, baseStages = {}) {
  const stages = { ...baseStages }
  let stage
  const resolveInStage = (path) => join(stage.root, resolve(stage.workdir, path))
  const instructions = {
    FROM([base, , name = 'final']) {
      const emptyStage = { root: join(outputDirectory, name), workdir: '/', env: {} }
      stage = structuredClone(stages[base] ?? emptyStage)
      stages[name] = stage
    },
    WORKDIR([path]) {
      stage.workdir = path
      return mkdir(resolveInStage('.'), { recursive: true })
    },
    async COPY(args) {
      const sourceRoot = args[0].startsWith('--from=')
        ? stages[args.shift().split('=')[1]].root
        : contextDirectory
      await mkdir(resolveInStage(args.at(-1)), { recursive: true })
      for (const source of args.slice(0, -1)) {
        const isFile = /\.\w+$/.test(source)
        const target = join(resolveInStage(args.at(-1)), isFile ? source.split('/').at(-1) : '')
        await cp(join(sourceRoot, source), target, { recursive: true, verbatimSymlinks: true })
      }
    },
    RUN: (args) => runCommand(['sh', '-c', args.join(' ')], { cwd: resolveInStage('.') }),
    ENV: (args) =>
      Object.assign(stage.env, Object.fromEntries(args.map((assignment) => assignment.split('=')))),
    USER: ([user]) => Object.assign(stage, { user }),
    ENTRYPOINT: (args) => Object.assign(stage, { entrypoint: JSON.parse(args.join(' ')) }),
    CMD: (args) => Object.assign(stage, { command: JSON.parse(args.join(' ')) }),
    EXPOSE() {},
  }
  for (const [, instruction, argumentText] of dockerfile.matchAll(/^([A-Z]+) (.*)$/gm))
    await instructions[instruction](argumentText.split(' '))
  return stages
}

/** Copies the build context. Assumes that .dockerignore consists of `*` and `!` exceptions. */
export async function copyContext(sourceDirectory, targetDirectory) {
  for (const [, path] of (await readFile(join(sourceDirectory, '.dockerignore'), 'utf8')).matchAll(
    /^!(.+)$/gm,
  ))
    await cp(join(sourceDirectory, path), join(targetDirectory, path), { recursive: true })
}
