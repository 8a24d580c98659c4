export const DUPLICATE_OBJECT = '42710'
export const UNDEFINED_OBJECT = '42704'
/** Also raised for a table with row-level security. */
export const INSUFFICIENT_PRIVILEGE = '42501'
export const OBJECT_IN_USE = '55006'
export const LOCK_NOT_AVAILABLE = '55P03'
/** The class of all errors about a value, such as an overflow or invalid text. */
export const DATA_EXCEPTION = '22'
/** The class of all errors about a statement, such as an unknown column or a missing privilege. */
export const SYNTAX_OR_ACCESS_ERROR = '42'

/** `prefix` is an SQLSTATE code, or its two-character class. */
export const hasSqlState = (error: unknown, prefix: string): boolean =>
  error instanceof Error && 'code' in error && String(error.code).startsWith(prefix)
