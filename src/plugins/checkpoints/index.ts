import type { Agent, CheckpointsService, Intent, PluginContext, ShellService, ToolCall } from '../../api.ts'
import type { JobWatch } from './job-watch.ts'
import type { Recorder } from './recorder.ts'

export const name = 'checkpoints'
export const replay = 'recorded'
// Outside these, so that a snapshot is taken once for all attempts, and uses none of the call's time.
export const before = ['tool-retry', 'tool-timeout']

/** Logs what each call with effects did to the workspace, for `undo`, `diff` and `fork --worktree`. */
export function apply(ctx: PluginContext): void {
  const open = new Map<string, { agent: Agent; isResumed?: boolean; recorder?: Promise<Recorder> }>()
  // A subagent's changes belong to the turn of the highest session that works in the same folder.
  const ownerOf = ({ id, cwd, state }: Agent): ReturnType<typeof open.get> =>
    [...state.ancestors, id].map((each) => open.get(each)).find((each) => each?.agent.cwd === cwd)
  const recorderOf = (agent: Agent): Promise<Recorder> => {
    const owner: NonNullable<ReturnType<typeof ownerOf>> = ownerOf(agent) ?? { agent }
    open.set(owner.agent.id, owner)
    owner.recorder ??= import('./recorder.ts').then(async ({ Recorder }) => {
      const recorder = new Recorder(owner.agent, ctx.machine, () => ctx.get('shell') as ShellService | undefined)
      if (owner.isResumed) await recorder.recover()
      return recorder
    })
    return owner.recorder
  }

  ctx.provide('checkpoints', {
    async aroundHooks(moment, run) {
      if (!ctx.machine.of(moment.agent).snapshots) return run()
      const recorder = await recorderOf(moment.agent)
      return moment.isAsync ? recorder.besideHook(moment, run) : recorder.aroundHooks(moment, run)
    },
  } satisfies CheckpointsService)
  ctx.on('agent/opened', async ({ agent }) => {
    open.set(agent.id, { agent, isResumed: agent.state.counts.turns > 0 })
    if (agent.state.step && ownerOf(agent)?.agent === agent) await recorderOf(agent)
  })
  const withJobs = (agent: Agent, act: (jobs: JobWatch) => Promise<void>): Promise<void> | undefined =>
    open.get(agent.id)?.recorder?.then(({ jobs }) => act(jobs))
  ctx.on('agent/between-steps', ({ agent }) => withJobs(agent, (jobs) => jobs.resume()))
  ctx.on('agent/turn-stopping', ({ agent }) => withJobs(agent, (jobs) => jobs.pause()))
  ctx.on('session/event', ({ type, agent }) => {
    if (type === 'plugin:checkpoints/begun') return withJobs(agent, (jobs) => jobs.pause(true))
    if (type === 'turn/start' || /^plugin:checkpoints\/(undone|redone|abandoned)$/.test(type))
      return withJobs(agent, (jobs) => jobs.restart())
    if (type !== 'turn/end' && !type.endsWith('/job-changed')) return undefined
    return withJobs(agent, (jobs) => jobs.review(type === 'turn/end' || !agent.state.turn))
  })
  ctx.on('agent/closing', ({ agent }) => {
    const closed = withJobs(agent, (jobs) => jobs.close())
    open.delete(agent.id)
    return closed
  })
  // Even a step that only reads on another machine has no workspace here to be forked or rebuilt.
  ctx.on('agent/context', ({ agent }) => {
    const machine = ctx.machine.of(agent)
    if (!machine.snapshots) agent.record('remote', { cwd: machine.cwd, home: machine.home })
  })
  ctx.on('tools/pre-execute', (call) => {
    if (!restsOnUndo(call) || !call.intents?.some(mayWrite)) return undefined
    return recorderOf(call.agent).then((recorder) => recorder.objection(call))
  })
  ctx.on('tools/execute', (call, next) => {
    const effects = call.intents?.filter(mayWrite)
    if (effects?.length === 0) return next()
    return recorderOf(call.agent).then((recorder) => recorder.around(call, effects, restsOnUndo(call), next))
  })
}

function mayWrite({ action, readOnly, scratch }: Intent): boolean {
  return action !== 'read' && action !== 'fetch' && !readOnly && !scratch
}

/** Whether a call is a command that the mode lets run only because it can be taken back. */
function restsOnUndo({ agent, intents = [] }: ToolCall): boolean {
  return agent.state.settings.mode === 'auto' && intents.some(({ action, sandboxed }) => action === 'bash' && sandboxed)
}
