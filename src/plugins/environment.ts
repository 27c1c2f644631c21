import type { Agent, Machine, PluginContext } from '../api.ts'

export const name = 'environment'
export const replay = 'recorded'

const MAX_STATUS_LINES = 30
const PLAIN = ['-c', 'color.status=false', '-c', 'core.quotePath=false']
const STATUS = ['status', '--short', '--branch', '--ignore-submodules=all', '--no-ahead-behind']

/** Tells the model where and when it is. Each fact is appended only when it changes, so the prompt only grows. */
export function apply(ctx: PluginContext): void {
  ctx.on('agent/context', async ({ agent, turnStart, signal }) => {
    const machine = ctx.machine.of(agent)
    // Started first, so that git works while the first input sets off the search for secrets.
    const asking = turnStart && machine.git([...PLAIN, ...STATUS], { signal, timeoutMs: 2000 })
    agent.inject(describeWorkspace(agent, machine), { topic: 'workspace' })
    if (!asking) return
    agent.inject(`Today is ${localDate(new Date())}.`, { topic: 'date' })
    const status = await asking
    if (status !== undefined) agent.inject(describeStatus(status), { topic: 'git' })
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

function describeStatus(status: string): string {
  const lines = status.trimEnd().split('\n')
  const rest = lines.length > MAX_STATUS_LINES ? [`(and ${lines.length - MAX_STATUS_LINES} more)`] : []
  const clean = lines.length === 1 ? ['(no changes)'] : []
  return ['git status at the start of this turn:', ...lines.slice(0, MAX_STATUS_LINES), ...rest, ...clean].join('\n')
}
