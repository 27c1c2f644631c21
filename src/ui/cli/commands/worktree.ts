import { homeOf } from '../../../app/places.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { count } from '../../../core/protocol/text.ts'
import { fileStore } from '../../../core/session/file-store.ts'
import { applyWorktree, listWorktrees, removeWorktree, worktreeDiff } from '../../../history/worktrees/apply.ts'
import type { CopyOptions } from '../../../history/worktrees/copy.ts'
import { findWorktree, openWorktree } from '../../../history/worktrees/make.ts'
import type { Site } from '../../../machine/snapshots/object-store.ts'
import { seldom } from '../../view/seldom.ts'
import { visible } from '../../view/visible.ts'
import { tableLines, worktreeState } from '../../view/wording.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { StatusLine } from '../status-line.ts'
import { complain, jsonLine, print, printPatches, say, warn } from '../terminal.ts'

function siteOf(flags: PlaceFlags): Site {
  return { cwd: workspaceOfFlags(flags), home: homeOf(process.env), env: process.env }
}

/** Runs a copy, and shows on stderr how far it has come. */
export async function showingCopy<T>(copy: (options: CopyOptions) => Promise<T>): Promise<T> {
  const line = new StatusLine()
  const onProgress = process.stderr.isTTY ? (text: string): void => line.set(() => text) : seldom(say)
  function onWarning(text: string): void {
    line.clear()
    warn(text)
  }
  try {
    return await copy({ onProgress, onWarning })
  } finally {
    line.close()
  }
}

/** The workspace for `--worktree NAME`. Only a new session makes one. */
export async function enter(name: string, flags: PlaceFlags, isResumed = false): Promise<string> {
  const site = siteOf(flags)
  if (isResumed) return findWorktree(site, name).cwd
  const { cwd, branch, isNew } = await showingCopy((shown) => openWorktree(site, { name, ...shown }))
  const place = `${visible(cwd)}${branch ? `, on the branch ${branch}` : ''}`
  process.stderr.write(`${isNew ? 'Made' : 'In'} worktree ${name}: ${place}.\n`)
  return cwd
}

/** `reprise worktree add`. Only the path goes to stdout. */
export async function add(name: string, flags: PlaceFlags): Promise<void> {
  const cwd = await enter(name, flags)
  await print(flags.json ? jsonLine(findWorktree(siteOf(flags), name)) : `${cwd}\n`)
}

/** `reprise worktree list`. */
export async function list(flags: PlaceFlags): Promise<void> {
  const site = siteOf(flags)
  const all = await listWorktrees(fileStore(site.home), site)
  if (flags.json) return print(jsonLine(all))
  if (all.length === 0) return warn('This project has no worktree. Start in one with: reprise --worktree NAME')
  await print(`${tableLines(all.map((each) => [each.name, worktreeState(each), visible(each.cwd)])).join('\n')}\n`)
}

/** `reprise worktree diff`. */
export async function diff(name: string, flags: PlaceFlags): Promise<void> {
  const site = siteOf(flags)
  const files = await worktreeDiff(fileStore(site.home), findWorktree(site, name), site)
  if (flags.json) return print(jsonLine({ files }))
  await printPatches(files)
}

/** `reprise worktree apply`. */
export async function apply(name: string, flags: PlaceFlags & { dryRun?: boolean; force?: boolean }): Promise<number> {
  const site = siteOf(flags)
  const { dryRun, force } = flags
  const report = await applyWorktree(fileStore(site.home), findWorktree(site, name), { ...site, dryRun, force })
  const { files, conflicts, left, session } = report
  if (flags.json) await print(jsonLine(report))
  if (conflicts.length > 0) {
    const lines = conflicts.map(({ path, reason }) => `\n  ${visible(`${path} ${reason}`)}`).join('')
    const way = force ? 'Move these out of the way' : 'Make both sides agree on these, or overwrite yours with --force'
    complain('UNDO_CONFLICT', `nothing was changed. ${way}:${lines}`)
    return 1
  }
  if (flags.json) return 0
  const lines = files.map(({ action, path }) => `  ${action.padEnd(8)} ${visible(path)}\n`).join('')
  const head = `${dryRun ? 'Would apply' : 'Applied'} worktree ${name}: ${count(files.length, 'file')}.\n`
  await print(files.length > 0 ? head + lines : 'Nothing to apply.\n')
  for (const { path, reason } of left) warn(`Left in the worktree: ${visible(path)} ${reason}.`)
  if (session) process.stderr.write(`To take it back: reprise undo ${session}\n`)
  return 0
}

/** `reprise worktree remove`. */
export async function remove(names: readonly string[], flags: PlaceFlags & { force?: boolean }): Promise<number> {
  const site = siteOf(flags)
  let status = 0
  for (const worktree of [...new Set(names)].map((name) => findWorktree(site, name))) {
    const { name } = worktree
    try {
      const branch = await removeWorktree(fileStore(site.home), worktree, { ...site, force: flags.force })
      const stays = branch ? ` The branch ${branch} stays, with its commits.` : ''
      await print(flags.json ? jsonLine({ name, branch }) : `Removed worktree ${name}.${stays}\n`)
    } catch (error) {
      if (!(error instanceof RepriseError)) throw error
      complain(error.code, error.message)
      status = 1
    }
  }
  return status
}
