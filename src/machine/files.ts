import { closeSync, constants, lstatSync, openSync, readdirSync, readFileSync, readSync, type Stats } from 'node:fs'
import { mkdir, open, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { codeOf, RepriseError } from '../protocol/errors.ts'

// Callers give real paths. If a link or a pipe has taken the file's place since, it is neither followed nor waited for.
export const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK
const SYNC_BYTES = 256 * 1024
const CHUNK_BYTES = 4 * 1024 * 1024

/** What is at `path` itself, if anything. Unlike `visibleEntry`, it fails where it cannot tell. */
export function entryAt(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false })
  } catch (error) {
    if (codeOf(error) === 'ENOTDIR') return undefined
    throw error
  }
}

/** What kind of entry this is, in words: "a folder", "a pipe". */
export function kindOf(stats: Stats): string {
  if (stats.isFile()) return 'a file'
  if (stats.isDirectory()) return 'a folder'
  if (stats.isFIFO()) return 'a pipe'
  if (stats.isSocket()) return 'a socket'
  return stats.isSymbolicLink() ? 'a symlink that does not resolve' : 'a device'
}

/** A value that differs once the file has been changed or replaced. */
export function stampOf(stats: Stats | undefined): string {
  return stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` : 'absent'
}

/** A regular file's content, in chunks of at most 4 MB. A small file costs no trip to the thread pool. */
export async function* chunksOf(path: string, { size }: Stats, signal?: AbortSignal): AsyncGenerator<Buffer> {
  // Files under /proc claim to be empty, and some have no end.
  if (size > 0 && size <= SYNC_BYTES) {
    yield readSmall(path, size)
    return
  }
  const handle = await open(path, READ_FLAGS)
  yield* handle.createReadStream({ highWaterMark: CHUNK_BYTES, signal })
}

/** The first `limit` bytes of a regular file. */
export async function readStart(path: string, stats: Stats, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = []
  let length = 0
  for await (const chunk of chunksOf(path, stats)) {
    chunks.push(chunk)
    length += chunk.length
    if (length >= limit) break
  }
  return Buffer.concat(chunks, Math.min(length, limit))
}

function readSmall(path: string, size: number): Buffer {
  const descriptor = openSync(path, READ_FLAGS)
  try {
    // One byte more tells whether it still has the size that it had, which spares asking for that again.
    const buffer = Buffer.allocUnsafe(size + 1)
    const read = readSync(descriptor, buffer)
    return read === size
      ? buffer.subarray(0, size)
      : Buffer.concat([buffer.subarray(0, read), readFileSync(descriptor)])
  } finally {
    closeSync(descriptor)
  }
}

/**
 * Puts `bytes` at the real path `path` in one step, with the mode and owner of the file that `previous` describes.
 * It fails with `FILE_CHANGED` if that is no longer what is there.
 */
export async function replaceFile(
  path: string,
  bytes: Uint8Array,
  previous: Stats | undefined,
  signal?: AbortSignal,
): Promise<void> {
  if (!previous) await mkdir(dirname(path), { recursive: true })
  const draft = join(dirname(path), `.reprise-${crypto.randomUUID()}.tmp`)
  const handle = await open(draft, 'wx', previous ? 0o600 : 0o666)
  try {
    await handle.writeFile(bytes)
    if (previous) {
      // Only root may give a file away, and some file systems have no owners.
      await handle
        .chown(previous.uid, previous.gid)
        .catch(() => handle.chown(-1, previous.gid))
        .catch(() => {})
      await handle.chmod(previous.mode & 0o7777)
    }
    await handle.sync()
    signal?.throwIfAborted()
    if (stampOf(entryAt(path)) !== stampOf(previous)) {
      throw new RepriseError('FILE_CHANGED', 'another program changed it meanwhile. Read it again')
    }
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  } finally {
    await handle.close()
  }
}

/** The names in a folder, or none. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder)
  } catch {
    return []
  }
}
