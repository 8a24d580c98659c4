import { generateKeyPairSync, randomUUID } from 'node:crypto'
import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { tryCommand } from './command.ts'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { findOrInstallProgram } from './program.ts'
import { createSpawner, launchServer } from './server.ts'

const TOOLS = {
  helm: { condaPackage: 'kubernetes-helm', versionArgument: 'version' },
  'docker-compose': { condaPackage: 'docker-compose', versionArgument: 'version' },
  etcd: { condaPackage: 'etcd', versionArgument: '--version' },
  'kube-apiserver': { condaPackage: 'kubernetes-server', versionArgument: '--version' },
}

export function findDeploymentTool(name: keyof typeof TOOLS): Promise<string> {
  const { condaPackage, versionArgument } = TOOLS[name]
  return findOrInstallProgram({
    name,
    installInstructions: `Put ${name} on PATH, or install micromamba on x86-64.`,
    isUsable: (path) => tryCommand([path, versionArgument]),
    condaPackage,
  })
}

/** Starts a Kubernetes API server without nodes. It validates and stores objects, but runs no pods. */
export async function startKubernetesApi(dir: string) {
  const [etcdPath, apiServerPath] = [
    await findDeploymentTool('etcd'),
    await findDeploymentTool('kube-apiserver'),
  ]
  const token = randomUUID()
  const [keyFile, tokenFile] = [join(dir, 'accounts.key'), join(dir, 'tokens.csv')]
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 })
  await writeFile(keyFile, privateKey.export({ type: 'pkcs1', format: 'pem' }))
  await writeFile(tokenFile, `${token},admin,admin,system:masters\n`)

  const etcdPort = await findFreePort()
  const etcdUrl = `http://${LOOPBACK}:${etcdPort}`
  const etcd = await launchServer({
    name: 'etcd',
    url: etcdUrl,
    port: etcdPort,
    logFile: join(dir, 'etcd.log'),
    readyLine: 'ready to serve client requests',
    spawn: createSpawner([
      etcdPath,
      `--data-dir=${join(dir, 'etcd')}`,
      `--listen-client-urls=${etcdUrl}`,
      `--advertise-client-urls=${etcdUrl}`,
      `--listen-peer-urls=http://${LOOPBACK}:${await findFreePort()}`,
    ]),
  })
  const port = await findFreePort()
  const apiServer = await launchServer({
    name: 'kube-apiserver',
    url: `https://${LOOPBACK}:${port}`,
    port,
    logFile: join(dir, 'kube-apiserver.log'),
    readyLine: 'Serving securely',
    spawn: createSpawner([
      apiServerPath,
      `--etcd-servers=${etcdUrl}`,
      `--cert-dir=${dir}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${port}`,
      '--endpoint-reconciler-type=none',
      '--service-cluster-ip-range=10.0.0.0/24',
      `--token-auth-file=${tokenFile}`,
      '--service-account-issuer=thor',
      `--service-account-key-file=${keyFile}`,
      `--service-account-signing-key-file=${keyFile}`,
    ]),
  }).catch(async (error) => {
    await etcd.kill()
    throw error
  })
  return {
    url: apiServer.url,
    token,
    ca: await readFile(join(dir, 'apiserver.crt')),
    async stop() {
      await apiServer.kill()
      await etcd.kill()
    },
  }
}
