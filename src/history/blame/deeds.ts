// All that sessions have done in a project and in its worktrees, in order.

import { join } from 'node:path'
import type { Blobs } from '../../core/protocol/agent.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { SessionInfo, SessionStore } from '../../core/session/store.ts'
import { repositoryRoot } from '../../machine/repository.ts'
import { worktreesOf } from '../worktrees/make.ts'
import { type Author, type Digest, Digests, type Edit } from './edits.ts'
import type { Deed } from './trace.ts'

export interface Deeds {
  /** Only their times and files are sure. */
  deeds: Deed[]
  /** Gives those that changed one of `paths`, in full, for which only their steps are read. */
  complete(paths: ReadonlySet<string>): Promise<Deed[]>
  /** For each worktree, the folder that it is a copy of. */
  homes: Map<string, string>
  /** The sessions that are damaged. It grows as their blobs are read. */
  unread: Set<string>
}

/** The deeds of the sessions that may have changed `path`: those of any folder of its project or of `cwd`, or of one above. */
export async function deedsAround(
  store: SessionStore,
  path: string,
  { home, cwd }: { home: string; cwd: string },
): Promise<Deeds> {
  const roots = [...new Set([cwd, repositoryRoot(path) ?? cwd])]
  let listed = await store.list()
  // A folder that has moved is recognised when its sessions are listed.
  for (const root of roots)
    if (!listed.some((info) => info.cwd === root) && (await store.list({ cwd: root, limit: 1 })).length > 0)
      listed = await store.list()
  const all = new Map(listed.sort((a, b) => a.created - b.created).map((info) => [info.id, info]))
  const byFolder = new Map<string, SessionInfo[]>()
  for (const info of all.values()) {
    // A subagent's changes are in the log at the top, unless it has a folder of its own.
    if (!info.cwd || (info.parent && (all.get(info.parent) ?? info).cwd === info.cwd)) continue
    if (!byFolder.get(info.cwd)?.push(info)) byFolder.set(info.cwd, [info])
  }

  const homes = new Map(worktreesOf({ home, cwd }).map(({ root, origin }) => [root, origin]))
  const index = new Digests(store, home)
  const digests = new Map<string, Digest>()
  const wanted = new Set([...roots, ...homes.values(), ...homes.keys()])
  for (const root of wanted)
    for (const [folder, sessions] of byFolder) {
      const removed = folder.startsWith(`${root}.worktrees/`) && folder.slice(root.length).split('/', 2).join('/')
      if (removed) homes.set(root + removed, root)
      else if (!`${folder}/`.startsWith(`${root}/`) && !`${root}/`.startsWith(folder.replace(/\/?$/, '/'))) continue
      byFolder.delete(folder)
      for (const info of sessions) {
        const digest = await index.of(info)
        digests.set(info.id, digest)
        for (const { from } of digest.edits) {
          if (!from) continue
          wanted.add(from)
          homes.set(from, folder)
        }
      }
    }

  const unread = new Set<string>()
  const found = new Map<string, { deed: Deed; info: SessionInfo; key: string }>()
  /** The winner of a race goes on at home as a fork, which is the session that the user knows and can undo. */
  const heirs = new Map<string, string>()
  // The oldest first, so that what a fork copied counts once, for its origin.
  for (const info of all.values()) {
    const { id, cwd: folder, forkOf = '' } = info
    const digest = digests.get(id)
    if (!digest) continue
    if (digest.isDamaged) unread.add(id)
    let blobs: Promise<Blobs> | undefined
    const read = (hash: string): Promise<Uint8Array | undefined> => {
      blobs ??= store.blobs(id)
      return blobs.then((stored) => stored.get(hash)).catch(() => void unread.add(id))
    }
    const apart = [...homes.keys()].find((each) => `${folder}/`.startsWith(`${each}/`))
    for (const edit of digest.edits) {
      const { key, began, time, from } = edit
      if (found.has(key)) continue
      if (from && isWithin(all.get(forkOf)?.cwd || '/', from)) heirs.set(forkOf, id)
      const files = edit.files.map(({ path, before, after }) => ({
        path: join(folder, path),
        before,
        after,
        twin: from && join(from, path),
      }))
      found.set(key, { deed: { began, time, files, author: authorOf(id, digest, edit), apart, read }, info, key })
    }
  }
  const ordered = [...found.values()].sort((a, b) => a.deed.time - b.deed.time)

  /** The digest of a session, in which the edits that `matter` are no outlines. */
  async function filled(info: SessionInfo | undefined, matter: (edit: Edit) => unknown): Promise<Digest | undefined> {
    const digest = info && digests.get(info.id)
    if (!info || !digest) return undefined
    await index.fill(info, digest, digest.edits.filter(matter))
    if (digest.isDamaged) unread.add(info.id)
    return digest
  }

  async function complete(paths: ReadonlySet<string>): Promise<Deed[]> {
    const deeds: Deed[] = []
    const wanted = ordered.filter(({ deed }) => deed.files.some(({ path }) => paths.has(path)))
    const keys = new Set(wanted.map(({ key }) => key))
    for (const { deed, info, key } of wanted) {
      const { id, cwd: folder, parent = '' } = info
      const digest = await filled(info, (each) => keys.has(each.key))
      const edit = digest?.edits.find((each) => each.key === key)
      if (!digest || !edit) continue
      const above = await filled(all.get(parent), ({ from }) => from)
      const bringing = above?.edits.find(({ from }) => from && isWithin(folder, from))
      const delegator = above && bringing && authorOf(parent, above, bringing)
      let author = authorOf(id, digest, edit)
      if (author && delegator) author = { ...delegator, subagent: id, request: author.request, model: author.model }
      if (author) author.session = heirs.get(author.session) ?? author.session
      const doubts = new Map(edit.files.map(({ path, doubt }) => [join(folder, path), doubt]))
      for (const file of deed.files) file.doubt = doubts.get(file.path)
      deeds.push({ ...deed, began: edit.began, typed: edit.typed, author })
    }
    index.save()
    return deeds
  }
  return { deeds: ordered.map(({ deed }) => deed), complete, homes, unread }
}

function authorOf(session: string, { prompts }: Digest, { author, time }: Edit): Author | undefined {
  if (!author) return undefined
  const { turn, step, subagent, request, model, prompt } = author
  return { session, turn, step, subagent, request, model, prompt: prompts[prompt] ?? '', time }
}
