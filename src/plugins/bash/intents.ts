import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { visibleEntry } from '../../machine/inspect.ts'
import { absolutePath, realPath } from '../../machine/paths.ts'
import { analyseCommand } from '../../policy/shell/index.ts'
import { type Agent, type Intent, isPathIntent, type PermissionsService, type PluginContext } from '../api.ts'
import { boundedGlob } from './glob.ts'

interface Circumstances {
  ctx: PluginContext
  agent: Agent
  sandboxOn: boolean
}

/** What a command would do, and where it would run. */
export async function commandIntents(
  { command, unsandboxed }: { command: string; unsandboxed?: boolean },
  { ctx, agent, sandboxOn }: Circumstances,
): Promise<Intent[]> {
  const { cwd } = agent
  const sandboxed = sandboxOn && !unsandboxed
  const privateTemp = sandboxed && process.platform === 'linux'
  const env: Record<string, string> = { ...ctx.host.env(), PWD: cwd, ...(privateTemp && { TMPDIR: '/tmp' }) }
  const intents = [
    ...analyseCommand(command, { cwd, home: env.HOME || homedir(), env, glob: boundedGlob(), exists: existsSync }),
  ]
  // Even a bare redirect starts a shell, and this intent is what says where.
  if (!intents.some(({ action }) => action === 'bash')) intents.unshift({ action: 'bash', resource: command })

  const real = ({ resource }: Intent): string => realPath(absolutePath(cwd, resource))
  const permissions = ctx.get<PermissionsService>('permissions')
  const guarded = await Promise.all(
    intents.map(
      (intent) => (intent.recursive && permissions?.guardedBelow(agent, real(intent), intent.recursive)) || [],
    ),
  )
  for (const resource of new Set(guarded.flat())) intents.push({ action: 'read', resource, operand: 'known' })

  if (!sandboxed) return sandboxOn ? [...intents, { action: 'unsandboxed', resource: command }] : intents
  const workspace = [cwd, ...agent.state.settings.addDirs]
  return intents.map((intent) => {
    if (intent.action === 'bash') return { ...intent, sandboxed }
    return privateTemp && isPathIntent(intent) && isScratch(real(intent), workspace)
      ? { ...intent, scratch: true }
      : intent
  })
}

/** Whether the real path `file` can only mean something in the private folder that stands in for /tmp. */
function isScratch(file: string, workspace: readonly string[]): boolean {
  const top = /^\/tmp\/[^/]+/.exec(file)?.[0]
  return (file === '/tmp' || (top !== undefined && !visibleEntry(top))) && !workspace.includes('/tmp')
}
