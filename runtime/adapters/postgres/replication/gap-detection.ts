import type { CatalogSnapshot, Relation } from '../catalog/catalog-snapshot.ts'
import type { TableEvent } from '../catalog/ddl-detection.ts'
import type { SlotState } from './replication-slot.ts'

const getCommitLsn = (commit: string) => BigInt(commit.split('@')[0] as string)

/** Returns why the slot does not continue from `checkpointLsn`, or undefined if it does. */
export function detectWalGap(
  { confirmedLsn, walEndLsn }: SlotState,
  checkpointLsn: bigint,
  checkpointCommit: string | undefined,
  hasDiverged: boolean,
): string | undefined {
  if (confirmedLsn > checkpointLsn)
    return 'the slot is ahead of the checkpoint. It was dropped or invalidated, or the store was restored.'
  if (checkpointLsn > walEndLsn || getCommitLsn(checkpointCommit ?? '') > walEndLsn || hasDiverged)
    return 'the WAL is not what was read before, as after a restore.'
  return undefined
}

/**
 * The version of each object that streaming depends on. If one changes, changes may have been missed.
 * The result is stored and compared as text, so its keys and their order are fixed.
 */
export function serializeCoverage({ systemIdentifier, publication, relations }: CatalogSnapshot): string {
  return JSON.stringify({
    'the server': systemIdentifier,
    'the publication': publication?.version,
    ...Object.fromEntries(
      relations.filter(hasCoverage).map((relation) => [`the table ${relation.name}`, getVersion(relation)]),
    ),
  })
}

/** False for the coverage of a topic source. Neither kind of coverage shows what the other has missed. */
export const isSlotCoverage = (json: string): boolean => 'the server' in JSON.parse(json)

/** Compares the objects that every change depends on. */
export function detectCoverageGap(storedJson: string | undefined, currentJson: string): string | undefined {
  const [stored, current] = [storedJson ?? '{}', currentJson].map((text) => JSON.parse(text))
  const changed = ['the server', 'the publication'].find(
    (object) => object in stored && object in current && stored[object] !== current[object],
  )
  return (
    changed && `${changed} was replaced or altered (version ${stored[changed]}, now ${current[changed]}).`
  )
}

/** Finds the tables that were published again, and the inheritance children that were published for the first time. */
export function detectRepublishedTables(
  storedJson: string | undefined,
  { relations }: CatalogSnapshot,
): TableEvent[] {
  const stored = JSON.parse(storedJson ?? '{}')
  const isStored = ({ name }: Relation) => `the table ${name}` in stored
  return relations.filter(hasCoverage).flatMap((relation) => {
    const { table, name } = relation
    const isTableStored = relations.some((root) => root.isRoot && root.table === table && isStored(root))
    if (!isTableStored || stored[`the table ${name}`] === getVersion(relation)) return []
    const cause = `the table ${name} was ${isStored(relation) ? 'missing from' : 'added to'} the publication.`
    return { table, cause, isLoss: isStored(relation), hasUncapturedWrites: true }
  })
}

const hasCoverage = ({ isRoot, publicationEntryOid }: Relation) => isRoot || publicationEntryOid !== null

const getVersion = ({ oid, publicationEntryOid }: Relation) => `${oid}.${publicationEntryOid}`
