import { type Agent, currentBranch, type Machine, type PluginContext } from '../api.ts'

export const name = 'environment'
export const replay = 'recorded'

/** Tells the model where and when it is. Each fact is appended only when it changes, so the prompt only grows. */
export function apply(ctx: PluginContext): void {
  ctx.on('agent/context', ({ agent, turnStart }) => {
    const machine = ctx.machine.of(agent)
    agent.inject(describeWorkspace(agent, machine), { topic: 'workspace' })
    if (!turnStart) return
    agent.inject(`Today is ${localDate(new Date())}.`, { topic: 'date' })
    // Not `git status`: every turn would wait for it, and it is out of date after the first edit.
    const branch = machine.isLocal ? currentBranch(machine.cwd) : undefined
    if (branch) agent.inject(`At the start of this turn, git was on ${branch}.`, { topic: 'git' })
  })
}

function describeWorkspace({ state }: Agent, { cwd, isLocal }: Machine): string {
  const { addDirs } = state.settings
  const more = isLocal && addDirs.length > 0 ? ` It also includes ${addDirs.join(', ')}.` : ''
  return `The workspace is ${cwd}, on ${isLocal ? process.platform : 'another machine'}. Commands and relative paths start there.${more}`
}

function localDate(now: Date): string {
  return new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10)
}
