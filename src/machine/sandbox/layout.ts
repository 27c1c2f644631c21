import { dirname } from 'node:path'
import { isWithin } from '../../protocol/intents.ts'
import { linkedRepository } from '../git-dirs.ts'
import { lineage, visibleEntry } from '../inspect.ts'
import { realPath } from '../paths.ts'

/** What one command may reach. Paths are absolute. */
export interface Policy {
  /** The working folder first, then the folders that count as part of it. */
  workspace: readonly [string, ...string[]]
  /** The workspace cannot be written. */
  readOnly: boolean
  network: boolean
  writable: readonly string[]
  /** Hidden, unless `readable` or `writable` says otherwise. */
  secret: readonly string[]
  readable: readonly string[]
  /** Hidden, whatever they say. */
  hidden: readonly string[]
  /** The harness's own config and plugins, which stay read-only wherever they lie. */
  controls?: readonly string[]
}

/** `private` is the session's temp folder, standing in for the host's. */
export type Access = 'read' | 'write' | 'hidden' | 'private'

/** Access by real path. An entry holds for all below it, down to the next entry. */
export type Layout = Map<string, Access>

/** The access that holds at the real path `path`. */
export function accessAt(layout: Layout, path: string): Access {
  return layout.get(lineage(path).find((each) => layout.has(each)) ?? '/') ?? 'read'
}

/** The entries with each folder before what it holds, so that the later of two wins. */
export function outermostFirst(layout: Layout): [string, Access][] {
  return [...layout].sort(([a], [b]) => a.length - b.length)
}

/** What `policy` comes to on this machine now, laid over the platform's `base`. */
export function layoutOf(policy: Policy, base: Layout): Layout {
  const { workspace, readOnly } = policy
  const layout: Layout = new Map([['/', 'read'], ...base])
  const hidden = policy.hidden.map(realPath)
  const open = [...workspace, ...policy.writable]
  // A command may have planted a link where it can write, to be granted the link's target next time.
  const granted = (paths: readonly string[]): string[] =>
    paths
      .filter((path) => !lineage(path).some((each) => isPlanted(each, open)))
      .map(realPath)
      .filter((path) => !within(path, hidden))
  const [readable, writable] = [granted(policy.readable), granted(policy.writable)]

  for (const path of writable) layout.set(path, readOnly && within(path, workspace) ? 'read' : 'write')
  for (const path of granted(workspace.flatMap((folder) => linkedRepository(folder) ?? []))) {
    layout.set(path, readOnly ? 'read' : 'write')
  }
  for (const path of [workspace[0], ...granted(workspace.slice(1))]) layout.set(path, readOnly ? 'read' : 'write')
  const secret = policy.secret.map(realPath).filter((path) => !readable.includes(path) && !writable.includes(path))
  for (const path of [...secret, ...hidden]) if (path !== '/') layout.set(path, 'hidden')
  for (const path of readable) if (accessAt(layout, path) !== 'write') layout.set(path, 'read')
  return layout
}

function within(path: string, folders: readonly string[]): boolean {
  return folders.some((folder) => isWithin(path, folder))
}

function isPlanted(path: string, open: readonly string[]): boolean {
  return visibleEntry(path)?.isSymbolicLink() === true && within(realPath(dirname(path)), open)
}
