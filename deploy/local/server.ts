import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, createReadStream, fstatSync, openSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { type Command, getLastLines } from './command.ts'
import { waitUntil } from './wait-until.ts'

const STOP_TIMEOUT_MS = 20_000

export type ServerSettings = Record<string, string | number | boolean>

export interface ServerOptions {
  /** Directory for the data and the log. Existing data is reused. */
  dir: string
  /** Defaults to a free port. */
  port?: number
  /** Server settings that override the launcher's defaults. */
  settings?: ServerSettings
}

export interface Server {
  readonly url: string
  readonly port: number
  /** The id of the most recent process. It changes on a restart. */
  readonly pid: number
  /** Shuts down cleanly. */
  stop(): Promise<void>
  /** Terminates the server as in a crash. */
  kill(): Promise<void>
  /** Restarts the server with the same port and data. */
  start(): Promise<void>
}

export interface LaunchOptions {
  name: string
  url: string
  port: number
  logFile: string
  /** Text that appears in the log once the server accepts connections. */
  readyLine: string
  /** Starts the process with the given options, which detach it and send its output to the log. */
  spawn(options: ProcessOptions): ChildProcess
  /** Runs after every start, for setup such as initiating a replica set. */
  afterStart?(): Promise<void>
  stopSignal?: NodeJS.Signals
  killSignal?: NodeJS.Signals
}

type ProcessOptions = SpawnOptions & { stdio: ['ignore', number, number] }

export function createSpawner([program, ...args]: Command): LaunchOptions['spawn'] {
  return (options) => spawn(program, args, options)
}

export async function launchServer(launchOptions: LaunchOptions): Promise<Server> {
  const { name, url, port, logFile, stopSignal = 'SIGTERM', killSignal = 'SIGKILL' } = launchOptions
  let child: ChildProcess | undefined
  const isRunning = () => child?.pid !== undefined && child.exitCode === null && child.signalCode === null

  async function terminate(signal: NodeJS.Signals): Promise<void> {
    if (!child || !isRunning()) return
    const runningChild = child
    const killTimer = setTimeout(() => runningChild.kill('SIGKILL'), STOP_TIMEOUT_MS)
    runningChild.kill(signal)
    await once(runningChild, 'exit')
    clearTimeout(killTimer)
  }

  async function start(): Promise<void> {
    if (isRunning()) return
    const logDescriptor = openSync(logFile, 'a')
    const logOffset = fstatSync(logDescriptor).size
    const readLog = () => text(createReadStream(logFile, { start: logOffset }))
    try {
      // Detached, so that Ctrl-C reaches only the parent, which stops things in order.
      child = launchOptions.spawn({ detached: true, stdio: ['ignore', logDescriptor, logDescriptor] })
      await once(child, 'spawn')
      killOnParentExit(child, killSignal)
      await waitUntil(async () => {
        if (!isRunning())
          throw new Error(`process exited with ${child?.signalCode ?? `code ${child?.exitCode}`}`)
        return (await readLog()).includes(launchOptions.readyLine)
      })
      await launchOptions.afterStart?.()
    } catch (cause) {
      await terminate(killSignal)
      const reason = (cause as Error).message
      throw new Error(
        `${name} did not start: ${reason}. Last lines of ${logFile}:\n${getLastLines(await readLog())}`,
        {
          cause,
        },
      )
    } finally {
      closeSync(logDescriptor)
    }
  }

  await start()
  return {
    url,
    port,
    get pid() {
      return child?.pid as number
    },
    start,
    stop: () => terminate(stopSignal),
    kill: () => terminate(killSignal),
  }
}

/** A shell blocks on a pipe from this process. The pipe closes on any exit, including SIGKILL. */
function killOnParentExit(child: ChildProcess, signal: NodeJS.Signals): void {
  const watcher = spawn('/bin/sh', ['-c', `read _; kill -s ${signal.slice('SIG'.length)} ${child.pid}`], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  })
  child.once('exit', () => watcher.kill('SIGKILL'))
}
