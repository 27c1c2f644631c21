import { RepriseError } from '../../../core/protocol/errors.ts'
import { oneLine } from '../../../core/protocol/text.ts'
import { sessionLocked } from '../../../core/session/store-errors.ts'
import { fork as forkLog } from '../../../history/fork.ts'
import { findSession, hasSession, sessionsNamed, workspaceToUse } from '../../../history/lookup.ts'
import { type Reply, said } from '../../view/exchange.ts'
import { ago } from '../../view/wording.ts'
import type { CurrentSession } from '../current-session.ts'

/** `/new`. */
export async function startNew(_: string, current: CurrentSession): Promise<Reply[]> {
  await current.switchTo(undefined)
  return []
}

/** `/resume`. */
export async function resume(name: string, current: CurrentSession): Promise<Reply[]> {
  const { store, opened } = current
  const { id: own, settings } = opened.session.state
  if (!name) {
    const others = (await store.list({ cwd: settings.cwd, topLevel: true })).filter(({ id }) => id !== own)
    if (others.length === 0) return [said('This folder has no other session.')]
    const choices = others.map(({ id, title, updated, forkOf }) => ({
      label: title || '(no prompt)',
      detail: `${ago(updated)} · ${id}${forkOf ? ' · fork' : ''}`,
      command: `/resume ${id}`,
    }))
    return [{ kind: 'menu', title: 'Resume a session', choices }]
  }
  const id = await findSession(store, name, settings.cwd)
  if (id === own) return [said('That is this session.')]
  if ((await store.inspect(id)).locked) throw sessionLocked(id, undefined)
  // It keeps its own model and mode, whatever the flags said of the first session.
  await current.switchTo(id, {
    cwd: await workspaceToUse(store, id),
    model: undefined,
    effort: undefined,
    mode: undefined,
  })
  return []
}

/** `/rename`. */
export async function rename(text: string, { store, opened: { agent, session } }: CurrentSession): Promise<Reply[]> {
  const name = oneLine(agent.redact(text.replace(/^(["'])(.*)\1$/s, '$2')), 1000)
  if (!name || name.length > 80)
    throw new RepriseError('USAGE', 'a name has 1 to 80 characters. Try: /rename login bug')
  if (!store.rename) throw new RepriseError('USAGE', 'this store keeps no names. Use the id of the session.')
  if (name === 'last' || (await hasSession(store, name)))
    throw new RepriseError('USAGE', `"${name}" already stands for a session. Choose another name.`)
  const other = (await sessionsNamed(store, name, agent.cwd)).find((id) => id !== agent.id)
  if (other) throw new RepriseError('USAGE', `session ${other} of this folder has that name. Choose another.`)
  // A session in which nothing was said is not stored yet.
  await session.journal.sync()
  await store.rename(agent.id, name)
  agent.record('named', { name })
  return [said(`This session is now "${name}". /resume and "reprise -r" take that name.`)]
}

/** `/continue`. */
export async function goOn(_: string, { opened: { session } }: CurrentSession): Promise<Reply[]> {
  const { seq } = session.state
  // The conversation hears of a log that fails.
  session.run().catch(() => {})
  await new Promise(setImmediate)
  return session.state.seq === seq && !session.busy ? [said('Nothing was cut short.')] : []
}

/** `/fork`. */
export async function fork(args: string, current: CurrentSession, signal: AbortSignal): Promise<Reply[]> {
  const [whole, step, worktree] = /^(?:step (\d{1,9}))? ?(--worktree)?$/.exec(args) ?? []
  if (whole === undefined)
    throw new RepriseError('USAGE', '/fork takes only "step N", to go on from the end of that step, and --worktree.')
  if (!(await current.hasPast())) return [said('There is nothing to fork yet.')]
  const point = step ? { step: Number(step) } : {}
  if (worktree) return (await import('./worktrees.ts')).forkInto(point, current, signal)
  await current.switchTo(await forkLog(current.store, current.opened.session.id, point))
  return step ? [said(`This fork goes on after step ${step}. The files stay as they are.`)] : []
}

/** `/reload`. */
export async function reload(args: string, current: CurrentSession): Promise<Reply[]> {
  if (args && args !== 'all') throw new RepriseError('USAGE', '/reload takes only "all", which also ends the jobs.')
  const done = said('The config, skills, commands and servers were read again.')
  if (args) {
    await current.switchTo(current.opened.session.id)
    return [done]
  }
  const held = await current.reload()
  const text = `The change to ${held.join(' and ')} is not in force, since jobs are running. "/reload all" ends them, and applies it.`
  return held.length > 0 ? [done, said(text, 'warning')] : [done]
}
