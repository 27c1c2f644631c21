// A vault holds, as files, what one call removed or replaced of what is kept by links. The log has only its name.
import { join } from 'node:path'
import { writePrivateJson } from '../../../machine/private-file.ts'
import type { FileChange } from './changes.ts'
import { below, bytesOf, entriesAt, rawOf, remove, removeIfEmpty, statsAt } from './raw.ts'

export interface About {
  /** The folder that all its paths are relative to. */
  root: string
  /** When the call ended. */
  time: number
  /** Each git dir that was destroyed or moved: where it or its successor is `now`, and at which commit. */
  repositories: { path: string; now: string; head?: string }[]
}

/** The name of a vault: that of a session, then its own. */
export const VAULT_NAME = /^[\w-]+\/[\da-f-]{36}$/

export function vaultAt(home: string, name: string): string {
  return join(home, 'checkpoints', 'removed', name)
}

export function filesIn(vault: string): string {
  return join(vault, 'files')
}

export function repositoryIn(vault: string, index: number): string {
  return join(vault, `repository-${index}`)
}

export function aboutIn(vault: string): string {
  return join(vault, 'about.json')
}

/** Completes a vault, less what is `logged` anyway, and gives the outermost paths in it. With none, it is removed. */
export function seal(vault: string, about: About, logged: readonly FileChange[]): string[] {
  if (!statsAt(rawOf(vault))) return []
  const files = rawOf(filesIn(vault))
  for (const { path, before } of logged.toReversed()) {
    if (before?.kind === 'folder') removeIfEmpty(`${files}/${rawOf(path)}`)
    else if (before && statsAt(`${files}/${rawOf(path)}`)) remove(`${files}/${rawOf(path)}`)
  }
  const paths = [...outermost(files, rawOf(about.root), ''), ...about.repositories.map(({ path }) => `${path}/`)]
  if (paths.length > 0) writePrivateJson(aboutIn(vault), about)
  else remove(rawOf(vault))
  return paths
}

function outermost(files: string, root: string, folder: string): string[] {
  return entriesAt(`${files}/${folder}`).flatMap((entry) => {
    const path = below(folder, entry.name)
    if (!entry.isDirectory()) return bytesOf(path).toString()
    return statsAt(`${root}/${path}`)?.isDirectory() ? outermost(files, root, path) : `${bytesOf(path)}/`
  })
}
