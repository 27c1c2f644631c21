import {
  accessSync,
  closeSync,
  constants,
  type Dirent,
  fchmodSync,
  fchownSync,
  fsync,
  lstatSync,
  openSync,
  promises,
  readdirSync,
  readFileSync,
  readSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import type { NativeFiles } from 'fs-native-extensions'
import { attempt } from '../core/protocol/attempt.ts'
import { codeOf, RepriseError } from '../core/protocol/errors.ts'
import type { FileInfo, FileKind, MachineDriver } from '../core/protocol/machine.ts'
import { inRealFolder, openReal, READ_FLAGS, withinReal } from './no-links.ts'
import { realPath } from './paths.ts'

const SYNC_BYTES = 256 * 1024
/** Enough to keep the thread pool busy, and few enough that what was checked is acted on at once. */
const AT_ONCE = 16
const CHUNK_BYTES = 4 * 1024 * 1024
const KINDS: Readonly<Record<number, FileKind>> = {
  [constants.S_IFREG]: 'file',
  [constants.S_IFDIR]: 'folder',
  [constants.S_IFLNK]: 'link',
  [constants.S_IFIFO]: 'pipe',
  [constants.S_IFSOCK]: 'socket',
}
const sync = promisify(fsync)

/** What is at `path` itself, if anything. Unlike `visibleEntry`, it fails where it cannot tell. */
export function entryAt(path: string, look = lstatSync): Stats | undefined {
  try {
    return look(path, { throwIfNoEntry: false })
  } catch (error) {
    if (codeOf(error) === 'ENOTDIR') return undefined
    throw error
  }
}

/** `stats` as plain data. */
export function infoOf(stats: Stats): FileInfo {
  const { size, mode, nlink } = stats
  const kind = KINDS[mode & constants.S_IFMT] ?? 'device'
  return { kind, size, mode: mode & 0o7777, links: nlink, version: stampOf(stats) }
}

type Files = Pick<Required<MachineDriver>, 'realPath' | 'stat' | 'list' | 'read' | 'write' | 'remove'>

/** The files of this computer. What is cheap is done at once, which spares a step its trips to the thread pool. */
export const localFiles: Files = {
  realPath,
  stat(path, { follow } = {}) {
    const stats = entryAt(path, follow ? statSync : lstatSync)
    return stats && infoOf(stats)
  },
  list(folder, { isReal } = {}) {
    const list = (path: string): { name: string; isFolder: boolean }[] =>
      entriesIn(path).map((each) => ({ name: each.name, isFolder: each.isDirectory() }))
    if (!isReal) return list(folder)
    return withinReal(folder, async (held) => list(held)).catch((error) =>
      codeOf(error) === 'FILE_CHANGED' ? Promise.reject(error) : [],
    )
  },
  read: (path, { size = 0, signal } = {}) => chunksOf(path, size, signal),
  ...changesWhile(undefined),
}

/** The changes to this computer's files, which fail once `lease` is gone. */
export function changesWhile(lease: string | undefined): Pick<Files, 'write' | 'remove'> {
  const hold = (): void => {
    if (lease && !entryAt(lease)) throw new RepriseError('ABORTED', 'the workspace has been taken over')
  }
  return {
    async write(path, bytes, { expected, mode, signal } = {}) {
      const previous = entryAt(path)
      hold()
      if (expected !== undefined && (expected ?? stampOf(undefined)) !== stampOf(previous)) throw changed()
      if (previous) requireWritable(path)
      // Asked again once the draft is written, which then lies in the folder that the lease was for.
      const throwIfAborted = (): void => {
        hold()
        signal?.throwIfAborted()
      }
      await inRealFolder(path, (held) => replaceFile(held, bytes, previous, { throwIfAborted }, mode), !previous)
    },
    async remove(path, { expected } = {}) {
      const found = entryAt(path)
      hold()
      if (expected !== undefined && expected !== stampOf(found)) throw changed()
      await inRealFolder(path, found?.isDirectory() ? promises.rmdir : promises.unlink)
    },
  }
}

/** A rename needs no right to the file itself, and its refusal for the folder would seem to be about the file. */
function requireWritable(path: string): void {
  accessSync(path, constants.W_OK)
  try {
    accessSync(dirname(path), constants.W_OK)
  } catch (cause) {
    throw new RepriseError('FILE_READ_ONLY', 'its folder is not writable. Change it in place with a command', { cause })
  }
}

function changed(): RepriseError {
  return new RepriseError('FILE_CHANGED', 'another program changed it meanwhile. Read it again')
}

/** A value that differs once the file has been changed or replaced. */
export function stampOf(stats: Stats | undefined): string {
  return stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` : 'absent'
}

/** A regular file's content, in chunks of at most 4 MB. A small file costs no trip to the thread pool. */
async function* chunksOf(path: string, size: number, signal?: AbortSignal): AsyncGenerator<Buffer> {
  // Files under /proc claim to be empty, and some have no end.
  if (size > 0 && size <= SYNC_BYTES) {
    yield readSmall(path, size)
    return
  }
  const handle = await inRealFolder(path, (held) => promises.open(held, READ_FLAGS))
  yield* handle.createReadStream({ highWaterMark: CHUNK_BYTES, signal })
}

/** The first `limit` bytes of `source`. The rest is not read. */
export async function takeBytes(source: AsyncIterable<Buffer>, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = []
  let length = 0
  for await (const chunk of source) {
    chunks.push(chunk)
    length += chunk.length
    if (length >= limit) break
  }
  return Buffer.concat(chunks, Math.min(length, limit))
}

function readSmall(path: string, size: number): Buffer {
  const descriptor = openReal(path)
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
 * Puts `bytes` at the real path `path` in one step, with the mode, owner and attributes of the file that `previous` describes.
 * It fails with `FILE_CHANGED` if that is no longer what is there.
 */
export async function replaceFile(
  path: string,
  bytes: Uint8Array,
  previous: Stats | undefined,
  signal?: Pick<AbortSignal, 'throwIfAborted'>,
  newMode?: number,
): Promise<void> {
  if (!previous) await promises.mkdir(dirname(path), { recursive: true })
  const check = (): void => {
    signal?.throwIfAborted()
    if (stampOf(entryAt(path)) !== stampOf(previous)) throw changed()
  }
  await replaceFiles([{ path, bytes, owner: previous, mode: previous?.mode ?? newMode, check }])
}

/** What a real path is to hold. `check` is called just before it is replaced, and may throw. */
export interface Replacement {
  path: string
  bytes: Uint8Array
  owner?: Stats
  mode?: number
  check(): void
}

/** Replaces each file in one step. All are written before any is synced, which costs a fraction of taking turns. */
export async function replaceFiles(files: readonly Replacement[]): Promise<void> {
  const drafts: { file: Replacement; draft: string; descriptor: number }[] = []
  const native = files.some(({ owner }) => owner) ? await import('fs-native-extensions') : undefined
  try {
    for (const file of files) {
      const draft = join(dirname(file.path), `.reprise-${crypto.randomUUID()}.tmp`)
      const descriptor = openSync(draft, 'wx', file.mode === undefined ? 0o666 : 0o600)
      drafts.push({ file, draft, descriptor })
      writeFileSync(descriptor, file.bytes)
      if (native && file.owner) attempt(() => copyAttributes(native.default, file.path, descriptor))
      if (file.owner) giveTo(descriptor, file.owner)
      if (file.mode !== undefined) fchmodSync(descriptor, file.mode & 0o7777)
    }
    await concurrently(drafts, ({ descriptor }) => sync(descriptor))
    await concurrently(drafts, ({ file, draft }) => {
      file.check()
      return promises.rename(draft, file.path)
    })
  } catch (error) {
    for (const { draft } of drafts) rmSync(draft, { force: true })
    throw error
  } finally {
    for (const { descriptor } of drafts) closeSync(descriptor)
  }
}

/** Acts on several items at a time. After a failure it starts no more, and waits for those under way. */
export async function concurrently<T>(
  items: readonly T[],
  act: (item: T) => Promise<unknown>,
  atOnce = AT_ONCE,
): Promise<void> {
  const queue = items.values()
  const errors: unknown[] = []
  async function drain(): Promise<void> {
    for (const item of queue) if (errors.length === 0) await act(item)
  }
  const lanes = Array.from({ length: Math.min(atOnce, items.length) }, () =>
    drain().catch((error) => errors.push(error)),
  )
  await Promise.all(lanes)
  if (errors.length > 0) throw errors[0]
}

/** Extended attributes, among which Linux keeps ACLs. Those that vouch for the old content stay behind. */
function copyAttributes(native: NativeFiles, from: string, to: number): void {
  const source = openSync(from, READ_FLAGS)
  try {
    for (const name of native.listAttrsSync(source)) {
      const value = /^security\.(?!selinux$)/.test(name) ? null : native.getAttrSync(source, name)
      if (value) attempt(() => native.setAttrSync(to, name, value))
    }
  } finally {
    closeSync(source)
  }
}

/** Only root may give a file away, and some file systems have no owners. */
function giveTo(descriptor: number, { uid, gid }: Stats): void {
  for (const user of [uid, -1]) {
    try {
      fchownSync(descriptor, user, gid)
      return
    } catch {}
  }
}

/** The names in a folder, or none. */
export function namesIn(folder: string): string[] {
  return attempt(() => readdirSync(folder)) ?? []
}

/** The same, each with its kind. */
export function entriesIn(folder: string): Dirent[] {
  return attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []
}
