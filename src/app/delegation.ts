import type { Delegated, Delegation } from '../core/agent/plugin.ts'
import type { Agent } from '../core/protocol/agent.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { FORMAT } from '../core/protocol/events.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { TASK_TOPIC, taskKey } from '../core/protocol/tasks.ts'
import { VERSION } from '../core/protocol/version.ts'
import { titleOf } from '../core/session/session-head.ts'
import type { SessionStore } from '../core/session/store.ts'
import { fork } from '../history/fork.ts'
import { eventsOf, hasSession } from '../history/lookup.ts'
import type { Site } from '../machine/snapshots/object-store.ts'
import { allWorktrees, nameForSubagent } from '../machine/worktrees.ts'
import type { OpenSessions } from './open-sessions.ts'

/** Runs a child session to the end of its task. Given the same key again, as after a crash, it goes on with that child. */
export async function delegate(
  sessions: OpenSessions,
  parent: Agent,
  task: Delegation,
  place: Omit<Site, 'cwd'>,
): Promise<Delegated> {
  const { store } = sessions
  const key = taskKey(parent.id, task.key)
  const id = task.resume ?? key
  if (task.resume !== undefined) await assertChild(store, id, parent)
  const ancestors = [...parent.state.ancestors, parent.id]
  const site = { ...place, cwd: parent.cwd }
  const name = nameForSubagent(id)
  const hasOne =
    task.worktree || (task.resume !== undefined && allWorktrees(site.home).some((each) => each.name === name))
  const apart = hasOne ? await import('./delegated-worktree.ts') : undefined
  const worktree = await apart?.worktreeFor(parent, name, site, task.signal)
  const cwd = worktree?.cwd ?? parent.cwd
  const rights = (): Settings => ({ ...rightsOf(parent, task), cwd })
  const start = { format: FORMAT, id, cwd, version: VERSION, parent: parent.id, ancestors }
  const topic = TASK_TOPIC + key
  const existed = await hasSession(store, id)
  const begun = existed && (await hasTask(store, id, topic))
  const isNew = !begun && task.resume === undefined
  // A crash cut it off before it had its task.
  if (existed && isNew) await store.remove(id)
  // The parent's last message holds the call that made this child, so a fork ends before it.
  const cut = task.fork && isNew ? (parent.state.history?.message.seq ?? 1) - 1 : undefined
  if (cut !== undefined)
    await fork(store, parent.id, { seq: cut }, { ...start, title: titleOf(parent.redact(task.prompt), topic) })

  const { session, driver } = await sessions.child(start, isNew && cut === undefined, rights(), parent)
  const unwatch = sessions.scope(parent).on('session/event', ({ type }) => {
    if (type === 'session/settings') driver.configure(rights())
  })
  const where = worktree
    ? `\n\nYou work in a copy of the project, ${cwd}. Change nothing in ${parent.cwd}: your changes are merged there when you finish, with no commit needed.`
    : ''
  let result: Delegated['result']
  try {
    task.signal.throwIfAborted()
    if (worktree) driver.secrets.include(cwd)
    if (!begun) driver.assign({ source: `tool:${task.tool}`, content: task.prompt + where, topic })
    result = await session.run(undefined, { signal: task.signal })
  } finally {
    unwatch()
    await session.close()
  }
  if (!worktree || result.reason !== 'completed') return { result, agent: driver.agent }
  // The highest session that works in the parent's folder logs its changes.
  const open = [...sessions.all].filter(({ state }) => state.settings.cwd === parent.cwd)
  const [owner] = ancestors.flatMap((each) => open.find((one) => one.id === each) ?? [])
  return { result, agent: driver.agent, merge: await apart?.mergeBack(store, worktree, site, owner?.journal) }
}

/** The parent's settings as they are now, less what the task gives up. Nothing here can add a right. */
function rightsOf({ state: { settings } }: Agent, { model = settings.model, readOnly, tools }: Delegation): Settings {
  const { allowedTools, effort, mode } = settings
  return {
    ...settings,
    model,
    effort: model.split('/')[0] === settings.model.split('/')[0] ? effort : undefined,
    mode: readOnly ? 'plan' : mode,
    allowedTools: tools?.filter((name) => allowedTools?.includes(name) ?? true) ?? allowedTools,
    gates: [],
  }
}

async function hasTask(store: SessionStore, id: string, topic: string): Promise<boolean> {
  for await (const { type, data } of eventsOf(store, id))
    if (type === 'inbox/queued' && data.topic === topic) return true
  return false
}

async function assertChild(store: SessionStore, id: string, parent: Agent): Promise<void> {
  for await (const { type, data } of (await hasSession(store, id)) ? eventsOf(store, id) : []) {
    if (type === 'session/start' && data.parent === parent.id) return
    break
  }
  throw new RepriseError('INVALID_ARGUMENTS', `"${id}" is no subagent of this session. Start a new one.`)
}
