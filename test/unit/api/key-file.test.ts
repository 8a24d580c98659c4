import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { readKeyFile } from '../../../api/cli/common/key-file.ts'

const tempDirectory = await mkdtemp(join(tmpdir(), 'thor-keys-'))
afterAll(() => rm(tempDirectory, { recursive: true }))

async function readKeys(content, { type = 'integer', ...options } = {}) {
  const path = join(tempDirectory, 'keys.csv')
  await writeFile(path, content)
  return Array.fromAsync(readKeyFile(path, type, options))
}

const LARGE_KEY = '9007199254740993'

test.each([
  ['no header', `1\n${LARGE_KEY}`],
  ['a header', `상품번호\n1\n${LARGE_KEY}\n`],
  ['mixed line endings and a byte-order mark', `\ufeff1\r\n\n${LARGE_KEY}\r`],
  ['UTF-16', Buffer.from(`\ufeffproduct_no\r\n1\r\n${LARGE_KEY}\r\n`, 'utf16le')],
  ['blank rows, quotes, spaces and zeros', `\n,\n "001" \n\n\u00a0${LARGE_KEY},\n`],
  [
    'tabs, and commas in its text',
    `name\tno\na, b\t1\nc\t${LARGE_KEY}\n`,
    { column: 'no', delimiter: 'tab' },
  ],
  ['a title and a selected column', `Report\nname;No\n"a;b";1\nc;${LARGE_KEY}\n`, { column: 'no' }],
  ['semicolons and decimal commas', `name;no;price\na;1;12,50\nb, c;${LARGE_KEY};3,00\n`, { column: 'no' }],
  ['tabs and an empty first cell', `name, full\tno\n\t1\na;b\t${LARGE_KEY}\n`, { column: 'no' }],
  ['a sep= line', `sep=,\r\nno\r\n1\r\n${LARGE_KEY}\r\n`],
  ['a sep= line that names an unusual delimiter', `sep=:\nname:no\na:1\nb:${LARGE_KEY}`, { column: 'no' }],
  ['titles above a header', `Report 2026\nProducts, by name\n\nno\n1\n${LARGE_KEY}\n`],
  ['a dated title and no header', `Exported 2026-03-01 09:30\n1\n${LARGE_KEY}\n`],
  ['text formulas and prefixes', `="1"\n'${LARGE_KEY}\n`],
  ['a multi-line cell', `no,note\n1,"a\n2,b"\n${LARGE_KEY},5" pot\n`, { column: 'no' }],
])('reads a file with %s', async (_, content, options) => {
  expect(await readKeys(content, options)).toEqual(['1', LARGE_KEY])
})

test.each(['1001.0', '1001,00', '1001.000', '1,001', '1.001', '1\u202f001', "1'001", '1,001.00', '１００１'])(
  'the cell %s is the key 1001',
  async (cell) => {
    expect(await readKeys(`id\tname\n${cell}\tKettle\n`, { column: 'id' })).toEqual(['1001'])
  },
)

test('a UUID may have braces, or lack hyphens', async () => {
  const uuid = 'ab5f1c1e-7a54-4c57-9d0e-3f1f0f6f2a01'
  const content = `Books\nid\n{${uuid.toUpperCase()}}\n${uuid.replaceAll('-', '')}\n`
  expect(await readKeys(content, { type: 'uuid' })).toEqual([uuid, uuid])
})

test('a text key keeps its number format, and the delimiters that the file does not use', async () => {
  const content = 'sku;name\n1001.0;a\n007,x|y;b\n'
  expect(await readKeys(content, { type: 'text', column: 'sku' })).toEqual(['1001.0', '007,x|y'])
})

test('reads past the bytes from which it detects the layout', async () => {
  const content = `name;no\n${'"a;\nb";7\n'.repeat(20_000)}`
  expect(await readKeys(content, { column: 'no' })).toEqual(Array(20_000).fill('7'))
})

test('a file of text keys has a header only if `column` is set', async () => {
  expect(await readKeys('slug\n"a,b"\n', { type: 'text' })).toEqual(['slug', 'a,b'])
  expect(await readKeys('slug\n"a,b"\n', { type: 'text', column: 'slug' })).toEqual(['a,b'])
})

test.each([
  ['1.23E+11\n2\n', /line 1: A spreadsheet has rounded/],
  ['no\n1\n\n2.5\n', /line 4: The key "2.5" must be an integer/],
  ['P100\n2\n', /line 1: The key "P100"/],
  ['P7\n2\n', /line 1: The key "P7"/],
  ['product_id\nKettle\n2\n', /line 2: The key "Kettle"/],
  ['l\n2\n', /line 1: The key "l"/],
  ['Products\nid\n1O01\n2\n', /line 3: The key "1O01"/],
  ['Products\nSKU 1001\n2\n', /line 2: The key "SKU 1001"/],
  ['ab5f1c1e-7a54-4c57-9d0e\nid\n', /line 1: The key "ab5f1c1e/, { type: 'uuid' }],
  ['"1,000"\n', /line 1: The key "1,000" may be 1 or 1000/],
  ['100 200\n', /line 1: The key "100 200" must be an integer/],
  ['9007199254740992.0\n', /line 1: .* keeps only 15 digits/],
  ['4,00638E+12;\n', /line 1: A spreadsheet has rounded/, { type: 'text', delimiter: ';' }],
  ['no\n1,001\n', /line 2: The row has 2 cells; expected 1/, { column: 'no' }],
  ['no,,\n1,001,\n', /line 2: The row has 2 cells; expected 1/, { column: 'no' }],
  ['no,name\n1,001,Kettle\n', /line 2: The row has 3 cells; expected 2/, { column: 'no' }],
  ['no;name\na,Kettle\n', /line 2: The row has 1 cells; expected 2/, { type: 'text', column: 'no' }],
  ['no,stock\n,5\n', /line 1: The row has 2 columns; expected 1/],
  ['no,No\n1,2\n', /several columns named "no"/, { column: 'no' }],
  ['no,name\n1,"Kettle\n2,"Pan"\n', /Invalid Closing Quote.* line 3/, { column: 'no' }],
  ['#N/A\n2\n', /line 1: The key "#N\/A"/],
  ['1\ntotal\n', /line 2: The key "total"/],
  ['1,234\n', /line 1: The row has 2 columns; expected 1/],
  ['name,no\napple, 5,1\n', /line 2: The row has 3 cells; expected 2/, { column: 'no' }],
  ['name,no\napple,\n', /line 2: The key is empty/, { column: 'no' }],
  ['name\napple\n', /no column "no"/, { column: 'no' }],
  ['product_no\n', /no keys/],
  ['1\n"2\n', /Cannot read .*Quote Not Closed/],
  [Buffer.from('café\n', 'latin1'), /line 1: The key "caf\ufffd" is not valid UTF-8/, { type: 'text' }],
])('%j is rejected', async (content, message, options) => {
  await expect(readKeys(content, options)).rejects.toThrow(message)
})
