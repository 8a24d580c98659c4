import pluralize from 'pluralize'
import type { ColumnSchema } from '../../runtime/ports/source-schema.ts'

// The patterns match a name as lower-case words. ` ?` also accepts names such as `passwordhash`, to which
// PostgreSQL folds an unquoted `PasswordHash`, and `shop_orderitem`, which Django derives from `OrderItem`.

/** Converts a name in snake, camel or Pascal case to lower-case words, separated by spaces. */
function toWords(name: string): string {
  return (name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).join(' ').toLowerCase()
}

const getTableWords = (tableName: string) =>
  pluralize.singular(toWords(tableName.split('.').at(-1) as string))

/** Matches words that end in one of `terms`, then any of `suffixes`. In `token count`, the noun is `count`. */
const createNounPattern = (terms: readonly string[], suffixes: string) =>
  new RegExp(`(${terms.join('|')})( ?(${suffixes}))*$`)

const ENCODING_SUFFIXES =
  'hash|hashed|digest|salt|enc|encrypted|plain|plaintext|raw|text|string|value|data|json|hex|pem|md|sha|[bs]?crypt|argon|pbkdf|base|old|new|key|code|number|no'

/** Credentials that a column of a numeric type can hold. */
const NUMERIC_CREDENTIAL = createNounPattern(
  [
    'pass ?(word|wd|phrase|code)s?',
    '(\\b|credit|debit)(card|cc) ?(number|num|no|nr)',
    '\\b(cvv|cvc|ssn|iban|otp|totp|pwd?)',
    '^(pan|pin(?! code))',
    '(card|user|login|security) ?(pan|pin)',
    '(bank ?account|routing|social ?security) ?(number|no)',
    '(security|verification|recovery|backup|reset|activation|auth|authorization) ?codes?',
  ],
  ENCODING_SUFFIXES,
)

/** Credentials only in a column that is not numeric: `max_tokens` is a count, and `salt` may be an ingredient. */
const TEXT_CREDENTIAL = createNounPattern(
  [
    '(token|secret|credential)s?',
    '(api|access|private|signing|encryption|session|auth|activation|reset|recovery|license|master|hmac) ?keys?',
    '(password|security|secret) ?(hint|question|answer|stamp|history)',
    '(otp|mfa|factor) ?seed',
    '(credit|debit) ?card',
    '\\b(salt|jwt|mnemonic|ciphertext|encrypted)',
    '^(encrypted .*|(user )?pass|session ?data)',
    'connection ?string',
  ],
  ENCODING_SUFFIXES,
)

/** Such a column takes its meaning from its table, as in `api_key.value` and `card.number`. */
const GENERIC_COLUMN = /^(key|value|hash|digest|code|number|data)$/
const ACCOUNT_TABLE = /\b(user|account|login)$/

export function isCredentialColumn(tableName: string, { name, category }: ColumnSchema): boolean {
  if (category === 'boolean' || category === 'time') return false
  const [tableWords, columnWords] = [getTableWords(tableName), toWords(name)]
  if (columnWords === 'hash' && ACCOUNT_TABLE.test(tableWords)) return true
  const words = GENERIC_COLUMN.test(columnWords) ? `${tableWords} ${columnWords}` : columnWords
  return NUMERIC_CREDENTIAL.test(words) || (category !== 'number' && TEXT_CREDENTIAL.test(words))
}

const CREDENTIAL_TABLE =
  /(password( ?reset)?|token|secret|credential|(api|access|private) ?key|(otp|mfa) ?device|(recovery|backup) ?code)$/

export const isCredentialTable = (tableName: string) => CREDENTIAL_TABLE.test(getTableWords(tableName))

const TRANSACTION_TABLE = createNounPattern(
  [
    '\\b(order|invoice|payment|purchase|transaction|refund|cart|checkout|shipment|booking|reservation|rental)',
    '\\bline ?item',
  ],
  'line|item|detail|product|entry',
)

const LOG_TABLE = createNounPattern(
  [
    '\\b(audit|event|access|activity|change|error)?log',
    '\\b(event|audit|activity|visit|click|impression|notification|message|session|ledger|movement|page ?view)',
    'history',
  ],
  'entry|record|trail',
)

/** Whether the name suggests business transactions, such as orders, or their lines. */
export const isTransactionTable = (tableName: string) => TRANSACTION_TABLE.test(getTableWords(tableName))

/** Whether the name suggests an append-only record, such as events. */
export const isLogTable = (tableName: string) => LOG_TABLE.test(getTableWords(tableName))

/** A column that marks a row as deleted, and the condition that the other rows meet. */
export interface SoftDeleteFilter {
  readonly column: string
  readonly operator: 'is' | 'is not' | '='
  readonly value: null | true | 0 | 0n
}

const SOFT_DELETE_COLUMN =
  /^(is ?|date ?)?(soft ?)?(deleted|removed|discarded|trashed)( ?(at|on|date|time|timestamp|flag|utc))*$|^(delete|deletion) ?(at|date|time|flag)$/

export const isSoftDeleteColumn = ({ name }: ColumnSchema) => SOFT_DELETE_COLUMN.test(toWords(name))

/** Returns undefined unless the column's name and type together determine which rows are deleted. */
export function getSoftDeleteFilter(columnSchema: ColumnSchema): SoftDeleteFilter | undefined {
  const { name: column, category, isNullable, sqlType } = columnSchema
  if (!isSoftDeleteColumn(columnSchema)) return undefined
  if (category === 'boolean') return { column, operator: 'is not', value: true }
  if (category === 'time' && isNullable) return { column, operator: 'is', value: null }
  if (columnSchema.keyType === 'integer' && !isNullable) {
    return { column, operator: '=', value: sqlType === 'bigint' ? 0n : 0 }
  }
  return undefined
}
