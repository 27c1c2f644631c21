import { sessionLocked } from '../../../core/session/store-errors.ts'
import { fork as forkLog } from '../../../history/fork.ts'
import { findSession, workspaceOf } from '../../../history/lookup.ts'
import type { Reply } from '../../view/exchange.ts'
import { ago } from '../../view/wording.ts'
import { currentChoices, type Desk, hasPast, said } from './command.ts'

/** `/new`. */
export async function startNew(_: string, desk: Desk): Promise<Reply[]> {
  await desk.switchTo(undefined, currentChoices(desk))
  return []
}

/** `/resume`. */
export async function resume(name: string, { store, link, switchTo }: Desk): Promise<Reply[]> {
  const { id: current, settings } = link.session.state
  if (!name) {
    const others = (await store.list({ cwd: settings.cwd, topLevel: true })).filter(({ id }) => id !== current)
    if (others.length === 0) return [said('This folder has no other session.')]
    const choices = others.map(({ id, title, updated, forkOf }) => ({
      label: title || '(no prompt)',
      detail: `${ago(updated)} · ${id}${forkOf ? ' · fork' : ''}`,
      command: `/resume ${id}`,
    }))
    return [{ kind: 'menu', title: 'Resume a session', choices }]
  }
  const id = await findSession(store, name, settings.cwd)
  if (id === current) return [said('That is this session.')]
  if ((await store.inspect(id)).locked) throw sessionLocked(id, undefined)
  // It keeps its own model and mode, whatever the flags said of the first session.
  await switchTo(id, { cwd: await workspaceOf(store, id), model: undefined, effort: undefined, mode: undefined })
  return []
}

/** `/continue`. */
export async function goOn(_: string, { link: { session } }: Desk): Promise<Reply[]> {
  const { seq } = session.state
  // The conversation hears of a log that fails.
  session.run().catch(() => {})
  await new Promise(setImmediate)
  return session.state.seq === seq && !session.busy ? [said('Nothing was cut short.')] : []
}

/** `/fork`. */
export async function fork(_: string, desk: Desk): Promise<Reply[]> {
  if (!(await hasPast(desk))) return [said('There is nothing to fork yet.')]
  await desk.switchTo(await forkLog(desk.store, desk.link.session.id), currentChoices(desk))
  return []
}

/** `/reload`. */
export async function reload(_: string, desk: Desk): Promise<Reply[]> {
  await desk.switchTo(desk.link.session.id, currentChoices(desk))
  return [said('The config, skills, commands and servers were read again.')]
}
