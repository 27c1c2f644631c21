// Files by names that need not be UTF-8. A raw path has one character for each of its bytes.
import fs, { type Dirent, type Stats } from 'node:fs'
import { attempt } from '../../core/protocol/attempt.ts'
import { codeOf } from '../../core/protocol/errors.ts'

export function rawOf(path: string): string {
  return Buffer.from(path).toString('latin1')
}

export function bytesOf(raw: string): Buffer {
  return Buffer.from(raw, 'latin1')
}

export function textOf(raw: string): string {
  return bytesOf(raw).toString()
}

/** What a link or a copy keeps of a file, and a write does not. */
export function markOf(stats: Stats): string {
  return stats.isDirectory() ? 'folder' : `${stats.size}:${Math.floor(stats.mtimeMs + 0.005)}`
}

export function statsAt(raw: string): Stats | undefined {
  return attempt(() => fs.lstatSync(bytesOf(raw), { throwIfNoEntry: false }))
}

export function entriesAt(raw: string): Dirent[] {
  return attempt(() => fs.readdirSync(bytesOf(raw), { withFileTypes: true, encoding: 'latin1' })) ?? []
}

export function below(folder: string, name: string): string {
  return folder ? `${folder}/${name}` : name
}

/** Whether one file is a link to, or a copy of, the other. */
export function isTwin(a: Stats, b: Stats): boolean {
  if (a.ino === b.ino && a.dev === b.dev) return true
  return a.mode === b.mode && a.size === b.size && Math.abs(a.mtimeMs - b.mtimeMs) < 0.005
}

/** Makes a folder with the mode of another, which its owner can fill. */
export function makeFolder(raw: string, { mode }: Stats): void {
  fs.mkdirSync(bytesOf(raw), (mode & 0o7777) | 0o700)
}

/** False where the file system or the file's owner allows no link. */
export function linkFile(from: string, to: string): boolean {
  try {
    fs.linkSync(bytesOf(from), bytesOf(to))
    return true
  } catch (error) {
    return codeOf(error) === 'EEXIST'
  }
}

/** Copies a file or a symlink with its time. It appears whole or not at all. */
export function copyFile(from: string, to: string, stats: Stats): void {
  const draft = bytesOf(`${to.slice(0, to.lastIndexOf('/'))}/.reprise-copy.tmp`)
  fs.rmSync(draft, { force: true })
  if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(bytesOf(from), 'buffer'), draft)
  else fs.copyFileSync(bytesOf(from), draft, fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL)
  fs.lutimesSync(draft, stats.atimeMs / 1000, stats.mtimeMs / 1000)
  fs.renameSync(draft, bytesOf(to))
}

/** Adds all that is in one folder to another, by a link where `links` says so and that works. */
export function copyTree(from: string, to: string, links: (raw: string) => boolean): void {
  const stats = statsAt(from)
  if (stats?.isDirectory()) {
    if (!statsAt(to)) makeFolder(to, stats)
    for (const { name } of entriesAt(from)) copyTree(`${from}/${name}`, `${to}/${name}`, links)
  } else if (stats?.isSymbolicLink() || (stats?.isFile() && !(links(from) && linkFile(from, to))))
    copyFile(from, to, stats)
}

export function remove(raw: string): void {
  fs.rmSync(bytesOf(raw), { recursive: true, force: true })
}

export function removeIfEmpty(raw: string): void {
  if (statsAt(raw)?.isDirectory() && entriesAt(raw).length === 0) fs.rmdirSync(bytesOf(raw))
}

export function rename(from: string, to: string): void {
  fs.renameSync(bytesOf(from), bytesOf(to))
}
