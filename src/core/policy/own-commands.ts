// Where a check or a hook runs. The user gave it, but it may run what the model has written.
import type { MachineService } from '../../machine/command.ts'
import { withoutFolders } from '../../machine/process/find-program.ts'
import type { Agent } from '../protocol/agent.ts'
import type { Findings, Surroundings } from './workspace-code.ts'

export interface Given extends Omit<Surroundings, 'cwd'> {
  kind: 'check' | 'hook'
  command: string
  /** What it gets where there is a sandbox. `if-needed`: the user's rights, if it cannot run the workspace's code. */
  sandbox: boolean | 'if-needed'
}

/** Outside the sandbox with `env`, inside it with `machine`, or nowhere. */
export interface Placement {
  env: Record<string, string>
  machine?: MachineService
  findings?: Findings
  /** Why it may not run, to follow "it". */
  refusal?: string
  /** It took a rule or a person to decide. */
  asked?: boolean
}

/** Where no sandbox can be had, edits may ask nothing while commands do. So one that may run an edit is judged as a command. */
export async function place(
  { kind, command, env, roots, home, sandbox }: Given,
  machine: MachineService | undefined,
  agent: Agent,
  signal: AbortSignal,
): Promise<Placement> {
  if (!sandbox) return { env }
  const isSandboxed = await machine?.isSandboxed(agent)
  const { mode, sandbox: setting } = agent.state.settings
  if (!isSandboxed && (mode === 'full' || setting === 'off')) return { env }

  const findings = (await import('./workspace-code.ts')).examine(command, { cwd: agent.cwd, env, roots, home })
  if (!findings.doubt && (sandbox === 'if-needed' || !isSandboxed)) return { env: withoutFolders(env, roots) }
  if (isSandboxed) return { env, machine, findings }
  const { verdict, reason } = await agent.permit({
    name: kind,
    arguments: { command },
    // `plan` would deny a command, with no way to let the user's own through.
    intents: mode === 'plan' ? [{ action: kind, resource: command, readOnly: true }] : commandsOf(command, findings),
    text: `There is no sandbox, and this ${kind} ${findings.doubt}. So it may run what the model has changed, with your rights.`,
    scope: command,
    signal,
  })
  if (verdict === 'allow') return { env, asked: true }
  return {
    env,
    asked: true,
    refusal: `may run what the model has changed, there is no sandbox, and it was not allowed${reason ? `: ${reason}` : ''}`,
  }
}

/** The paths that it names are the user's own choice. */
function commandsOf(command: string, { intents }: Findings): Findings['intents'] {
  const commands = intents.filter(({ action, readOnly }) => action === 'bash' && !readOnly)
  return commands.length > 0 ? commands : [{ action: 'bash', resource: command }]
}
