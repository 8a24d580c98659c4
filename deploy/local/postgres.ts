import { type SpawnOptions, spawn } from 'node:child_process'
import { closeSync, existsSync, openSync } from 'node:fs'
import { chown, mkdir, rename, rm } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { runCommand } from './command.ts'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { findPostgresBinDirectory, POSTGRES_USER } from './postgres-program.ts'
import { launchServer, type Server, type ServerOptions } from './server.ts'

export async function startPostgres(options: ServerOptions): Promise<Server> {
  const binDirectory = await findPostgresBinDirectory()
  const dir = resolve(options.dir)
  const port = options.port ?? (await findFreePort())
  const settings = {
    listen_addresses: LOOPBACK,
    port,
    unix_socket_directories: '',
    wal_level: 'logical',
    max_connections: 200,
    max_replication_slots: 50,
    max_wal_senders: 50,
    ...options.settings,
  }
  await mkdir(dir, { recursive: true })
  if (POSTGRES_USER) await chown(dir, POSTGRES_USER.uid, POSTGRES_USER.gid)
  if (!existsSync(join(dir, 'data'))) await createCluster(binDirectory, dir)

  const args = Object.entries(settings).map(([key, value]) => `--${key}=${value}`)
  return launchServer({
    name: 'PostgreSQL',
    url: `postgres://postgres@${LOOPBACK}:${port}/postgres`,
    port,
    logFile: join(dir, 'postgres.log'),
    readyLine: 'database system is ready to accept',
    spawn: (spawnOptions) =>
      withDirectoryAccess(dir, spawnOptions.stdio, (path, accessOptions) =>
        spawn(join(binDirectory, 'postgres'), ['-D', join(path, 'data'), ...args], {
          ...spawnOptions,
          ...accessOptions,
        }),
      ),
    stopSignal: 'SIGINT',
    // Forces crash recovery as SIGKILL does, but leaves no backend behind to block the next start.
    killSignal: 'SIGQUIT',
  })
}

/**
 * Initializes a temporary directory and renames it, so that an interrupted `initdb` leaves no partial
 * cluster.
 */
async function createCluster(binDirectory: string, dir: string): Promise<void> {
  const temporaryName = 'data.new'
  const args = ['--username=postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync']
  await rm(join(dir, temporaryName), { recursive: true, force: true })
  await withDirectoryAccess(dir, ['ignore', 'pipe', 'pipe'], (path, accessOptions) =>
    runCommand([join(binDirectory, 'initdb'), '-D', join(path, temporaryName), ...args], accessOptions),
  )
  await rename(join(dir, temporaryName), join(dir, 'data'))
}

/**
 * When run as root, `dir` may be under a directory that the PostgreSQL user cannot traverse, such as /root.
 * The child process therefore inherits a file descriptor of `dir`, and accesses it through /proc/self/fd.
 */
function withDirectoryAccess<T>(
  dir: string,
  stdio: ('ignore' | 'pipe' | number)[],
  spawnProcess: (path: string, accessOptions: SpawnOptions) => T,
): T {
  if (!POSTGRES_USER) return spawnProcess(dir, { stdio })
  const descriptor = openSync(dir, 'r')
  try {
    return spawnProcess(`/proc/self/fd/${stdio.length}`, { ...POSTGRES_USER, stdio: [...stdio, descriptor] })
  } finally {
    closeSync(descriptor)
  }
}
