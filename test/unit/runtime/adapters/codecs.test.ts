import { gzipSync, zstdCompressSync } from 'node:zlib'
import kafkajs from 'kafkajs'
import { compressFrameSync } from 'lz4-napi'
import { compressSync } from 'snappy'
import { describe, expect, test } from 'vitest'
import {
  BatchTooLargeError,
  MAX_BATCH_BYTES,
  registerCodecs,
} from '../../../../runtime/adapters/kafka/codecs.ts'

const BLOCK_BYTES = 1 << 17

const splitIntoBlocks = (bytes) =>
  Array.from({ length: Math.ceil(bytes.length / BLOCK_BYTES) }, (_, index) =>
    bytes.subarray(index * BLOCK_BYTES, (index + 1) * BLOCK_BYTES),
  )

function compressXerial(bytes) {
  const blocks = splitIntoBlocks(bytes).map((block) => compressSync(block))
  const encodeLength = ({ length }) => Buffer.from(length.toString(16).padStart(8, '0'), 'hex')
  const header = Buffer.from('\x82SNAPPY\0\0\0\0\x01\0\0\0\x01', 'latin1')
  return Buffer.concat([header, ...blocks.flatMap((block) => [encodeLength(block), block])])
}

registerCodecs()

describe.each([
  ['gzip', 'GZIP', (bytes) => gzipSync(bytes, { level: 1 })],
  ['snappy', 'Snappy', compressSync],
  ["Java's snappy", 'Snappy', compressXerial],
  ['lz4', 'LZ4', compressFrameSync],
  [
    'lz4 with checksums',
    'LZ4',
    (bytes) => compressFrameSync(bytes, { blockChecksums: true, contentChecksum: true }),
  ],
  ['zstd', 'ZSTD', (bytes) => zstdCompressSync(bytes)],
])('%s', (_, type, compress) => {
  const decompress = async (bytes) =>
    kafkajs.CompressionCodecs[kafkajs.CompressionTypes[type]]().decompress(bytes)

  test('decompresses a batch within the size limit', async () => {
    const bytes = Buffer.concat([
      Buffer.alloc(BLOCK_BYTES, 'a'),
      Buffer.alloc(5 << 20, 'b'),
      Buffer.from('c'),
    ])
    expect(bytes.equals(await decompress(compress(bytes)))).toBe(true)
  })

  test('rejects a batch above the size limit', () =>
    expect(decompress(compress(Buffer.alloc(MAX_BATCH_BYTES + 1)))).rejects.toThrow(BatchTooLargeError))
})
