// A large file is too dear to copy before every command. An open descriptor keeps it against removal, and costs nothing.
// A hard link would too, but gzip and others refuse a file that has one.
import { randomUUID } from 'node:crypto'
import { closeSync, constants, fstatSync, openSync, readFileSync, rmSync } from 'node:fs'
import { copyFile } from 'node:fs/promises'
import { join } from 'node:path'
import { READ_FLAGS } from '../../../machine/files.ts'
import { MAX_FILE_BYTES, MAX_LARGE_BYTES, type Version } from './changes.ts'
import { entryBelow, type Keep } from './disk.ts'

/** A large file as it was, in a file of ours that outlasts a crash. */
export type Copy = { path: string; mode: number; file: string }

const MAX_OPEN = 500

/** The large files of a workspace as they were before one call. */
export class LargeFiles {
  readonly copies: Copy[]
  readonly #open = new Map<string, { fd: number; mode: number; size: number; mtimeMs: number }>()

  constructor(copies: Copy[] = []) {
    this.copies = copies
  }

  /** Holds the large files among `paths`. Those that the call names may be written in place, so they are copied to `folder`. */
  async hold(cwd: string, paths: readonly string[], named: ReadonlySet<string>, folder: string): Promise<void> {
    for (const path of paths) {
      const stats = entryBelow(cwd, path)
      if (!stats?.isFile() || stats.size <= MAX_FILE_BYTES || stats.size > MAX_LARGE_BYTES) continue
      const mode = stats.mode & 0o7777
      if (named.has(path)) {
        const file = join(folder, `large-${randomUUID()}`)
        this.copies.push({ path, mode, file })
        await copyFile(join(cwd, path), file, constants.COPYFILE_FICLONE)
      } else if (this.#open.size < MAX_OPEN) {
        const fd = opened(join(cwd, path))
        if (fd !== undefined) this.#open.set(path, { fd, mode, size: stats.size, mtimeMs: stats.mtimeMs })
      }
    }
  }

  /** What `path` held. Nothing if it was not held, or has been written in place. */
  async before(path: string, keep: Keep): Promise<Version | undefined> {
    const copy = this.copies.find((each) => each.path === path)
    if (copy) return { kind: 'file', mode: copy.mode, blob: await keep(readFileSync(copy.file)) }
    const held = this.#open.get(path)
    const now = held && fstatSync(held.fd)
    if (!held || now?.size !== held.size || now.mtimeMs !== held.mtimeMs) return undefined
    return { kind: 'file', mode: held.mode, blob: await keep(readFileSync(held.fd)) }
  }

  /** Whether `path` was written in place and is no smaller, as a database or a log would be. */
  hasGrown(path: string): boolean {
    const held = this.#open.get(path)
    return held !== undefined && fstatSync(held.fd).size >= held.size
  }

  release(): void {
    for (const { fd } of this.#open.values()) closeSync(fd)
    this.#open.clear()
    for (const { file } of this.copies.splice(0)) rmSync(file, { force: true })
  }
}

function opened(file: string): number | undefined {
  try {
    return openSync(file, READ_FLAGS)
  } catch {
    return undefined
  }
}
