import type { Agent } from '../core/protocol/agent.ts'
import type { Intent } from '../core/protocol/intents.ts'
import type { Program } from './process/launch.ts'
import type { Exit, RunningProcess } from './process/running.ts'

/** A shell command to run in a session's workspace. */
export interface Command extends Pick<Program, 'stdin' | 'onStderr'> {
  text: string
  sandboxed: boolean
  /** For a call's command: the call, and what it was judged to do. */
  callId?: string
  intents?: readonly Intent[]
  /** In the sandbox, it cannot write the workspace. */
  readOnly?: boolean
  isJob?: boolean
  /** More variables. */
  env?: Readonly<Record<string, string>>
  /** More absolute paths that it can read in the sandbox. */
  readable?: readonly string[]
  onOutput?(chunk: Buffer): void
}

/** A command that was started, in the sandbox or not. */
export interface Started {
  running: RunningProcess
  /** Why later commands cannot reach a server that it starts, if they cannot. */
  unreachable?: string
  /** Once it has exited: how, and what the model should know of the sandbox's part, given the output. */
  conclude(output: string): Promise<{ exit: Exit; note?: string }>
}

/** The service `machine`: where a session's commands run. What they leave running ends with the session. */
export interface MachineService {
  /** Whether commands run in the sandbox as things stand. It fails if one was demanded and cannot be had. */
  isSandboxed(agent: Agent): Promise<boolean>
  /** A file tool's intents, about the files that a command would find at their paths. The tool must use the judged ones. */
  locate(agent: Agent, intents: readonly Intent[]): Promise<readonly Intent[]>
  start(agent: Agent, command: Command): Promise<Started>
}

/** A file tool's `intents` on the machine of `services`, if there is one. */
export function located(
  services: { get<T>(name: string): T | undefined },
  agent: Agent,
  intents: readonly Intent[],
): Promise<readonly Intent[]> | readonly Intent[] {
  return services.get<MachineService>('machine')?.locate(agent, intents) ?? intents
}
