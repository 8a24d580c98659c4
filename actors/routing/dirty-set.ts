import { type Key, toKey } from '../core/key.ts'
import type { SectionSet } from '../view/section.ts'
import type { BoundRoute, View } from '../view/view.ts'

/** A row's columns as text. A column whose value the source did not send is undefined. */
export type RowImage = Readonly<Record<string, string | null | undefined>>

/** An insert has no `before`, a delete has no `after`, and a truncate has neither. */
export interface TableChange {
  /** The table name, spelled as in the routes. */
  readonly table: string
  readonly before?: RowImage
  readonly after?: RowImage
  /** True if it repeats an earlier change, in which case it may lack the routes' columns. */
  readonly echo?: boolean
}

/** The keys and sections of one view that a batch of changes invalidates. It holds no field values. */
export class DirtySet {
  readonly view: View
  readonly keys = new Map<Key, SectionSet>()
  /** For each fan-out route, the column values whose keys have yet to be looked up. */
  readonly fanOuts = new Map<BoundRoute, Set<string>>()
  /** Tables with a change that lacks a route's column. Such a change requires a sweep of the sections that watch them. */
  readonly unroutableTables = new Set<string>()

  constructor(view: View) {
    this.view = view
  }

  get isEmpty(): boolean {
    return this.keys.size + this.fanOuts.size + this.unroutableTables.size === 0
  }

  /** Returns false if the route's column filter excludes the change. */
  add(route: BoundRoute, { table, before, after, echo }: TableChange): boolean {
    if (before && after && canIgnoreUpdate(route, before, after)) return false
    if ((before ?? after)?.[route.column] === undefined && !echo) this.unroutableTables.add(table)

    this.#addValue(route, before?.[route.column])
    this.#addValue(route, after?.[route.column])
    return true
  }

  addKey(key: Key, sections: SectionSet): void {
    this.keys.set(key, (this.keys.get(key) ?? 0n) | sections)
  }

  #addValue(route: BoundRoute, value: string | null | undefined): void {
    if (value === null || value === undefined) return
    if (route.lookup) {
      this.fanOuts.getOrInsertComputed(route, () => new Set()).add(value)
    } else {
      const key = toKey(this.view.keyType, value)
      if (key !== undefined) this.addKey(key, route.section.bit)
    }
  }
}

/** An update may be ignored only if every watched column is present and unchanged. */
function canIgnoreUpdate({ column, columns }: BoundRoute, before: RowImage, after: RowImage): boolean {
  const isUnchanged = (name: string) => before[name] !== undefined && before[name] === after[name]
  return columns !== undefined && isUnchanged(column) && columns.every(isUnchanged)
}
