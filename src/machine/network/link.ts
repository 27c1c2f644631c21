import type { RunningProcess } from '../process/running.ts'
import type { Unavailable } from '../sandbox/probe.ts'
import type { Client } from './connections.ts'

/** What a sandbox needs in order to be in the network. */
export interface Entrance {
  /** Runs the program that follows it in the network's namespace. Without it, the command gets a loopback of its own. */
  enter?: readonly [string, ...string[]]
  /** The command's environment, given what it would be otherwise. */
  env(env: Readonly<Record<string, string>>): Record<string, string>
  /** Files of ours to show read-only in the sandbox, by the path that they have there. */
  files: Readonly<Record<string, string>>
}

/** How one command is joined to the network. */
export interface Link extends Entrance {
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
  /** Its entrance, if a sandbox was seen to start in it. That comes well before the network is ready for a command. */
  tried?: Promise<Entrance | undefined>
  join(client: Client): Promise<Link>
  close(): Promise<void>
}

const STANDARD = ['HTTP_PROXY', 'HTTPS_PROXY', 'http_proxy', 'https_proxy']
/** The variables by which programs learn of a proxy. Any other that ends so is some application's own. */
const NAMES_PROXY = /^(?:(?:npm_config|yarn|pip|cargo|global_agent)_)?(?:(?:https?|all|ftp|grpc|rsync)_)?proxy$/i
const OWN_LOOPBACK = 'localhost,127.0.0.1,::1,0.0.0.0,.localhost'

/** `env` with the proxy at `url` in the place of the user's, whose URL may hold a password. With no `url`, with none. */
export function withProxy(env: Readonly<Record<string, string>>, url: string | undefined): Record<string, string> {
  const names = Object.keys(env).filter((name) => NAMES_PROXY.test(name) && !/^proxy$/i.test(name))
  const secret = names.flatMap((name) => (env[name]?.includes('@') ? env[name].trim() : []))
  const changed: Record<string, string> = {}
  for (const [name, value] of Object.entries(env)) {
    if (!names.includes(name)) changed[name] = secret.reduce((text, each) => text.replaceAll(each, url ?? ''), value)
  }
  if (!url) return changed
  for (const name of [...STANDARD, ...names]) changed[name] = url
  return Object.assign(changed, { NO_PROXY: OWN_LOOPBACK, no_proxy: OWN_LOOPBACK })
}
