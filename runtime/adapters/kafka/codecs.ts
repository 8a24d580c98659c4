// External producers choose the compression, and kafkajs supports only gzip. Thor does not compress.
import { promisify } from 'node:util'
import { unzip, zstdDecompress } from 'node:zlib'
import kafkajs from 'kafkajs'
import { decompressFrame } from 'lz4-napi'
import { uncompress } from 'snappy'

/** Decompressed size limit. A 1 MB batch whose messages each embed a schema can expand 100-fold. */
export const MAX_BATCH_BYTES = 128 << 20

/** The Java client's snappy framing: this magic, two version numbers, then length-prefixed blocks. */
const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1')
const XERIAL_HEADER_BYTES = 16
const LZ4_MAX_RATIO = 255

const { CompressionCodecs: codecs, CompressionTypes } = kafkajs
const gzip = codecs[CompressionTypes.GZIP]()

/**
 * A few kilobytes can expand to gigabytes, so each codec throws this without decompressing the whole batch.
 */
export class BatchTooLargeError extends Error {
  override name = 'BatchTooLargeError'

  constructor(limit = `${MAX_BATCH_BYTES} bytes once decompressed`) {
    super(`Record batch exceeds the limit of ${limit}. The message value is the raw batch.`)
  }
}

function assertWithinSizeLimit(byteCount: number): void {
  if (byteCount > MAX_BATCH_BYTES) throw new BatchTooLargeError()
}

function limitOutputSize(decompress: (bytes: Buffer, limit: { maxOutputLength: number }) => Promise<Buffer>) {
  return (bytes: Buffer) =>
    decompress(bytes, { maxOutputLength: MAX_BATCH_BYTES }).catch((error) => {
      throw error.code === 'ERR_BUFFER_TOO_LARGE' ? new BatchTooLargeError() : error
    })
}

async function decompressSnappy(bytes: Buffer): Promise<Buffer> {
  const isFramed = bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)
  const blocks = isFramed ? [...splitXerialBlocks(bytes)] : [bytes]
  assertWithinSizeLimit(blocks.reduce((sum, block) => sum + readSnappySize(block), 0))
  return Buffer.concat(await Promise.all(blocks.map((block) => uncompress(block) as Promise<Buffer>)))
}

function* splitXerialBlocks(bytes: Buffer): Generator<Buffer> {
  for (let start = XERIAL_HEADER_BYTES; start < bytes.length;) {
    const end = start + 4 + bytes.readUInt32BE(start)
    yield bytes.subarray(start + 4, end)
    start = end
  }
}

/** A snappy block starts with its decompressed size as a varint. */
function readSnappySize(block: Buffer): number {
  const varintBytes = block.subarray(0, block.findIndex((byte) => byte < 128) + 1)
  return varintBytes.reduceRight((size, byte) => size * 128 + (byte & 127), 0)
}

/**
 * The content size of an LZ4 frame is optional, so every block is counted as full, as all but the last are.
 */
function decompressLz4(bytes: Buffer): Promise<Buffer> {
  const flags = bytes.readUInt8(4)
  const maxBlockBytes = 1 << (8 + 2 * ((bytes.readUInt8(5) >> 4) & 7))
  const [checksumBytes, sizeBytes, dictionaryBytes] = [flags & 16 && 4, flags & 8 && 8, flags & 1 && 4]
  let size = 0
  for (let start = 7 + sizeBytes + dictionaryBytes; ;) {
    const length = bytes.readUInt32LE(start) & 0x7fffffff
    if (length === 0) return decompressFrame(bytes)
    size += Math.min(maxBlockBytes, length * LZ4_MAX_RATIO)
    assertWithinSizeLimit(size)
    start += 4 + length + checksumBytes
  }
}

export function registerCodecs(): void {
  codecs[CompressionTypes.GZIP] = () => ({ ...gzip, decompress: limitOutputSize(promisify(unzip)) })
  codecs[CompressionTypes.Snappy] = () => ({ decompress: decompressSnappy })
  codecs[CompressionTypes.LZ4] = () => ({ decompress: decompressLz4 })
  codecs[CompressionTypes.ZSTD] = () => ({ decompress: limitOutputSize(promisify(zstdDecompress)) })
}
