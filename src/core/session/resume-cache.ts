// What a session had folded and encoded when it was last closed, kept beside its log so that a resume need not do it
// again. One checksum covers the log's bytes up to there, this build and the cache, so it fits exactly or is not used.
import { readFileSync, readSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { crc32 } from 'node:zlib'
import { attempt } from '../protocol/attempt.ts'
import { FILE_MODE } from './folders.ts'
import type { Chain } from './line-format.ts'
import type { LogFile } from './log-reader.ts'

/** The build puts a digest of its sources here. */
declare const SOURCE_STAMP: string | undefined

/** The file starts with the log's length and the checksum. */
const LENGTH_BYTES = 6
const HEAD_BYTES = LENGTH_BYTES + 4
const READ_BYTES = 256 * 1024

/** The first `offset` bytes of a log, and their CRC-32. */
export interface Extent {
  offset: number
  sum: number
}

interface Contents {
  chain: Chain
  value: unknown
}

export const NOTHING: Extent = { offset: 0, sum: 0 }

export function cachePath(log: string): string {
  return join(dirname(log), 'resume-cache')
}

/** The cache of `log`, if it was made by this build from the very bytes that the log starts with. */
export function readCache(log: LogFile): (Contents & { extent: Extent }) | undefined {
  return attempt(() => {
    const file = readFileSync(cachePath(log.path))
    const offset = file.readUIntBE(0, LENGTH_BYTES)
    const extent = extended(log.fd, NOTHING, offset)
    const contents = file.subarray(HEAD_BYTES)
    if (extent.offset !== offset || sealOf(extent, contents) !== file.readUInt32BE(LENGTH_BYTES)) return undefined
    return { ...(process.getBuiltinModule('node:v8').deserialize(contents) as Contents), extent }
  })
}

/** Replaces the cache of a log that is locked. It is not synced, and a failure costs only time. */
export function writeCache(log: LogFile, extent: Extent, contents: Contents): void {
  const path = cachePath(log.path)
  const draft = `${path}.new`
  try {
    const bytes = process.getBuiltinModule('node:v8').serialize(contents)
    const head = Buffer.alloc(HEAD_BYTES)
    head.writeUInt32BE(sealOf(extent, bytes), head.writeUIntBE(extent.offset, 0, LENGTH_BYTES))
    writeFileSync(draft, head, { mode: FILE_MODE })
    writeFileSync(draft, bytes, { flag: 'a' })
    renameSync(draft, path)
  } catch {
    attempt(() => rmSync(draft))
  }
}

/** `extent`, taken on to the offset `to` or to the end of the file. */
export function extended(fd: number, { offset, sum }: Extent, to: number): Extent {
  const buffer = Buffer.allocUnsafe(Math.min(to - offset, READ_BYTES))
  while (offset < to) {
    const count = readSync(fd, buffer, 0, Math.min(to - offset, buffer.length), offset)
    if (count === 0) break
    sum = crc32(buffer.subarray(0, count), sum)
    offset += count
  }
  return { offset, sum }
}

function sealOf({ sum }: Extent, contents: Uint8Array): number {
  return crc32(contents, crc32(`${typeof SOURCE_STAMP === 'string' ? SOURCE_STAMP : ''} ${process.version}`, sum))
}
