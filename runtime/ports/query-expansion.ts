/** A section's query with the columns that its wildcards selected when its definition was first deployed. */
export interface QueryExpansionRecord {
  /** `<view>/<definition>/<section>` */
  readonly id: string
  /** Replaces `BatchQuery.fragments`. The values of the parameters are not stored. */
  readonly fragments: readonly string[]
}
