import { type SpawnOptions, spawn } from 'node:child_process'
import { once } from 'node:events'

const TAIL_LINE_COUNT = 15

export type Command = readonly [program: string, ...args: string[]]

/**
 * Runs a command and returns its stdout and stderr. On failure, the error has the last lines of that output.
 */
export async function runCommand([program, ...args]: Command, options: SpawnOptions = {}): Promise<string> {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options })
  let output = ''
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text) => {
      output += text
    })
  }
  const [exitCode, signal] = await once(child, 'close')
  if (exitCode !== 0)
    throw new Error(`${program} exited with ${signal ?? `code ${exitCode}`}:\n${getLastLines(output)}`)
  return output
}

export function tryCommand(command: Command, options?: SpawnOptions): Promise<boolean> {
  return runCommand(command, options).then(
    () => true,
    () => false,
  )
}

export function getLastLines(output: string): string {
  return output.trimEnd().split('\n').slice(-TAIL_LINE_COUNT).join('\n')
}
