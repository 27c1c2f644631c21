import { setImmediate } from 'node:timers/promises'
import {
  type Agent,
  type Checkpoint,
  type Intent,
  messageOf,
  type PluginContext,
  type Snapshots,
  type ToolCall,
  ToolError,
  type ToolResult,
  type Verdict,
} from '../../api.ts'

export const name = 'checkpoints'
export const replay = 'recorded'
// Outside these, so that a snapshot is taken once for all attempts, and uses none of the call's time.
export const before = ['tool-retry', 'tool-timeout']

/** A session at the top, which logs its subagents' changes too. */
interface Session {
  agent: Agent
  /** The notices that were given, the calls that the user was asked about, and whether it is logged as remote. */
  told: Set<string>
  warned: Set<string>
  isRemote?: boolean
}

/** Logs what each call with effects did to the workspace, for `undo`, `diff` and `fork --worktree`. */
export function apply(ctx: PluginContext): void {
  const open = new Map<string, Session>()

  function sessionOf(agent: Agent): Session {
    const session = open.get(agent.state.ancestors[0] ?? agent.id) ??
      open.get(agent.id) ?? { agent, told: new Set(), warned: new Set() }
    open.set(session.agent.id, session)
    return session
  }

  const snapshotsOf = async ({ agent }: Session): Promise<Snapshots | undefined> =>
    ctx.machine.local(agent).snapshots?.()
  const isRemote = (agent: Agent): boolean => !ctx.machine.of(agent).snapshots

  async function objection(call: ToolCall): Promise<Verdict | undefined> {
    const session = sessionOf(call.agent)
    const reason = await snapshotsOf(session)
      .then((snapshots) => snapshots?.lossOf(call))
      .then(
        (lost) => lost && `undo could not bring back ${lost}`,
        (error) => `what it changes could not be undone (${messageOf(error)})`,
      )
    if (!reason) return undefined
    session.warned.add(call.callId)
    return { kind: 'ask', reason }
  }

  /** A failure of the snapshots is a notice. It fails the call only if that was let through on their strength. */
  async function around(call: ToolCall, run: () => Promise<ToolResult>): Promise<ToolResult> {
    const session = sessionOf(call.agent)
    const { id, state } = session.agent
    const callId = call.agent.id === id ? call.callId : `${call.agent.id}/${call.callId}`
    const place = { callId, turn: state.counts.turns, step: state.counts.steps }
    const snapshots = call.usesMachine && isRemote(call.agent) ? undefined : await snapshotsOf(session)
    if (!snapshots) {
      const skipped = [`what a ${call.name} call changed (it ran on another machine, which takes no snapshots)`]
      session.agent.record('changed', { ...place, files: [], skipped, remote: true })
      return run()
    }
    const finish = await snapshots
      .watch(call, {
        place,
        effects: call.intents?.filter(mayWrite),
        isRequired: restsOnUndo(call) && !session.warned.has(call.callId),
        onFailure: (cause) => tell(session, `What ${call.name} changes cannot be undone: ${cause}.`),
      })
      .catch((error: unknown) => {
        throw new ToolError(`Nothing ran, since no snapshot could be taken: ${messageOf(error)}. Call it again.`)
      })
    try {
      return await run()
    } finally {
      const checkpoint = await finish()
      await log(session, checkpoint)
      try {
        const staged = await checkpoint.staged?.()
        if (staged) session.agent.record('staged', { ...place, ...staged })
      } catch (error) {
        tell(session, `What a command staged in git cannot be undone: ${messageOf(error)}.`)
      }
    }
  }

  ctx.on('agent/opened', async ({ agent }) => {
    const session = sessionOf(agent)
    if (!agent.state.step || agent.state.parent) return
    for (const checkpoint of (await (await snapshotsOf(session))?.recover()) ?? []) await log(session, checkpoint)
  })
  ctx.on('agent/closing', ({ agent }) => void open.delete(agent.id))
  ctx.on('tools/pre-execute', (call) =>
    restsOnUndo(call) && call.intents?.some(mayWrite) ? objection(call) : undefined,
  )
  ctx.on('tools/execute', (call, next) => {
    const session = sessionOf(call.agent)
    // Even a session that only reads there has no workspace here to be forked or rebuilt.
    if (!session.isRemote && session.agent.id === call.agent.id && isRemote(call.agent)) {
      session.isRemote = true
      session.agent.record('remote', {})
    }
    return call.intents && !call.intents.some(mayWrite) ? next() : around(call, next)
  })
}

async function log(session: Session, { changed, drop }: Checkpoint): Promise<void> {
  try {
    if (changed) session.agent.record('changed', changed)
    // The event is written at the next turn of the event loop.
    await setImmediate()
    drop()
  } catch (error) {
    tell(session, `A checkpoint was not logged: ${messageOf(error)}`)
  }
}

function tell({ agent, told }: Session, text: string): void {
  if (!told.has(text)) agent.notify({ type: 'notice', level: 'warning', text })
  told.add(text)
}

function mayWrite({ action, readOnly, scratch }: Intent): boolean {
  return action !== 'read' && action !== 'fetch' && !readOnly && !scratch
}

/** Whether a call is a command that the mode lets run only because it can be taken back. */
function restsOnUndo({ agent, intents = [] }: ToolCall): boolean {
  return agent.state.settings.mode === 'auto' && intents.some(({ action, sandboxed }) => action === 'bash' && sandboxed)
}
