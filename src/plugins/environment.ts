import type { Agent, PluginContext } from '../api.ts'
import { git } from '../machine/git.ts'

export const name = 'environment'
export const replay = 'recorded'

const MAX_STATUS_LINES = 30
const STATUS = ['status', '--short', '--branch', '--ignore-submodules=all', '--no-ahead-behind']

/** Tells the model where and when it is. Each fact is appended only when it changes, so the prompt only grows. */
export function apply(ctx: PluginContext): void {
  ctx.on('agent/context', async ({ agent, turnStart, signal }) => {
    // Started first, so that git works while the first input sets off the search for secrets.
    const asking =
      turnStart &&
      git(['-c', 'color.status=false', '-c', 'core.quotePath=false', ...STATUS], {
        cwd: agent.cwd,
        env: ctx.host.env(),
        signal,
        timeoutMs: 2000,
      })
    agent.inject(describeWorkspace(agent), { topic: 'workspace' })
    if (!asking) return
    agent.inject(`Today is ${localDate(new Date())}.`, { topic: 'date' })
    const status = await asking
    if (status !== undefined) agent.inject(describeStatus(status), { topic: 'git' })
  })
}

function describeWorkspace({ cwd, state }: Agent): string {
  const { addDirs } = state.settings
  const more = addDirs.length > 0 ? ` It also includes ${addDirs.join(', ')}.` : ''
  return `The workspace is ${cwd}, on ${process.platform}. Commands and relative paths start there.${more}`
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
