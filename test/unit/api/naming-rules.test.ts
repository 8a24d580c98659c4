import { expect, test } from 'vitest'
import {
  getSoftDeleteFilter,
  isCredentialColumn,
  isCredentialTable,
  isLogTable,
  isTransactionTable,
} from '../../../api/scaffold/naming-rules.ts'

const splitNames = (text) => text.trim().split(/\s+/)

/** Parses `[table.]column[:category]`. */
function isCredential(description) {
  const [, table = 'item', name, category = 'other'] = /^(?:(\w+)\.)?(\w+)(?::(\w+))?$/.exec(description)
  return isCredentialColumn(table, { name, category })
}

test('credential columns are recognized in every case style', () => {
  const columns = splitNames(`
    password password_hash passwordHash PasswordHash passwordhash PASSWORD_HASH hashed_password encrypted_password
    password_digest password_salt password_md5 passwd pwd user_pass salt reset_password_token refreshToken accesstoken
    api_key APIKey apiKeyHash stripe_secret_key client_secret otp_secret private_key_pem SecurityStamp recovery_codes
    card_number cardNumber:number CreditCardNumber cc_num cvv:number cvv2 pin:number pin_hash ssn iban session_data
    pw_hash password_argon2 password_crypt phone_encrypted users.hash api_keys.value authtoken_token.key card.number`)
  expect(columns.filter((column) => !isCredential(column))).toEqual([])
})

test('similar names are not credentials', () => {
  const columns = splitNames(`
    card_title card_type card_last4 tokenizer token_count:number max_tokens:number token_type token_symbol secretary
    secret_santa_name is_secret:boolean has_password:boolean password_changed_at:time password_policy api_key_id
    public_key sort_key key hash content_hash salt:number basalt pin_code map_pin japan compass season_pass
    discard_number postal_code phone_number email setting.value currency.code invoice.number`)
  expect(columns.filter(isCredential)).toEqual([])
})

const isUnbounded = (name) => isTransactionTable(name) || isLogTable(name)

test('transaction and log tables are recognized', () => {
  const tables =
    splitNames(`orders sales.Orders order_items InvoiceLine shop_orderitem cart_line_item payments
    order_details audit_log auditlog django_admin_log auditlog_logentry price_history user_events PageViews`)
  expect(tables.filter((table) => !isUnbounded(table))).toEqual([])
})

test('similar table names are not', () => {
  const tables = splitNames(
    'catalog blog dialog border recorder payment_method order_status event_type review',
  )
  expect(tables.filter((table) => isUnbounded(table) || isCredentialTable(table))).toEqual([])
})

test.each([
  ['deletedAt', 'time', true, 'is'],
  ['date_deleted', 'time', true, 'is'],
  ['IsDeleted', 'boolean', false, 'is not'],
  ['deleted_at', 'time', false, undefined],
  ['deleted', 'other', false, undefined],
  ['deleted_by', 'other', true, undefined],
  ['can_be_deleted', 'boolean', false, undefined],
])('the filter on %s (%s, nullable: %s) has the operator %s', (name, category, isNullable, operator) => {
  expect(getSoftDeleteFilter({ name, category, isNullable })?.operator).toBe(operator)
})
