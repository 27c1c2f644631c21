import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import type { Agent, Intent, PermissionsService, PluginContext } from '../../api.ts'
import { analyseCommand } from '../../core/policy/shell/index.ts'
import type { Machine } from '../../machine/machine.ts'
import { absolutePath, realPath } from '../../machine/paths.ts'
import { boundedGlob } from './glob.ts'

/** What a command would do, and where it would run. */
export async function commandIntents(
  { command, unsandboxed = false }: { command: string; unsandboxed?: boolean },
  { ctx, agent, machine }: { ctx: PluginContext; agent: Agent; machine: Machine },
): Promise<readonly Intent[]> {
  const { cwd } = agent
  const privateTemp = (await machine.isSandboxed()) && !unsandboxed && process.platform === 'linux'
  const env: Record<string, string> = { ...ctx.host.env(), PWD: cwd, ...(privateTemp && { TMPDIR: '/tmp' }) }
  const analysed = [
    ...analyseCommand(command, { cwd, home: env.HOME || homedir(), env, glob: boundedGlob(), exists: existsSync }),
  ]
  // Even a bare redirect starts a shell, and this intent is what says where.
  if (!analysed.some(({ action }) => action === 'bash')) analysed.unshift({ action: 'bash', resource: command })
  const intents = await machine.place(command, analysed, unsandboxed)

  const permissions = ctx.get<PermissionsService>('permissions')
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
