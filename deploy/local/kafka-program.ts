import { realpathSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { type Command, runCommand, tryCommand } from './command.ts'
import { ensureCachedInstall } from './install-cache.ts'
import { installAptPackage, logInstall } from './package-managers.ts'
import { findOrInstallProgram, InstallError, type Program } from './program.ts'

const KAFKA_VERSION = '4.4.0'
const DEBEZIUM_VERSION = '3.7.1.Final'

const JAVA: Program = {
  name: 'java',
  installInstructions: 'Kafka needs Java 17 or later on PATH.',
  async isUsable(path) {
    const versionOutput = await runCommand([path, '-version']).catch(() => '')
    return Number(versionOutput.match(/version "(\d+)/)?.[1]) >= 17
  },
  installFromDebian: () => installAptPackage('default-jre-headless'),
  condaPackage: 'openjdk=25',
}

/** Returns the `java` command with Kafka's class path. The caller appends the main class. */
export const getKafkaCommand = () => getJavaCommand('Kafka', KAFKA_VERSION, 'kafka.server.KafkaRaftServer')

/** Returns the `java` command with the class path of Kafka Connect and Debezium. */
export const getDebeziumCommand = () =>
  getJavaCommand(
    'Debezium',
    `${DEBEZIUM_VERSION}-${KAFKA_VERSION}`,
    'org.apache.kafka.connect.runtime.Connect',
  )

/** Tuned for startup time and a small heap. `readyLoggerClass` logs the line that signals readiness. */
async function getJavaCommand(name: string, version: string, readyLoggerClass: string): Promise<Command> {
  const javaPath = await findOrInstallProgram(JAVA)
  const jarDirectory = await ensureCachedInstall(`${name.toLowerCase()}-${version}`, (outputDirectory) =>
    downloadJars(name, javaPath, outputDirectory),
  )
  return [
    javaPath,
    '-Xms128m',
    '-Xmx512m',
    '-XX:+UseSerialGC',
    '-XX:TieredStopAtLevel=1',
    '-XX:-UsePerfData',
    '-Dorg.slf4j.simpleLogger.showDateTime=true',
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    `-Dorg.slf4j.simpleLogger.log.${readyLoggerClass}=info`,
    '-cp',
    join(jarDirectory, '*'),
  ]
}

async function downloadJars(name: string, javaPath: string, outputDirectory: string): Promise<void> {
  const env = { ...process.env, JAVA_HOME: dirname(dirname(realpathSync(javaPath))) }
  const mavenPath = await findOrInstallProgram({
    name: 'mvn',
    installInstructions: `${name}'s jars are downloaded with Maven: put mvn on PATH.`,
    isUsable: (path) => tryCommand([path, '--version'], { env }),
    installFromDebian: () => installAptPackage('maven'),
    condaPackage: 'maven',
  })
  logInstall(name, 'Maven')
  const pomFile = join(import.meta.dirname, `${name.toLowerCase()}-pom.xml`)
  const properties = [
    `-Dkafka.version=${KAFKA_VERSION}`,
    `-Ddebezium.version=${DEBEZIUM_VERSION}`,
    `-DoutputDirectory=${outputDirectory}`,
  ]
  await runCommand([mavenPath, '-B', '-q', '-f', pomFile, ...properties, 'dependency:copy-dependencies'], {
    env,
  }).catch((error) => {
    throw new InstallError(name, 'Check that Maven can reach its repository.', [error.message])
  })
}
