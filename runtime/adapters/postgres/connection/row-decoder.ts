import pg from 'pg'
import { parse as parseArray } from 'postgres-array'
import { parseJson } from '../../../../actors/core/json.ts'
import type { TextResult } from './connection.ts'
import { parseTimestamp } from './parse-timestamp.ts'

type Parser = (text: string) => unknown

const { builtins } = pg.types
const parseText: Parser = (text) => text

/** Every other type stays in PostgreSQL's text format, which keeps decimals and dates exact. */
const PARSERS = new Map<number, Parser>([
  [builtins.BOOL, (text) => text === 't'],
  [builtins.INT2, Number],
  [builtins.INT4, Number],
  [builtins.OID, Number],
  [builtins.INT8, BigInt],
  [builtins.FLOAT4, Number],
  [builtins.FLOAT8, Number],
  [builtins.JSON, parseJson],
  [builtins.JSONB, parseJson],
  [builtins.TIMESTAMPTZ, parseTimestamp],
  [builtins.TIMESTAMP, parseTimestamp],
  [builtins.BYTEA, (text) => Buffer.from(text.slice(2), 'hex')],
])

/** `parseArray` splits only at commas. Another delimiter, such as the `;` of `box`, is swapped with them. */
function createArrayParser(parseElement: Parser, delimiter: string): Parser {
  if (delimiter === ',') return (text) => parseArray(text, parseElement)
  const pattern = new RegExp(`,|${RegExp.escape(delimiter)}`, 'g')
  const swap = (text: string) => text.replace(pattern, (character) => (character === ',' ? delimiter : ','))
  return (text) => parseArray(swap(text), (element) => parseElement(swap(element)))
}

/** Decodes the text results of one database. It looks up each unknown type in the catalog, once. */
export class RowDecoder {
  readonly #parsers = new Map(PARSERS)
  readonly #query: (text: string, values: unknown[]) => Promise<TextResult>

  constructor(query: (text: string, values: unknown[]) => Promise<TextResult>) {
    this.#query = query
  }

  async decode({ fields, rows }: TextResult): Promise<Record<string, unknown>[]> {
    const columns: { name: string; parse: Parser }[] = []
    for (const { name, dataTypeID } of fields) {
      columns.push({ name, parse: this.#parsers.get(dataTypeID) ?? (await this.#resolveParser(dataTypeID)) })
    }
    return rows.map((texts) => {
      const row: Record<string, unknown> = {}
      let index = 0
      for (const { name, parse } of columns) {
        const text = texts[index++] as string | null
        row[name] = text === null ? null : parse(text)
      }
      return row
    })
  }

  /** The oids of arrays and domains differ between databases. */
  async #resolveParser(typeOid: number): Promise<Parser> {
    const { rows } = await this.#query(
      `select typbasetype, case when typinput = 'array_in'::regproc then typelem else 0 end, typdelim
       from pg_type where oid = $1`,
      [typeOid],
    )
    const [baseOid, elementOid] = (rows[0] ?? []).map(Number)
    const delimiter = rows[0]?.[2] as string
    const innerOid = baseOid || elementOid
    const parseInner = innerOid
      ? (this.#parsers.get(innerOid) ?? (await this.#resolveParser(innerOid)))
      : parseText
    const parse = elementOid ? createArrayParser(parseInner, delimiter) : parseInner
    this.#parsers.set(typeOid, parse)
    return parse
  }
}
