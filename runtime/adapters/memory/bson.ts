// The memory adapters store values as BSON, so that reads return the same types as MongoDB does.
import { BSON } from 'mongodb'
import { BSON_OPTIONS, decodeDocument, toEncodable } from '../mongo/encoding.ts'

export const encodeDocument = (document: object) => BSON.serialize(toEncodable(document), BSON_OPTIONS)

export const cloneAsBson = <T extends object>(document: T) => decodeDocument(encodeDocument(document)) as T
