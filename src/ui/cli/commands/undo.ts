import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import type { Command } from 'commander'
import { homeOf } from '../../../app/places.ts'
import { isWithin } from '../../../core/protocol/intents.ts'
import { count, printable } from '../../../core/protocol/text.ts'
import { diff as diffOf } from '../../../history/checkpoints/diff.ts'
import type { Span } from '../../../history/checkpoints/records.ts'
import { forkWorktree } from '../../../history/checkpoints/restore.ts'
import { redo, undo } from '../../../history/checkpoints/undo.ts'
import { type ForkPoint, fork as forkLog } from '../../../history/fork.ts'
import { workspaceOf } from '../../../history/lookup.ts'
import { visible } from '../../view/visible.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession } from '../named-session.ts'
import { complain, jsonLine, print, printPatches, warn } from '../terminal.ts'
import { showingCopy } from './worktree.ts'

const BEYOND = 'Not covered: dependency and build folders, and all outside the workspace and its added folders.\n'

/** `reprise undo` and `reprise redo`. */
export async function reverse(
  name: string,
  flags: PlaceFlags & Span & { dryRun?: boolean; force?: boolean; keep?: string[] },
  typed: Command,
): Promise<number> {
  const command = typed.name() as 'undo' | 'redo'
  const { store, id } = await namedSession(name, flags)
  const cwd = workspaceOfFlags(flags)
  // From within the session's workspace a path is meant as a shell means it, and from elsewhere as undo lists it.
  const isInside = isWithin(cwd, (await workspaceOf(store, id)) ?? cwd)
  const keep = flags.keep?.map((path) => (isInside ? resolve(cwd, path) : path))
  const options = { ...flags, home: homeOf(process.env), env: process.env, cwd, keep }
  const report = await { undo, redo }[command](store, id, options)
  const { span, files, conflicts, skipped, applied, notes } = report
  if (flags.json) await print(jsonLine(report))
  if (conflicts.length > 0) {
    const lines = conflicts.map(({ path, reason }) => `  ${visible(`${path} ${reason}`)}\n`).join('')
    const keeping = command === 'undo' ? 'leave them with --keep PATH, ' : ''
    const way = flags.force
      ? 'Move these out of the way:'
      : `Settle these by hand, ${keeping}or overwrite them with --force:`
    complain('UNDO_CONFLICT', `nothing was changed. ${way}\n${lines.trimEnd()}`)
    if (!flags.json) warnOf(skipped)
    return 1
  }
  if (flags.json) return 0
  const deed = applied ? { undo: 'Undid', redo: 'Redid' }[command] : `Would ${command}`
  const lines = files
    .map(({ action, path, unnamed }) => `  ${action.padEnd(8)} ${visible(path)}${unnamed ? ' *' : ''}\n`)
    .join('')
  await print(
    span ? `${deed} ${printable(span)}: ${count(files.length, 'path')}.\n${lines}` : `Nothing to ${command}.\n`,
  )
  if (files.some(({ unnamed }) => unnamed))
    await print(
      `* Changed during a long command that did not name it. If that was you, ${applied ? 'redo, then ' : ''}undo with --keep PATH.\n`,
    )
  for (const note of notes) await print(`${visible(note)}\n`)
  warnOf(skipped)
  if (command === 'undo') process.stderr.write(BEYOND)
  return 0
}

/** `reprise diff`. */
export async function diff(name: string, flags: PlaceFlags & Span): Promise<void> {
  const { store, id } = await namedSession(name, flags)
  const report = await diffOf(store, id, flags, { home: homeOf(process.env), env: process.env })
  if (flags.json) await print(jsonLine(report))
  else {
    await printPatches(report.files)
    warnOf(report.skipped)
  }
}

/** `reprise fork`. Only the id goes to stdout. */
export async function fork(name: string, flags: PlaceFlags & ForkPoint & { worktree?: string | true }): Promise<void> {
  const { store, id: from } = await namedSession(name, flags)
  const folder = flags.worktree === true ? undefined : flags.worktree
  const site = { home: homeOf(process.env), env: process.env }
  const forked: Partial<Awaited<ReturnType<typeof forkWorktree>>> =
    flags.worktree === undefined
      ? { id: await forkLog(store, from, flags) }
      : await showingCopy((shown) => forkWorktree(store, from, flags, { folder, ...site, ...shown }))
  const { id, cwd, name: worktree, branch } = forked
  if (cwd && !flags.json) {
    const what = `${worktree ? `: worktree ${worktree}` : ''}${branch ? `, on the branch ${branch}` : ''}`
    process.stderr.write(`Its workspace is ${visible(cwd)}${what}.\n`)
  }
  const origin = cwd && (await workspaceOf(store, from))
  if (origin && !existsSync(origin))
    warn(`${visible(origin)} is gone, so the fork has only the files that the session changed.`)
  await print(flags.json ? jsonLine({ id, from, cwd, worktree, branch }) : `${id}\n`)
}

function warnOf(skipped: readonly string[]): void {
  for (const what of skipped) warn(`No checkpoint holds ${visible(what)}.`)
}
