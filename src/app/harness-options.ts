import type { Plugin } from '../core/agent/plugin.ts'
import type { Guest } from '../core/protocol/machine.ts'
import type { SessionStore } from '../core/session/store.ts'
import type { Environment } from '../core/wire/directory.ts'
import { type Config, type LoadedConfig, loadConfig } from './config/index.ts'
import { homeOf, realFolder } from './places.ts'
import type { PluginPlaces } from './plugin-module.ts'
import type { SessionOptions } from './settings.ts'

/** Those of `SessionOptions` apply to every session that the harness starts or resumes. */
export interface HarnessOptions extends SessionOptions {
  /** By default `$REPRISE_HOME`, or `~/.reprise`. */
  home?: string
  /** Where keys come from, and what commands inherit. By default the process's. */
  env?: Environment
  /** Whether it has the coding agent's prompt, tools and instructions, and the user's set-up for them. By default it does. */
  coding?: boolean
  /** A last layer over the config files. */
  config?: Config
  patches?: readonly string[]
  profiles?: readonly string[]
  /** More plugins, as objects or as paths. */
  plugins?: readonly (Plugin | string)[]
  /** By default, files under the home. */
  store?: SessionStore
  /** Hears what a user should know but stops nothing, such as ignored config. By default it goes to stderr. */
  onWarning?(text: string): void
  /** For work that is not the user's own, and must reach nothing of theirs. */
  guest?: Guest
  /** @internal What a resumed session may go on without: flags and plugins by name, or `all`. */
  drop?: readonly string[]
  /** @internal Its jobs' ports are not forwarded to the user's loopback, where other sandboxes would find them. */
  keepsPorts?: boolean
  /** @internal Set by `withSafeguards`. Without it, a program answers for the plugins that it resumes with. */
  guarded?: Guarded
}

/** @internal The flags that a harness's one session keeps. */
export interface Guarded {
  key: string | undefined
  /** The key of those that it had, if they were found. */
  restored: string | undefined
  /** The user has given up plugins, so that a missing gate is only a warning. */
  mayLoseGates: boolean
  save(): unknown
}

/** Where a harness is, and how it reads its config. */
export interface Site extends PluginPlaces {
  env: Environment
  coding: boolean
  guest?: Guest
  warn(text: string): void
  readConfig(): Promise<LoadedConfig>
}

/** @internal */
export function siteOf(options: HarnessOptions): Site {
  const { env = process.env, coding = true, onWarning: warn = (text) => console.warn(text) } = options
  const home = homeOf(options.home ? { REPRISE_HOME: options.home } : env)
  const cwd = realFolder(options.cwd ?? '.', 'Name the workspace with -C DIR.')
  const [patches, profiles] = [[...(options.patches ?? [])], [...(options.profiles ?? [])]]
  const sources = { cwd, home, env, coding, patches, profiles, inline: options.config, pinned: new Map() }
  return {
    home,
    cwd,
    env,
    coding,
    guest: options.guest,
    warn,
    readConfig: () => loadConfig(sources),
    isTrusted: async () => (await (await import('./trust.ts')).projectTrust(home, cwd)).status === 'trusted',
  }
}
