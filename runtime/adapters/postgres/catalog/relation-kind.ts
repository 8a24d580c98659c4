/** The values of `pg_class.relkind` that Thor distinguishes. */
export const RELATION_KIND = { table: 'r', partitionedTable: 'p', view: 'v', foreignTable: 'f' } as const
