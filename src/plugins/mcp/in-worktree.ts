import { homedir } from 'node:os'
import { isAbsolute, resolve } from 'node:path'
import { inWorktree, type Worktree } from '../../api.ts'
import type { ServerConfig } from './types.ts'

/** What a path may follow in an argument or a variable: an option's name, or a URL's scheme. */
const LEAD = /^((?:[\w.-]+=)?(?:[\w+]+:(?:\/\/)?)?)(.*)$/s

/** A program's entry, in which each path into the user's own folder leads to the same place in `worktree`. */
export function configIn(worktree: Worktree, config: ServerConfig): ServerConfig {
  function moved(value: string): string {
    const [, lead = '', rest = ''] = LEAD.exec(value) ?? []
    const path = rest.replace(/^~(?=\/|$)/, homedir)
    if (!isAbsolute(path)) return value
    const there = inWorktree(worktree, resolve(path))
    return there === resolve(path) ? value : lead + (/^\/(?=\/)/.exec(path)?.[0] ?? '') + there
  }
  const { args, cwd, env } = config
  return {
    ...config,
    args: args?.map(moved),
    cwd: cwd && moved(cwd),
    env: env && Object.fromEntries(Object.entries(env).map(([name, value]) => [name, moved(value)])),
  }
}
