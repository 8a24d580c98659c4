// The shop's reserved products are always live, and the traffic does not change them.

/** Enough products to cover every partition. */
export const PROBE_KEYS = Array.from({ length: 16 }, (_, index) => String(index + 1))
export const HIGHWAY_KEY = '17'
export const READ_ORDER_KEY = '18'
export const CORRUPTED_KEY = '19'
/** The sale of this product ends a few hours after the run starts. */
export const EXPIRING_KEY = '20'
