import { RepriseError } from '../../../core/protocol/errors.ts'
import { count } from '../../../core/protocol/text.ts'
import { forkWorktree } from '../../../history/checkpoints/restore.ts'
import type { ForkPoint } from '../../../history/fork.ts'
import { applyWorktree, listWorktrees, removeWorktree, worktreeDiff } from '../../../history/worktrees/apply.ts'
import type { CopyOptions } from '../../../history/worktrees/copy.ts'
import { findWorktree, openWorktree } from '../../../history/worktrees/make.ts'
import type { Site } from '../../../machine/snapshots/object-store.ts'
import { atHome, inProject, type Worktree, worktreeAt } from '../../../machine/worktrees.ts'
import { type Choice, diffReply, type Reply, said } from '../../view/exchange.ts'
import { seldom } from '../../view/seldom.ts'
import { worktreeState } from '../../view/wording.ts'
import type { CurrentSession } from '../current-session.ts'

const USAGE =
  '/worktree takes NAME, leave, or one of open, diff, apply and remove with a NAME. The last two take --force.'

/** `/worktree`. Within a worktree, a NAME that is left out is its own. */
export async function worktree(args: string, current: CurrentSession, signal: AbortSignal): Promise<Reply[]> {
  const site = siteOf(current)
  if (!args) return list(current)
  if (args === 'leave') return leave(current)
  const words = args.split(/\s+/).filter((word) => word !== '--force')
  const force = /(^|\s)--force(\s|$)/.test(args)
  const isVerb = /^(open|show|diff|apply|remove)$/.test(words[0] ?? '')
  const [verb, name = worktreeAt(site.home, site.cwd)?.name, extra] = isVerb ? words : ['open', ...words]
  if (!name || extra || words.length === 0) throw new RepriseError('USAGE', USAGE)
  if (verb === 'open') return open(name, current, signal)
  const found = findWorktree(site, name)
  if (verb === 'apply') return apply(found, force, current)
  if (verb === 'remove') return remove(found, force, current)
  if (verb === 'show') return [{ kind: 'menu', title: `Worktree ${name}`, choices: choicesFor(name) }]
  return [diffReply(await worktreeDiff(current.store, found, site))]
}

/** `/fork --worktree`. */
export async function forkInto(point: ForkPoint, current: CurrentSession, signal: AbortSignal): Promise<Reply[]> {
  const options = { ...siteOf(current), ...shownIn(current, signal) }
  const { id, cwd, name } = await current.occupy(forkWorktree(current.store, current.opened.session.id, point, options))
  await current.switchTo(id, { ...current.choices, cwd })
  return [said(`This is a fork in worktree ${name}: ${cwd}. /worktree apply brings its changes home.`)]
}

function siteOf({ opened: { harness, session } }: CurrentSession): Site {
  return { cwd: session.state.settings.cwd, home: harness.home, env: harness.env }
}

function shownIn(current: CurrentSession, signal: AbortSignal): CopyOptions {
  return {
    signal,
    onWarning: (text) => current.onLive({ type: 'notice', level: 'warning', text }),
    onProgress: seldom((text) => current.onLive({ type: 'notice', level: 'info', text })),
  }
}

async function list(current: CurrentSession): Promise<Reply[]> {
  const site = siteOf(current)
  const own = worktreeAt(site.home, site.cwd)?.name
  const choices = (await listWorktrees(current.store, site)).map((each) => ({
    label: each.name,
    detail: `${each.name === own ? 'you are here · ' : ''}${worktreeState(each)}`,
    command: `/worktree show ${each.name}`,
  }))
  if (choices.length === 0) return [said('This project has no worktree. /worktree NAME makes one, and goes there.')]
  if (own) choices.push({ label: 'Back to the project', detail: 'the worktree stays', command: '/worktree leave' })
  return [{ kind: 'menu', title: 'Worktrees', choices }]
}

function choicesFor(name: string): Choice[] {
  return [
    { label: 'Show its changes', command: `/worktree diff ${name}` },
    {
      label: 'Apply them to the project',
      detail: 'as one step that can be undone',
      command: `/worktree apply ${name}`,
    },
    { label: 'Work in it', detail: 'in a new session', command: `/worktree open ${name}` },
    { label: 'Remove it', detail: 'unless it has changes to apply', command: `/worktree remove ${name}` },
  ]
}

async function open(name: string, current: CurrentSession, signal: AbortSignal): Promise<Reply[]> {
  const site = siteOf(current)
  const project = { ...site, cwd: inProject(site.home, site.cwd) }
  const { cwd, branch, isNew } = await current.occupy(openWorktree(project, { name, ...shownIn(current, signal) }))
  await current.switchTo(undefined, { ...current.choices, cwd })
  const place = `${cwd}${branch ? `, on the branch ${branch}` : ''}`
  return [said(`${isNew ? 'Made' : 'In'} worktree ${name}: ${place}. /worktree apply brings its changes home.`)]
}

async function leave(current: CurrentSession): Promise<Reply[]> {
  const site = siteOf(current)
  const cwd = inProject(site.home, site.cwd)
  if (cwd === site.cwd) return [said('This session is in no worktree.')]
  await current.switchTo(undefined, { ...current.choices, cwd })
  return [said(`This is a new session in ${cwd}.`)]
}

/** It is a step of this session if that is the project's own. If not, the user is taken to the one that can undo it. */
async function apply(found: Worktree, force: boolean, current: CurrentSession): Promise<Reply[]> {
  const site = siteOf(current)
  const isHome = site.cwd === atHome(found, found.cwd) && (await current.hasPast())
  const journal = isHome ? current.opened.session.journal : undefined
  const { conflicts, left, session, files, cwd } = await applyWorktree(current.store, found, {
    ...site,
    force,
    journal,
  })
  if (conflicts.length > 0) {
    const lines = conflicts.map(({ path, reason }) => `  ${path} ${reason}`)
    const way = `Make both sides agree on these, or overwrite the project's with: /worktree apply ${found.name} --force`
    return [said(['Nothing was changed.', ...lines, force ? 'Move these out of the way.' : way].join('\n'), 'warning')]
  }
  const remarks = left.map(({ path, reason }) => said(`Left in the worktree: ${path} ${reason}.`, 'warning'))
  if (!session) return [said('There is nothing to apply.'), ...remarks]
  if (!isHome) await current.switchTo(session, { ...current.choices, cwd })
  const done = `${isHome ? 'The project has' : `You are now in ${cwd}, which has`} the changes to ${count(files.length, 'file')}.`
  return [said(`${done} /undo takes them back, and /worktree remove ${found.name} clears up.`), ...remarks]
}

async function remove(found: Worktree, force: boolean, current: CurrentSession): Promise<Reply[]> {
  const site = siteOf(current)
  if (worktreeAt(site.home, site.cwd)?.root === found.root)
    throw new RepriseError('USAGE', `this session is in worktree ${found.name}. First: /worktree leave`)
  const branch = await removeWorktree(current.store, found, { ...site, force })
  return [said(`Removed worktree ${found.name}.${branch ? ` The branch ${branch} stays, with its commits.` : ''}`)]
}
