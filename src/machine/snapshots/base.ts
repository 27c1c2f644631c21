// A base is a git index of the store's own that never changes, with a file of notes for what an index cannot say.

import { randomUUID } from 'node:crypto'
import { accessSync, constants, existsSync, readFileSync, type Stats, statSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import type { Version } from '../../core/protocol/snapshots.ts'
import { writePrivate } from '../private-file.ts'
import { CLOCK_TICK_MS, parentOf } from './changes.ts'
import { entryOf, type IndexFile, parseIndex } from './index-file.ts'
import type { ObjectStore } from './object-store.ts'

/** A version in the store. Its `size` is that on disk, which git's object lacks if line ends were converted. */
export type Stored = Version & { size?: number }

export interface Base {
  name: string
  index: IndexFile
  /** The modes that a file, and a program, have unless `modes` says otherwise. */
  usual: [file: number, program: number]
  modes: Map<string, number>
  /** The modes of the folders that hold the index's files. */
  folders: Map<string, number>
  /** The files that the index does not vouch for, or that git tracks and the index lacks. Every snapshot looks at them. */
  doubted: Set<string>
}

const MAX_RECENT = 250
/** The time that git takes to write a pack grows with the square of its objects. */
const PATHS_AT_ONCE = 10_000

/** What `path` held. */
export function versionIn(base: Base | undefined, path: string): Stored | null {
  const entry = base && entryOf(base.index, path)
  const folder = base?.folders.get(path)
  if (!base || !entry) return folder === undefined ? null : { kind: 'folder', mode: folder }
  const { mode, blob, size } = entry
  if (mode === constants.S_IFLNK) return { kind: 'link', blob }
  return { kind: 'file', mode: base.modes.get(path) ?? base.usual[mode & 0o100 ? 1 : 0], blob, size }
}

/** Starts a base with an index that was written at `time`, by which git knows the entries too recent to go by their stats. */
export function draftBase(store: ObjectStore, index: IndexFile, time: Date): Base {
  const name = randomUUID()
  writePrivate(fileOf(store, name, 'index'), index.bytes)
  utimesSync(fileOf(store, name, 'index'), time, time)
  return { name, index, ...noNotes() }
}

/** Completes a base, so that it outlasts a crash. */
export function saveBase(store: ObjectStore, { name, usual, modes, folders, doubted }: Base): void {
  const notes = { usual, modes: [...modes], folders: [...folders], doubted: [...doubted] }
  writePrivate(fileOf(store, name, 'json'), JSON.stringify(notes))
}

/** Makes a base the one that later sessions start from. */
export function publishBase(store: ObjectStore, { name }: Base): void {
  writePrivate(join(store.folder, 'newest'), name)
}

export function newestBase(store: ObjectStore): string | undefined {
  const file = join(store.folder, 'newest')
  const name = existsSync(file) ? readFileSync(file, 'utf8') : undefined
  return name && hasBase(store, name) ? name : undefined
}

export function hasBase(store: ObjectStore, name: string): boolean {
  return existsSync(fileOf(store, name, 'index'))
}

export function loadBase(store: ObjectStore, name: string): Base {
  const index = parseIndex(readFileSync(fileOf(store, name, 'index')))
  const notes = JSON.parse(readFileSync(fileOf(store, name, 'json'), 'utf8'))
  if (!Array.isArray(notes)) {
    const { usual, modes, folders, doubted } = notes
    return { name, index, usual, modes: new Map(modes), folders: new Map(folders), doubted: new Set(doubted) }
  }
  // The notes that 0.1.0 stored list every path's version.
  const base = { name, index, ...noNotes() }
  for (const [path, version] of notes as [string, Version][])
    if (version.kind !== 'link') base[version.kind === 'file' ? 'modes' : 'folders'].set(path, version.mode)
  return base
}

/** Git may compare whole seconds, and would then miss a change of mode to a file that last changed in this one. */
export function presentSecond(): number {
  return Math.floor((Date.now() - CLOCK_TICK_MS) / 1000)
}

/** Gives back the files that changed in the present second or, if they are many, waits for the next and gives none. */
export async function outwait(recent: string[], signal?: AbortSignal): Promise<string[]> {
  if (recent.length <= MAX_RECENT) return recent
  await setTimeout(1000 - (Date.now() % 1000) + CLOCK_TICK_MS, undefined, { signal })
  return []
}

/** Makes a new base of the old, less all that is `found`, and with `files`, which are some of those. */
export async function rebase(
  store: ObjectStore,
  old: Base | undefined,
  found: ReadonlyMap<string, Stats | undefined>,
  files: ReadonlyMap<string, Stats>,
  signal?: AbortSignal,
): Promise<Base> {
  const since = presentSecond() * 1000
  const changed = [...files].flatMap(([path, { ctimeMs }]) => (ctimeMs >= since ? path : []))
  const recent = new Set(await outwait(changed, signal))
  const added = [...files].filter(
    ([path, stats]) => !recent.has(path) && (!stats.isFile() || isReadable(join(store.site.cwd, path))),
  )
  const empty = parseIndex(Buffer.concat([Buffer.from('DIRC\0\0\0\x02')], 32))
  const time = old ? statSync(fileOf(store, old.name, 'index')).mtime : new Date()
  const base = draftBase(store, old?.index ?? empty, time)
  const update = async (flags: string[], paths: string[]): Promise<void> => {
    while (paths.length > 0) {
      const input = `${paths.splice(0, PATHS_AT_ONCE).join('\0')}\0`
      await store.git(['update-index', ...flags, '-z', '--stdin'], { index: base.name, input, signal })
    }
  }
  await update(
    ['--force-remove'],
    [...found.keys()].filter((path) => base.index.entries.has(path)),
  )
  await update(
    ['--add', '--remove', '--replace'],
    added.map(([path]) => path),
  )
  base.index = parseIndex(readFileSync(fileOf(store, base.name, 'index')))

  base.usual = old?.usual ?? base.usual
  base.modes = new Map([...(old?.modes ?? [])].filter(([path]) => !found.has(path)))
  for (const [path, { mode }] of added) noteMode(base, path, mode)
  for (const folder of foldersOf(base.index).keys()) {
    const mode = found.get(folder)?.mode ?? old?.folders.get(folder)
    if (mode !== undefined) base.folders.set(folder, mode & 0o7777)
  }
  base.doubted = new Set([...(old?.doubted ?? [])].filter((path) => !base.index.entries.has(path)))
  saveBase(store, base)
  return base
}

export function noteMode(base: Base, path: string, mode: number): void {
  if ((mode & 0o7777) !== base.usual[mode & 0o100 ? 1 : 0]) base.modes.set(path, mode & 0o7777)
}

/** What a folder holds directly. */
export interface Contents {
  files: number
  folders: string[]
}

/** The top of an index as '', and the folders above its files, each after the one that holds it. */
export function foldersOf(index: IndexFile): Map<string, Contents> {
  const known = folderTables.get(index)
  if (known) return known
  let [last, contents]: [string, Contents] = ['', { files: 0, folders: [] }]
  const table = new Map([[last, contents]])
  const enter = (folder: string): Contents => {
    const found = table.get(folder) ?? { files: 0, folders: [] }
    if (!table.has(folder)) enter(parentOf(folder)).folders.push(folder)
    table.set(folder, found)
    return found
  }
  for (const path of index.entries.keys()) {
    if (path.lastIndexOf('/') !== (last.length || -1) || !path.startsWith(last)) {
      last = parentOf(path)
      contents = enter(last)
    }
    contents.files++
  }
  folderTables.set(index, table)
  return table
}

const folderTables = new WeakMap<IndexFile, Map<string, Contents>>()

function noNotes(): Omit<Base, 'name' | 'index'> {
  return { usual: [0o644, 0o755], modes: new Map(), folders: new Map(), doubted: new Set() }
}

function fileOf(store: ObjectStore, name: string, kind: 'index' | 'json'): string {
  return join(store.folder, `${name}.${kind}`)
}

function isReadable(file: string): boolean {
  try {
    accessSync(file, constants.R_OK)
    return true
  } catch {
    return false
  }
}
