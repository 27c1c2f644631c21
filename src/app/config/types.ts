import type { FileItem } from '../../core/agent/seams.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import type { ProviderConfig } from '../../core/protocol/requests.ts'
import type { Mode, VerdictKind } from '../../core/protocol/settings.ts'
import type { AgentConfig } from '../../plugins/acp-agents/types.ts'
import type { OAuthConfig } from '../../plugins/mcp/types.ts'

export type { AgentConfig }

/** The keys and indexes that lead to a setting. */
export type ConfigPath = readonly (string | number)[]

/** A plugin row as a config file or a patch gives it. */
export interface ConfigRow {
  /** A built-in plugin's name, or a name for yours. */
  id: string
  /** Its module, relative to the file that names it. */
  path?: string
  /** Its settings. */
  config?: JsonObject
  /** `true` leaves it out. */
  disabled?: boolean
}

/** An MCP server: a `command` to start, or a `url` to contact. Only a disabled one may have neither. */
export interface McpServerConfig {
  /** A program that speaks on stdio. */
  command?: string
  /** Its arguments. No shell reads them. */
  args?: readonly string[]
  /** More variables for it. */
  env?: Readonly<Record<string, string>>
  /** Where it runs. Default: the workspace. */
  cwd?: string
  /** An address, in place of `command`. */
  url?: string
  /** More request headers. */
  headers?: Readonly<Record<string, string>>
  /** How to log in. Most servers need none. */
  oauth?: OAuthConfig
  /** The transport. */
  type?: 'stdio' | 'http' | 'streamable-http' | 'sse'
  /** Whether the prompt gets only its tools' names. */
  deferred?: boolean
  /** `true` leaves it out. */
  disabled?: boolean
  /** The wait for its start. Default: 10,000. */
  startupMs?: number
  /** A call's time limit. Default: 600,000. */
  timeoutMs?: number
}

/** One hook, in Claude Code's format. `timeout` is in seconds. */
export interface HookConfig {
  /** Only `command` runs. */
  type: string
  /** A bash command. */
  command?: string
  /** Arguments, which make `command` a program that no shell reads. */
  args?: readonly string[]
  /** In seconds. Default: 600, but 30 for `UserPromptSubmit` and 1.5 for `SessionEnd`. */
  timeout?: number
  /** A rule in Claude Code's form that the call must match. */
  if?: string
  /** `block` makes any failure block. */
  onFailure?: string
  /** `true` runs it in the background, deciding nothing. */
  async?: boolean
  /** Whether it runs in the sandbox when commands do. By default, unless it is yours and runs no workspace code. */
  sandbox?: boolean
}

/** The hooks that run for whatever `matcher` fits. */
export interface HookGroup {
  /** What the hooks apply to. Default: everything. */
  matcher?: string
  /** The hooks to run. */
  hooks: readonly HookConfig[]
  /** @internal The project that gave it. `changed` is a file that it may run, which is not as it was trusted. */
  origin?: { folder: string; onlyRestricts?: boolean; changed?: string }
}

/** The plugins that a flag such as `--until` configures. */
export const GOAL_PLUGINS: readonly string[] = ['limits', 'until', 'output-schema']

/** The parts of a project's config that can only take rights away. */
export interface Restrictions {
  deny: readonly string[]
  ask: readonly string[]
  hidden: readonly string[]
  modes: readonly Mode[]
  /** Its `PreToolUse` hooks. */
  guards: readonly HookGroup[]
  goals: readonly ConfigRow[]
  /** The paths of its own plugins, any of which may be a guard. */
  plugins: readonly string[]
}

/** The restrictions of the project in `folder`. Their paths start from each of `bases`. */
export interface Restricted {
  folder: string
  /** The file of Claude Code's, below `folder`, that has them. Without it, they are in our own. */
  settings?: string
  bases: readonly string[]
  restrictions: Restrictions
}

/** The shape of a config file. */
export interface Config {
  /** The model, as `PROVIDER/MODEL`. */
  model?: string
  /** How hard the model thinks, in its provider's words. `off` turns thinking off. */
  effort?: string
  /** Providers, by name. A preset's name overrides its fields. */
  providers?: Readonly<Record<string, Partial<ProviderConfig>>>
  /** What calls may do. */
  permissions?: {
    /** What needs no asking. */
    mode?: Mode
    /** Rules for calls that run unasked. */
    allow?: readonly string[]
    /** Rules for calls that ask first. */
    ask?: readonly string[]
    /** Rules for calls that are refused. */
    deny?: readonly string[]
  }
  /** Changes to the sandbox. */
  sandbox?: SandboxConfig
  /** MCP servers, by name. */
  mcpServers?: Readonly<Record<string, McpServerConfig>>
  /** Other agents that can take a task, by name. */
  agents?: Readonly<Record<string, AgentConfig>>
  /** Hooks, by their event's name. */
  hooks?: Readonly<Record<string, readonly HookGroup[]>>
  /** Plugins to add, configure or disable. */
  plugins?: readonly ConfigRow[]
  /** @internal From Claude Code's settings: variables for commands. */
  env?: Readonly<Record<string, string>>
  /** @internal From Claude Code's settings: none of their hooks runs. */
  disableAllHooks?: boolean
}

/** One thing in a settings file of Claude Code's. */
export interface SettingsItem extends FileItem {
  /** In a project's file, it is in force only with trust. */
  needsTrust?: boolean
  isHook?: boolean
  /** It turns on Claude Code's sandbox. */
  isSandbox?: boolean
}

/** One source of settings. */
export interface Layer {
  config: Config
  /** What its relative paths start from. */
  folder: string
  /** Its rows' config is laid over an earlier row's key by key, so that one flag cannot drop a file's other limit. */
  amends?: boolean
  /** For a settings file of Claude Code's: all that it holds. */
  items?: readonly SettingsItem[]
  /** `FILE:LINE` of `path`, or of the nearest key above it that the layer has. */
  where(path: ConfigPath): string
}

/** All the rows of one id, merged. Its `path` is absolute. */
export interface PluginRow extends ConfigRow {
  /** `FILE:LINE` of the row, or of the key at `configPath` in its `config`. */
  where(configPath?: ConfigPath): string
}

/** A permission rule, and the `FILE:LINE` that gave it. */
export interface ConfigRule {
  kind: VerdictKind
  rule: string
  origin: string
  /** It is about the model's calls, and not about what a program goes on to do. */
  isForCalls?: boolean
}

/** All the layers, merged. */
export interface LoadedConfig {
  model?: string
  effort?: string
  mode?: Mode
  providers: Record<string, Partial<ProviderConfig>>
  rules: ConfigRule[]
  sandbox?: SandboxConfig
  /** With their variables expanded, so they may hold secrets. */
  mcpServers?: Record<string, McpServerConfig>
  /** So may these. */
  agents?: Record<string, AgentConfig>
  /** The names of the project's servers that were left out, since it is not trusted. */
  untrustedServers?: string[]
  hooks?: Record<string, HookGroup[]>
  /** @internal The hooks of skills, commands and agents do not run. */
  disableAllHooks?: boolean
  plugins: PluginRow[]
  /** @internal Variables for commands, over the harness's own. They may hold secrets. */
  env?: Record<string, string>
  /** @internal What was taken from Claude Code's settings, and what was not. */
  items?: FileItem[]
  /** @internal What the projects' configs forbid. */
  restricted?: Restricted[]
  /** The files that were read, earliest layer first. */
  files: string[]
  /** What the user should be told. */
  notices: string[]
  /** `FILE:LINE` in the last layer that set `path`, as a config file spells it: `['permissions', 'mode']`. */
  where(path: ConfigPath): string | undefined
}

export interface LoadConfigOptions {
  /** The project's folder, which the relative paths of `patches` and `inline` start from. */
  cwd: string
  home: string
  /** The values of the variables that servers name. By default the process's. */
  env?: Readonly<Record<string, string | undefined>>
  patches?: readonly string[]
  profiles?: readonly string[]
  /** @internal The workspace's patches as they were first read, since a command may have changed them. */
  pinned?: Map<string, Buffer>
  /** If false, the home's and the project's files give only models, providers and restrictions. */
  coding?: boolean
  /** The last layer, from the caller's own code. */
  inline?: Config
}

/** What the sandbox lets through, beyond its defaults. */
export interface SandboxConfig {
  /** `true` gives commands the whole network. */
  network?: boolean
  /** More paths that commands can write. */
  writable?: readonly string[]
  /** More paths to hide. */
  hidden?: readonly string[]
  /** More paths to show. */
  readable?: readonly string[]
}
