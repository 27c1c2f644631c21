import { readFileSync, statSync } from 'node:fs'
import type { PluginContext } from '../../api.ts'
import type { HooksConfig } from './table.ts'

interface Config {
  hooks?: HooksConfig
  /** The folders besides the workspace that commands can write. */
  writable?: readonly string[]
}

export const name = 'hooks'
export const replay = 'recorded'

/** So that a hook sees a prompt as it was typed. */
export const before = ['commands']

/** Runs the configured hooks, which are in Claude Code's format. */
export async function apply(ctx: PluginContext, { hooks = {}, writable = [] }: Config = {}): Promise<void> {
  if (Object.keys(hooks).length === 0) return warnOfUnreadHooks(ctx)
  const { listen } = await import('./events.ts')
  listen(ctx, hooks, writable)
}

/** Skills and commands in `.claude` are read, so a user may take it that the guards there are in force too. */
function warnOfUnreadHooks({ host }: PluginContext): void {
  const files = [
    `${host.cwd}/.claude/settings.json`,
    `${host.cwd}/.claude/settings.local.json`,
    `${host.env().HOME}/.claude/settings.json`,
  ]
  const unread = files.find(hasHooks)
  if (!unread) return
  host.warn(
    `The hooks in ${unread} do not run here. Copy its "hooks" key into ${host.home}/config.yml, or silence this with: reprise plugin disable hooks`,
  )
}

function hasHooks(file: string): boolean {
  try {
    // A project may have put a pipe there, or a huge file.
    const stats = statSync(file, { throwIfNoEntry: false })
    return !!stats?.isFile() && stats.size < 4_000_000 && /"hooks"\s*:\s*\{\s*"/.test(readFileSync(file, 'utf8'))
  } catch {
    return false
  }
}
