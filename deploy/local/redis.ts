import { mkdir, symlink } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { ensureCachedInstall, getCachePath } from './install-cache.ts'
import { installAptPackage } from './package-managers.ts'
import { findOrInstallProgram, type Program } from './program.ts'
import { createSpawner, launchServer, type Server, type ServerOptions } from './server.ts'

const DEBIAN_CACHE_NAME = 'redis-debian'

const REDIS_SERVER: Program = {
  name: 'redis-server',
  installInstructions: 'Install Redis 7 or later and put redis-server on PATH.',
  getSearchDirectories: () => [getCachePath(DEBIAN_CACHE_NAME)],
  condaPackage: 'redis-server',
  // Debian's redis-server package only adds a system service and this symlink to a redis-tools executable.
  async installFromDebian() {
    await installAptPackage('redis-tools')
    await ensureCachedInstall(DEBIAN_CACHE_NAME, async (directory) => {
      await mkdir(directory)
      await symlink('/usr/bin/redis-check-rdb', join(directory, 'redis-server'))
    })
  },
}

export async function startRedis(options: ServerOptions): Promise<Server> {
  const programPath = await findOrInstallProgram(REDIS_SERVER)
  const dir = resolve(options.dir)
  const port = options.port ?? (await findFreePort())
  const settings = {
    bind: LOOPBACK,
    port,
    dir,
    'maxmemory-policy': 'noeviction',
    appendonly: 'yes',
    save: '',
    ...options.settings,
  }
  await mkdir(dir, { recursive: true })
  return launchServer({
    name: 'Redis',
    url: `redis://${LOOPBACK}:${port}`,
    port,
    logFile: join(dir, 'redis.log'),
    readyLine: 'Ready to accept connections',
    spawn: createSpawner([
      programPath,
      ...Object.entries(settings).flatMap(([key, value]) => [`--${key}`, `${value}`]),
    ]),
  })
}
