// Brings a worktree's changes home with undo's own merge and journal: to apply a change is to reverse its inverse.
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { FORMAT } from '../../core/protocol/events.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import type { FileChange } from '../../core/protocol/snapshots.ts'
import { count } from '../../core/protocol/text.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { Journal } from '../../core/session/journal.ts'
import { newSessionId } from '../../core/session/names.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { blobOf, isCovered } from '../../machine/snapshots/changes.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { allWorktrees, atHome, isThere, type Worktree } from '../../machine/worktrees.ts'
import { type FileDiff, fileDiff } from '../checkpoints/diff.ts'
import { type Conflict, type Plan, planReversal } from '../checkpoints/plan.ts'
import { readRecords } from '../checkpoints/records.ts'
import { listOf } from '../checkpoints/report.ts'
import { redo } from '../checkpoints/undo.ts'
import { inverse, rollBack, save, write } from '../checkpoints/write.ts'
import { type Changes, changesIn, noteBrought, type Place } from './changes.ts'
import { discardWorktree, ownCommits, strandedCommits, worktreesOf } from './make.ts'

export interface ApplyOptions extends Place {
  /** The session, of the project's own folder, that logs it and can undo it. By default a new one. */
  session?: string
  /** @internal That session's journal, if this process has it open. */
  journal?: Journal
  /** A call of that session's open turn does it, so it is undone with that turn. */
  inTurn?: boolean
  dryRun?: boolean
  /** Overwrites what cannot be merged. Undo brings that back. */
  force?: boolean
}

/** Paths are relative to the top of the project. */
export interface ApplyReport {
  /** False after a dry run, with any conflict, and if there was nothing to bring. */
  applied: boolean
  /** The session that `undo` takes, and its workspace. */
  session?: string
  cwd?: string
  files: { path: string; action: 'added' | 'modified' | 'deleted' | 'merged' }[]
  conflicts: Conflict[]
  /** What stays in the worktree alone, and why. */
  left: Conflict[]
}

/** A worktree's changes that are not at home yet, as patches. */
export async function worktreeDiff(store: SessionStore, worktree: Worktree, site: Place): Promise<FileDiff[]> {
  const changes = await changesIn(store, assertWhole(worktree), site)
  const diffs: FileDiff[] = []
  for (const file of changes.files) diffs.push(...(await fileDiff(file, changes)))
  return diffs
}

/** Merges a worktree's changes into the project as one step that can be undone: all of them, or with any conflict none. */
export async function applyWorktree(
  store: SessionStore,
  worktree: Worktree,
  options: ApplyOptions,
): Promise<ApplyReport> {
  const { name, origin } = assertWhole(worktree)
  if (!existsSync(origin))
    throw new RepriseError('USAGE', `the project ${origin} is gone. If it has moved, run this there.`)
  const changes = await changesIn(store, worktree, options)
  const { plan, left, taken } = await planApply(origin, changes, options.force ?? false)
  const files = plan.files
    .filter(({ before, after }) => blobOf(before) ?? blobOf(after))
    .map(({ path, before, after }): ApplyReport['files'][number] => ({
      path,
      action: plan.merged.includes(path)
        ? 'merged'
        : !blobOf(before)
          ? 'added'
          : blobOf(after)
            ? 'modified'
            : 'deleted',
    }))
  const report = { applied: false, files, conflicts: plan.conflicts, left }
  if (changes.cutOff && !options.dryRun) return finishApply(store, worktree, options, changes.cutOff, files)
  if (options.dryRun || plan.conflicts.length > 0 || files.length === 0) return report

  const journal = options.journal ?? (await journalFor(store, worktree, plan.files, options.session))
  try {
    const { id, counts } = journal.state
    await journal.sync()
    const { cwd, added, unfinished } = await readRecords(store, id)
    const logged = plan.files.map((file) => ({ ...file, path: relative(cwd, join(origin, file.path)) }))
    const outside = logged.find(({ path }) => !isCovered(path, cwd, added))
    if (outside) {
      const way = `Run: reprise worktree apply ${name}`
      throw new RepriseError('USAGE', `${join(cwd, outside.path)} is outside the workspace of session ${id}. ${way}`)
    }
    if (unfinished)
      throw new RepriseError('USAGE', `session ${id} was cut off in an undo or a redo. Repeat that first.`)
    await save(origin, plan, journal.blobs)
    const callId = `worktree-${randomUUID().slice(0, 8)}`
    const from = join(worktree.root, relative(origin, cwd))
    const place = { callId, turn: counts.turns, step: counts.steps }
    journal.record('plugin:checkpoints/changed', {
      ...place,
      ...(!options.inTurn && { worktree: name }),
      from,
      files: logged,
      skipped: [],
    })
    // After a crash it is finished as a redo is.
    journal.record('plugin:checkpoints/begun', { deed: 'redone', calls: [callId], files: logged })
    await journal.sync()
    await noteBrought(worktree, options.home, { session: id, callId, files: taken }, changes.get)
    try {
      await write(origin, plan, journal.blobs)
    } catch (error) {
      await rollBack(origin, plan.files, journal.blobs)
      journal.record('plugin:checkpoints/undone', { calls: [callId], files: [] })
      await journal.sync()
      throw new RepriseError('UNDO_FAILED', `${messageOf(error)}. What could be was put back; mend that and try again.`)
    }
    const named = listOf(files.map(({ path, action }) => `${action} ${relative(cwd, join(origin, path))}`))
    const text = `Applied worktree ${name}: ${named}`
    journal.record('plugin:checkpoints/applied', { card: { text, coversInput: !options.inTurn } })
    // Within a turn, the call that did this tells the model.
    if (!options.inTurn) {
      const content = `The user applied the changes of worktree ${name}: ${named}. Read these again before you rely on them.`
      const id = journal.state.counts.inputs + 1
      journal.append('inbox/queued', { id, kind: 'context', source: 'plugin:checkpoints', content })
    }
    await journal.sync()
    return { ...report, applied: true, session: id, cwd }
  } finally {
    if (!options.journal) await journal.close()
  }
}

/** Finishes the step that was killed, so that it stays one, and then brings what has changed since. */
async function finishApply(
  store: SessionStore,
  worktree: Worktree,
  options: ApplyOptions,
  session: string,
  files: ApplyReport['files'],
): Promise<ApplyReport> {
  const { home, env, journal } = options
  await redo(store, session, { home, env, journal: journal?.state.id === session ? journal : undefined })
  const rest = await applyWorktree(store, worktree, options)
  if (rest.applied || rest.conflicts.length > 0) return rest
  return { ...rest, applied: true, files, session, cwd: (await readRecords(store, session)).cwd }
}

/** An ignored file, such as a database that tests write on both sides, does not hold up the rest. */
async function planApply(
  origin: string,
  { files, ignored, skipped, get }: Changes,
  force: boolean,
): Promise<{ plan: Plan; left: Conflict[]; taken: FileChange[] }> {
  const contents = new Map<string, Uint8Array>()
  for (const hash of files.flatMap(({ before, after }) => [blobOf(before) ?? [], blobOf(after) ?? []].flat()))
    contents.set(hash, await get(hash))
  const planFor = (wanted: FileChange[]): Promise<Plan> =>
    planReversal(origin, wanted.map(inverse), { get }, force, contents)
  const reworded = (plan: Plan): Plan => ({
    ...plan,
    conflicts: plan.conflicts.map(({ path, reason }) => ({
      path,
      reason: reason.replace(/ since$/, ' in the project too'),
    })),
  })
  const whole = reworded(await planFor(files))
  const stays = new Set(whole.conflicts.map(({ path }) => path).filter((path) => ignored.has(path)))
  const taken = files.filter(({ path }) => !stays.has(path))
  const left = [
    ...[...stays].map((path) => ({ path, reason: 'is ignored, and was changed on both sides' })),
    ...skipped.map((path) => ({ path, reason: 'is too large or unreadable' })),
  ]
  return { plan: stays.size > 0 ? reworded(await planFor(taken)) : whole, left, taken }
}

async function journalFor(
  store: SessionStore,
  worktree: Worktree,
  files: readonly FileChange[],
  session?: string,
): Promise<Journal> {
  const options = { store, folds: () => [], report() {} }
  if (session) return Journal.open(session, options)
  const [id, workspace] = [newSessionId(), atHome(worktree, worktree.cwd)]
  const holdsAll = files.every(({ path }) => isWithin(join(worktree.origin, path), workspace))
  const cwd = holdsAll ? workspace : worktree.origin
  const journal = await Journal.create(id, cwd, options)
  journal.append('session/start', { format: FORMAT, id, cwd, version: VERSION })
  // The list of sessions takes its title from this.
  journal.append('inbox/queued', {
    id: 1,
    kind: 'follow-up',
    source: 'user',
    content: `Apply worktree ${worktree.name}`,
  })
  journal.append('inbox/removed', { ids: [1], by: 'plugin:checkpoints' })
  return journal
}

/** The project's worktrees, each with the files to apply, and the count of commits that only its branch has. */
export async function listWorktrees(
  store: SessionStore,
  site: Site,
): Promise<(Worktree & { isWhole: boolean; changed: string[]; commits: number })[]> {
  const listed = []
  for (const worktree of worktreesOf(site)) {
    const [changed, commits] = await Promise.all([unmergedIn(store, worktree, site), ownCommits(worktree, site.env)])
    listed.push({ ...worktree, isWhole: Boolean(worktree.made) && isThere(worktree), changed, commits })
  }
  return listed
}

/** The paths whose changes would be lost with the worktree. */
async function unmergedIn(store: SessionStore, worktree: Worktree, site: Place): Promise<string[]> {
  if (!worktree.made || !isThere(worktree)) return []
  const { plan, left } = await planApply(worktree.origin, await changesIn(store, worktree, site), false)
  const files = plan.files.filter(({ before, after }) => blobOf(before) ?? blobOf(after))
  return [...new Set([...files, ...plan.conflicts, ...left].map(({ path }) => path))]
}

/** Removes a worktree, unless it is in use or, without `force`, has changes or commits that are not at home. It gives the branch that stays. */
export async function removeWorktree(
  store: SessionStore,
  worktree: Worktree,
  options: Place & { force?: boolean },
): Promise<string | undefined> {
  const { name, root } = worktree
  const inside = (await store.list()).filter(({ cwd }) => isWithin(cwd, root))
  const [busy] = await store.writing(inside.map(({ id }) => id))
  if (busy) throw new RepriseError('SESSION_LOCKED', `session ${busy} is open in worktree ${name}. Close it first.`)
  const loss = options.force ? undefined : await lossIn(store, worktree, options)
  if (loss) throw new RepriseError('USAGE', `worktree ${name} has ${loss}, or discard them with --force.`)
  return discardWorktree(worktree, options)
}

/** What would be lost with the worktree, and how to keep it. */
async function lossIn(store: SessionStore, worktree: Worktree, site: Place): Promise<string | undefined> {
  const paths = await unmergedIn(store, worktree, site)
  if (paths.length > 0)
    return `changes to ${count(paths.length, 'file')} that the project lacks: ${listOf(paths)}. Apply it first`
  if (!worktree.made || !isThere(worktree)) return undefined
  const { root, origin } = worktree
  const inner = allWorktrees(site.home).filter((each) => each.origin === root && isThere(each))
  if (inner.length > 0)
    return `worktrees whose changes can only be applied to it: ${listOf(inner.map(({ name }) => name))}. Remove these first`
  const [stranded] = await strandedCommits(worktree, site.env)
  if (!stranded) return undefined
  const { folder, commit } = stranded
  if (folder === '.') return `commits that are on no branch. Keep them with "git branch NAME ${commit}"`
  const way = existsSync(join(origin, folder, '.git'))
    ? `Keep them with "git -C ${join(origin, folder)} fetch ${join(root, folder)} ${commit}:refs/heads/NAME"`
    : `Move ${join(root, folder, '.git')} to ${join(origin, folder)}`
  return `commits in ${folder} that the project lacks. ${way}`
}

function assertWhole(worktree: Worktree): Worktree {
  if (worktree.made && isThere(worktree)) return worktree
  const state = worktree.made ? 'is gone' : 'is not complete'
  throw new RepriseError('USAGE', `${worktree.root} ${state}. To forget it: reprise worktree remove ${worktree.name}`)
}
