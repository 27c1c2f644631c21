import type { RunningProcess } from '../process/running.ts'
import type { Unavailable } from '../sandbox/probe.ts'
import type { Client } from './connections.ts'

/** How one command is joined to the network. */
export interface Link {
  /** Runs the program that follows it in the network's namespace. Without it, the command gets a loopback of its own. */
  enter?: readonly [string, ...string[]]
  /** The command's environment, given what it would be otherwise. */
  env(env: Readonly<Record<string, string>>): Record<string, string>
  /** Files of ours to show read-only in the sandbox, by the path that they have there. */
  files: Readonly<Record<string, string>>
  /** Where there are no namespaces: the port on the host's loopback that the command must be able to connect to. */
  proxyPort?: number
  /** Why it has a loopback of its own, which nothing else can reach. */
  apart?: Unavailable
  started(running: RunningProcess): void
  /** Called once it has ended, or failed to start. Gives what the model should know of its connections. */
  leave(): string | undefined
}

/** The network that the sandboxed commands of a session and of its subagents share. */
export interface Network {
  /** Whether a sandbox was seen to start in it. This is known well before the network is ready. */
  tried?: Promise<boolean>
  join(client: Client): Promise<Link>
  close(): Promise<void>
}
