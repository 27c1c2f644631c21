import type { Agent } from '../../protocol/agent.ts'
import type { RunningProcess } from '../process/running.ts'
import type { Backend, Unavailable } from '../sandbox/probe.ts'
import { shareNetwork } from './namespace.ts'

/** A command that uses the network. */
export interface Client {
  agent: Agent
  /** The call that started it. A check or a hook has none. */
  callId?: string
  isJob: boolean
}

/** How one command is joined to the network. */
export interface Link {
  /** Runs the program that follows it in the network's namespace. Without it, the command gets a loopback of its own. */
  enter?: readonly [string, ...string[]]
  /** The command's environment, given what it would be otherwise. */
  env(env: Readonly<Record<string, string>>): Record<string, string>
  /** Files of ours to show read-only in the sandbox, by the path that they have there. */
  files: Readonly<Record<string, string>>
  /** Why it has a loopback of its own, which nothing else can reach. */
  apart?: Unavailable
  started(running: RunningProcess): void
  /** Called once it has ended, or failed to start. Gives what the model should know of its connections. */
  leave(): string | undefined
}

/** The network that the sandboxed commands of a session and of its subagents share. */
export interface Network {
  join(client: Client): Promise<Link>
  close(): Promise<void>
}

/** It starts to make the network at once, and never fails. `env` is the user's, and `folder` is ours for the session. */
export function openNetwork(backend: Backend, _env: Readonly<Record<string, string>>, _folder: string): Network {
  const making = backend.kind === 'bubblewrap' ? shareNetwork(backend) : undefined
  return {
    async join() {
      const made = await making
      const place = made && ('cause' in made ? { apart: made } : { enter: made.enter })
      return { ...place, env: (env) => ({ ...env }), files: {}, started() {}, leave: () => undefined }
    },
    async close() {
      const made = await making
      if (made && 'close' in made) made.close()
    },
  }
}
