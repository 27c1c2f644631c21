// A branch, a tag or a stash entry may be all that leads to a user's work, so undo brings back one that a command deleted.
import { join } from 'node:path'
import { entryAt, namesIn } from '../../../machine/files.ts'
import { git } from '../../../machine/git.ts'
import { textAt } from '../../../machine/inspect.ts'
import type { Site } from './object-store.ts'

/** `name` is a ref's, or for a stash entry "stash: " and its message. */
export interface Ref {
  name: string
  commit: string
}

const STASH = 'stash: '

/** The branches, tags and stash entries in a git dir or its mirror, read without a process, by what identifies each. */
export function refsIn(gitDir: string): Map<string, Ref> {
  const refs = new Map<string, Ref>()
  const packed = textAt(join(gitDir, 'packed-refs')) ?? ''
  for (const [, commit = '', name = ''] of packed.matchAll(/^(\w+) (refs\/(?:heads|tags)\/.+)$/gm))
    refs.set(name, { name, commit })
  const names = ['refs/heads', 'refs/tags']
  for (const name of names) {
    const commit = /^[\da-f]{40,64}/.exec(textAt(join(gitDir, name)) ?? '')?.[0]
    if (commit && !name.endsWith('.lock')) refs.set(name, { name, commit })
    else if (entryAt(join(gitDir, name))?.isDirectory())
      for (const inner of namesIn(join(gitDir, name))) names.push(`${name}/${inner}`)
  }
  const stashes = textAt(join(gitDir, 'logs/refs/stash')) ?? ''
  for (const [, commit = '', message] of stashes.matchAll(/^\w+ (\w+) .*?\t(.*)$/gm))
    refs.set(commit, { name: STASH + message, commit })
  return refs
}

export function keyOf({ name, commit }: Ref): string {
  return name.startsWith(STASH) ? commit : name
}

/** Makes a ref that is missing. False if git cannot, as when it has dropped the commit. */
export async function restoreRef(gitDir: string, ref: Ref, { env }: Pick<Site, 'env'>): Promise<boolean> {
  const { name, commit } = ref
  if (refsIn(gitDir).has(keyOf(ref))) return true
  const args = name.startsWith(STASH)
    ? ['--create-reflog', '-m', name.slice(STASH.length) || 'stash', 'refs/stash', commit]
    : [name, commit, '']
  const options = { cwd: gitDir, env: { PATH: env.PATH ?? '', HOME: env.HOME ?? '' }, timeoutMs: 60_000 }
  return (await git(['--git-dir=.', 'update-ref', ...args], options)) !== undefined
}
