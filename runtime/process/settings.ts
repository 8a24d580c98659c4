import { readFileSync } from 'node:fs'
import { z } from 'zod'
import { getErrorMessage, ThorError } from '../../actors/core/error.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { KafkaSettings } from '../adapters/kafka/broker.ts'
import { DEFAULT_OPTIONS, type Options } from '../base/options.ts'
import { getConnectorDefinition } from './connector-registry.ts'

export type EnvironmentVariables = Readonly<Record<string, string | undefined>>

/** Each schema's error completes the sentence "NAME must be ...". */
export const createIntegerSchema = (min: number, max: number) => {
  const error = `an integer from ${min} to ${max}`
  return z.coerce.number({ error }).int({ error }).min(min, { error }).max(max, { error })
}
const createPatternSchema = (pattern: RegExp, error: string) => z.string({ error }).regex(pattern, { error })
const createListSchema = (itemPattern: RegExp, error: string) =>
  z
    .string({ error })
    .transform((text) => text.split(',').map((part) => part.trim()))
    .pipe(z.array(createPatternSchema(itemPattern, error)))
const createUrlSchema = (protocol: RegExp, example: string) =>
  z.url({ protocol, error: `a URL such as ${example}` })
const createEnumSchema = <const T extends readonly string[]>(values: T) =>
  z.enum(values, { error: `one of ${values.join(', ')}` })

const fileContentsSchema = z.string().transform((path, context) => {
  try {
    return readFileSync(path)
  } catch (error) {
    context.addIssue(`a readable file (${getErrorMessage(error)})`)
    return z.NEVER
  }
})

const tokensSchema = createListSchema(
  /^[!-~]+$/,
  'a secret of printable ASCII without spaces, or a comma-separated list of them',
)
const PERCENTAGE_ERROR = { error: 'a percentage above 0 and up to 100' }
const mongoUrlSchema = createPatternSchema(
  /^mongodb(\+srv)?:\/\/./,
  'a URL such as mongodb://host:27017/database',
)

const localSchema = z.object({
  THOR_HOST: z.string().default('127.0.0.1'),
  THOR_PORT: createIntegerSchema(0, 65535).default(7400),
  THOR_TOKEN: tokensSchema.default([]),
  THOR_LOG_LEVEL: createEnumSchema(['info', 'warn', 'error', 'silent']).optional(),
})

const clusterSchema = localSchema.extend({
  THOR_TOKEN: tokensSchema,
  THOR_ADVERTISED_URL: createUrlSchema(/^https?$/, 'http://10.0.0.7:7400').optional(),
  THOR_MONGO_URL: mongoUrlSchema,
  THOR_REDIS_URL: createUrlSchema(/^rediss?$/, 'redis://host:6379'),
  THOR_CACHE_URL: createUrlSchema(/^rediss?$/, 'redis://host:6379').optional(),
  THOR_KAFKA_BROKERS: createListSchema(/^[\w.-]+:\d{1,5}$/, 'host:port, or a comma-separated list of them'),
  THOR_KAFKA_TLS: z.stringbool({ error: 'true or false' }).default(false),
  THOR_KAFKA_CA_FILE: fileContentsSchema.optional(),
  THOR_KAFKA_CERT_FILE: fileContentsSchema.optional(),
  THOR_KAFKA_KEY_FILE: fileContentsSchema.optional(),
  THOR_KAFKA_SASL: createEnumSchema(['plain', 'scram-sha-256', 'scram-sha-512']).optional(),
  THOR_KAFKA_USERNAME: z.string().optional(),
  THOR_KAFKA_PASSWORD: z.string().optional(),
  THOR_KAFKA_SESSION_MS: createIntegerSchema(2000, 300_000).default(10_000),
  THOR_NAMESPACE: createPatternSchema(
    /^[a-z][a-z\d_]{0,21}$/,
    'up to 22 lower-case letters, digits and underscores',
  ).default(DEFAULT_OPTIONS.namespace),
  THOR_PARTITIONS: createIntegerSchema(1, 4096).default(DEFAULT_OPTIONS.partitions),
  THOR_MAX_ACTORS: createIntegerSchema(1, 10_000_000).default(DEFAULT_OPTIONS.maxActors),
  THOR_MAX_RETRIES: createIntegerSchema(1, 20).default(DEFAULT_OPTIONS.maxRetries),
  THOR_RETRY_DELAY_MS: createIntegerSchema(1, 3_600_000).default(DEFAULT_OPTIONS.retryDelayMs),
  THOR_SWEEP_RATE: createIntegerSchema(1, 10_000_000).default(DEFAULT_OPTIONS.sweepRate),
  THOR_STALL_MS: createIntegerSchema(1000, 86_400_000).default(DEFAULT_OPTIONS.stallMs),
  THOR_AUDIT_RATE: createIntegerSchema(0, 1000).default(DEFAULT_OPTIONS.auditRate),
  THOR_AUDIT_CRON: z.string().default(DEFAULT_OPTIONS.auditCron),
  THOR_AUDIT_SAMPLE: z.coerce
    .number(PERCENTAGE_ERROR)
    .positive(PERCENTAGE_ERROR)
    .max(100, PERCENTAGE_ERROR)
    .default(DEFAULT_OPTIONS.auditSample),
  THOR_AUDIT_REPAIR: z.stringbool({ error: 'true or false' }).default(DEFAULT_OPTIONS.auditRepair),
})

/** The settings that every profile needs. */
export interface LocalSettings {
  readonly host: string
  readonly port: number
  /** All are accepted and the first is sent, so that a token can be rotated with no downtime. */
  readonly tokens: readonly string[]
  readonly logLevel: string | undefined
  readonly advertisedUrl?: string
}

export interface ClusterSettings extends LocalSettings {
  readonly mongoUrl: string
  readonly redisUrl: string
  readonly cacheUrl: string
  readonly kafka: KafkaSettings
  readonly options: Options
  /** Holds the URLs of the sources and named stores, whose variable names depend on the views. */
  readonly variables: EnvironmentVariables
}

export function parseLocalSettings(variables: EnvironmentVariables): LocalSettings {
  const { THOR_HOST, THOR_PORT, THOR_TOKEN, THOR_LOG_LEVEL } = parseVariables(localSchema, variables)
  return { host: THOR_HOST, port: THOR_PORT, tokens: THOR_TOKEN, logLevel: THOR_LOG_LEVEL }
}

export function parseClusterSettings(variables: EnvironmentVariables): ClusterSettings {
  const values = parseVariables(clusterSchema, variables)
  return {
    ...parseLocalSettings(variables),
    advertisedUrl: values.THOR_ADVERTISED_URL,
    mongoUrl: values.THOR_MONGO_URL,
    redisUrl: values.THOR_REDIS_URL,
    cacheUrl: values.THOR_CACHE_URL ?? values.THOR_REDIS_URL,
    kafka: toKafkaSettings(values),
    options: {
      namespace: values.THOR_NAMESPACE,
      partitions: values.THOR_PARTITIONS,
      maxActors: values.THOR_MAX_ACTORS,
      maxRetries: values.THOR_MAX_RETRIES,
      retryDelayMs: values.THOR_RETRY_DELAY_MS,
      sweepRate: values.THOR_SWEEP_RATE,
      stallMs: values.THOR_STALL_MS,
      auditRate: values.THOR_AUDIT_RATE,
      auditCron: values.THOR_AUDIT_CRON,
      auditSample: values.THOR_AUDIT_SAMPLE,
      auditRepair: values.THOR_AUDIT_REPAIR,
    },
    variables,
  }
}

export const parseNamespace = (variables: EnvironmentVariables) =>
  parseVariables(clusterSchema.pick({ THOR_NAMESPACE: true }), variables).THOR_NAMESPACE

/** THOR_SOURCE_<NAME>_URL, or THOR_SOURCE_URL for the source of the first view's root. */
export function getSourceSetting(
  variables: EnvironmentVariables,
  views: readonly View[],
  source: DatabaseSource,
) {
  return parseSourceUrl(variables, source, source.name === views[0]?.root.source.name)
}

export function parseSourceUrl(variables: EnvironmentVariables, source: DatabaseSource, isDefault: boolean) {
  const { urlScheme, exampleUrl } = getConnectorDefinition(source)
  const namedVariable = `THOR_SOURCE_${source.name.toUpperCase()}_URL`
  const variable = isDefault && !variables[namedVariable] ? 'THOR_SOURCE_URL' : namedVariable
  const schema = z.object({ [variable]: createUrlSchema(urlScheme, exampleUrl) })
  return { variable, url: parseVariables(schema, variables)[variable] as string }
}

/** THOR_STORE_<NAME>_URL, which may be unset. */
export function getStoreSetting(variables: EnvironmentVariables, store: string) {
  const variable = `THOR_STORE_${store.toUpperCase()}_URL`
  return {
    variable,
    url: parseVariables(z.object({ [variable]: mongoUrlSchema.optional() }), variables)[variable],
  }
}

function toKafkaSettings(values: z.infer<typeof clusterSchema>): KafkaSettings {
  const { THOR_KAFKA_SASL: mechanism, THOR_KAFKA_USERNAME: username, THOR_KAFKA_PASSWORD: password } = values
  const { THOR_KAFKA_CA_FILE: ca, THOR_KAFKA_CERT_FILE: cert, THOR_KAFKA_KEY_FILE: key } = values
  const credentialCount = [mechanism, username, password].filter(Boolean).length
  if (credentialCount !== 0 && credentialCount !== 3) {
    throw new ThorError(
      'bad-setting',
      'THOR_KAFKA_SASL, THOR_KAFKA_USERNAME and THOR_KAFKA_PASSWORD must be set together.',
    )
  }
  return {
    brokers: values.THOR_KAFKA_BROKERS,
    sessionTimeoutMs: values.THOR_KAFKA_SESSION_MS,
    ssl: values.THOR_KAFKA_TLS || ca || cert ? { ca, cert, key } : undefined,
    sasl: mechanism && ({ mechanism, username, password } as KafkaSettings['sasl']),
  }
}

/** An empty variable counts as unset. The error never contains a value, since it may be a secret. */
export function parseVariables<Schema extends z.ZodType>(
  schema: Schema,
  variables: EnvironmentVariables,
): z.infer<Schema> {
  const nonEmpty = Object.fromEntries(
    Object.entries(variables).flatMap(([name, value]) => (value?.trim() ? [[name, value.trim()]] : [])),
  )
  const result = schema.safeParse(nonEmpty)
  if (result.success) return result.data
  const messages = result.error.issues.map(({ path: [name], message }) =>
    String(name) in nonEmpty
      ? `${String(name)} must be ${message}.`
      : `${String(name)} is not set. It must be ${message}.`,
  )
  throw new ThorError('bad-setting', [...new Set(messages)].join(' '))
}
