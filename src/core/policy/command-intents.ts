import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { absolutePath, realPath } from '../../machine/paths.ts'
import { boundedGlob } from '../../machine/shell-glob.ts'
import type { Agent } from '../protocol/agent.ts'
import type { Intent } from '../protocol/intents.ts'
import type { PermissionsService } from '../protocol/services.ts'
import { analyseCommand } from './shell/index.ts'

/** What a command is read against. */
export interface CommandSite {
  agent: Agent
  env: Record<string, string>
  permissions: PermissionsService | undefined
  /** Adds to the analysis where the command would run. */
  place?(analysed: readonly Intent[]): Promise<readonly Intent[]>
}

/** All that a command line would run, read and write. */
export async function commandIntents(command: string, site: CommandSite): Promise<readonly Intent[]> {
  const { agent, permissions } = site
  const { cwd } = agent
  const env: Record<string, string> = { ...site.env, PWD: cwd }
  const home = env.HOME || homedir()
  const analysed = analyseCommand(command, { cwd, home, env, glob: boundedGlob(), exists: existsSync })
  const intents = (await site.place?.(analysed)) ?? analysed

  const guarded = await Promise.all(
    intents.map(
      ({ recursive, scratch, resource }) =>
        (recursive && !scratch && permissions?.guardedBelow(agent, realPath(absolutePath(cwd, resource)), recursive)) ||
        [],
    ),
  )
  return [
    ...intents,
    ...[...new Set(guarded.flat())].map((resource): Intent => ({ action: 'read', resource, operand: 'known' })),
  ]
}
