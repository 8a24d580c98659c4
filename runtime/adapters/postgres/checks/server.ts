import { quoteName } from '../../../../actors/dialects/postgres.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot } from '../catalog/catalog-snapshot.ts'
import { checkPublicationOptions } from './publication.ts'

/**
 * Checks that the server can stream every change to Thor.
 * `replicationName` names the publication, the slot and the replication connection.
 */
export function* checkServer(catalog: CatalogSnapshot, replicationName: string): Generator<SourceDiagnostic> {
  const { isStandby, walLevel, canReplicate, role, synchronousStandbyNames } = catalog
  if (isStandby)
    yield { severity: 'error', problem: "The server is a standby. Set the source's URL to the primary." }
  if (walLevel !== 'logical') {
    yield {
      severity: 'error',
      problem: `wal_level is "${walLevel}"; expected "logical". Restart PostgreSQL after changing it.`,
      sql: "ALTER SYSTEM SET wal_level = 'logical';",
      isSqlAdvisory: true,
    }
  }
  if (!canReplicate) {
    yield {
      severity: 'error',
      problem: `The role ${role} lacks the REPLICATION attribute.`,
      sql: `ALTER ROLE ${quoteName(role)} REPLICATION;`,
    }
  }
  const safeStandbyNames = excludeFromStandbyNames(catalog, replicationName)
  if (safeStandbyNames !== undefined) {
    yield {
      severity: 'error',
      problem: `synchronous_standby_names is '${synchronousStandbyNames}', which would make Thor a standby and block every commit. List the physical standbys by name, including any that is not connected now.`,
      sql: `ALTER SYSTEM SET synchronous_standby_names = '${safeStandbyNames.replaceAll("'", "''")}';\nSELECT pg_reload_conf();`,
      isSqlAdvisory: true,
    }
  }
  yield* checkPublicationOptions(catalog, replicationName)
}

/**
 * Returns `synchronous_standby_names` without `replicationName`, and with the connected standbys in place
 * of `*`. Returns undefined if the setting has neither.
 */
function excludeFromStandbyNames(
  { synchronousStandbyNames, connectedStandbys }: CatalogSnapshot,
  replicationName: string,
): string | undefined {
  // The setting is `names`, or `method (names)` with a method such as `ANY 2`.
  const [, method, nameList = synchronousStandbyNames] =
    /^([\w\s]+)\((.*)\)\s*$/.exec(synchronousStandbyNames) ?? []
  const listedNames: string[] = nameList.match(/"(?:[^"]|"")*"|[^\s,]+/g) ?? []
  const normalizeName = (name: string) => name.replaceAll('"', '').toLowerCase()
  const otherNames = listedNames.filter((name) => !['*', replicationName].includes(normalizeName(name)))
  if (otherNames.length === listedNames.length) return undefined
  const hasWildcard = listedNames.some((name) => normalizeName(name) === '*')
  const safeList = [...otherNames, ...(hasWildcard ? connectedStandbys.map(quoteName) : [])].join(', ')
  return method && safeList ? `${method}(${safeList})` : safeList
}

/** Warns if nothing limits the WAL that the slot retains while Thor is stopped. */
export async function checkWalRetention(sql: SqlExecutor, slotName: string): Promise<SourceDiagnostic[]> {
  const [retention] = await sql(
    `select current_setting('max_slot_wal_keep_size') = '-1' as "isUnlimited",
       (select pg_size_pretty(pg_current_wal_lsn() - restart_lsn) from pg_replication_slots
         where slot_name = $1 and not active and not pg_is_in_recovery()) as "inactiveSlotSize"`,
    [slotName],
  )
  if (!retention?.isUnlimited) return []
  const usage = retention.inactiveSlotSize ? ` It is inactive and retains ${retention.inactiveSlotSize}.` : ''
  return [
    {
      severity: 'warning',
      problem: `While Thor is stopped, the slot ${slotName} retains WAL without limit and could fill the disk.${usage} Set max_slot_wal_keep_size: if the slot exceeds it, Thor rebuilds every document.`,
      sql: "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB';\nSELECT pg_reload_conf();",
      isSqlAdvisory: true,
    },
  ]
}
