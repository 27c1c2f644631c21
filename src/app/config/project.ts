import { existsSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import { realPath } from '../../machine/paths.ts'
import { literalPath } from '../../plugins/permissions/paths.ts'
import { readConfigFile } from './read.ts'
import type { Config, Layer, LoadConfigOptions } from './types.ts'

export const PROJECT_FILE = '.reprise/config.yml'
export const SERVERS_FILE = '.mcp.json'
/** Claude Code's, later over earlier. */
export const SETTINGS_FILES = ['.claude/settings.json', '.claude/settings.local.json']

/** A config file of the project's, with the very bytes that `config` was parsed from. */
export interface ProjectConfig<Settings = Config> {
  file: string
  bytes: Uint8Array
  config: Settings
}

/** Whether the project's files may do more than tighten. If they once might, the answer names those that changed. */
export type TrustCheck = (...files: ProjectConfig[]) => Promise<true | { changed: readonly string[] }>

export type ProjectLayer = ProjectConfig & Layer

/** `faults` says what was left out of it, and why. */
type ForeignLayer = ProjectLayer & { faults: string[] }

/** The layers of the project's files: whole if it is trusted, and else only their deny and ask rules. */
export async function projectLayers(
  cwd: string,
  home: string,
  trusted: TrustCheck,
): Promise<{ layers: ProjectLayer[]; files: string[]; notices: string[]; untrustedServers: string[] }> {
  const [config, servers] = [await readProjectConfig(cwd, home), await readProjectServers(cwd)]
  const settings = await readProjectSettings(cwd)
  const layers = [...settings, config, servers].filter((layer) => layer !== undefined)
  const files = layers.map(({ file }) => file)
  const loosening = layers.filter((layer) => looseningKeys(layer).length > 0)
  const faults = [...settings, servers].flatMap((layer) => layer?.faults ?? [])
  const trust = loosening.length === 0 || (await trusted(...layers))
  if (trust === true)
    return { layers: layers.map((layer) => withOrigin(layer, cwd)), files, notices: faults, untrustedServers: [] }
  const changed = trust.changed.map((file) => displayPath(cwd, file))
  return {
    layers: layers.map((layer) => tightened(layer, 'the project is not trusted. Run "reprise trust"')),
    files,
    notices: [untrustedNotice(loosening, changed), ...faults],
    untrustedServers: [...new Set(layers.flatMap((layer) => Object.keys(layer.config.mcpServers ?? {})))],
  }
}

/** The project's own config file, if it has one, whether or not it is trusted. */
export async function readProjectConfig(cwd: string, home: string): Promise<ProjectLayer | undefined> {
  const file = resolve(cwd, PROJECT_FILE)
  const bytes = isHome(cwd, home) ? undefined : readConfigFile(file)
  return bytes && { ...(await (await import('./parse.ts')).parseConfig(file, bytes)), file, bytes }
}

/** Those of `names`, Claude Code's settings files, that the project in `folder` has. */
export async function readProjectSettings(folder: string, names = SETTINGS_FILES): Promise<ForeignLayer[]> {
  // In the user's home folder, the first is the user's own.
  const own = resolve(realPath(homedir()), '.claude/settings.json')
  const files = names.map((name) => resolve(folder, name)).filter((file) => file !== own)
  return (await Promise.all(files.map((file) => readSettings(file)))).filter((layer) => layer !== undefined)
}

/** The user's own settings for Claude Code, if there are any. */
export function readUserSettings(env: NonNullable<LoadConfigOptions['env']>): Promise<ForeignLayer | undefined> {
  const folder = resolve(env.HOME || homedir(), env.CLAUDE_CONFIG_DIR || '.claude')
  return readSettings(resolve(folder, 'settings.json'), literalPath(folder, [folder]))
}

async function readSettings(file: string, root?: string): Promise<ForeignLayer | undefined> {
  const bytes = readConfigFile(file)
  return bytes && { ...(await import('./claude-settings.ts')).parseClaudeSettings(file, bytes, root), file, bytes }
}

/** The project's `.mcp.json`, if it has one. It may be meant for another program, so no fault in it is thrown. */
export async function readProjectServers(cwd: string): Promise<ForeignLayer | undefined> {
  const file = resolve(cwd, SERVERS_FILE)
  let bytes: Uint8Array | undefined
  try {
    bytes = readConfigFile(file)
    return bytes && { ...(await (await import('./mcp-json.ts')).parseMcpJson(file, bytes)), file, bytes }
  } catch (error) {
    if (codeOf(error) !== 'CONFIG_INVALID') throw error
    const faults = [`${messageOf(error)} Until then, its servers are left out.`]
    return { file, bytes: bytes ?? new Uint8Array(), config: {}, folder: cwd, where: () => file, faults }
  }
}

function untrustedNotice(files: readonly ProjectLayer[], changed: readonly string[]): string {
  const [is, its, it] = files.length > 1 ? ['are', 'their', 'them'] : ['is', 'its', 'it']
  const [state, them] =
    changed.length > 0 ? [`no longer trusted, since ${changed.join(', ')} changed`, 'the change'] : ['not trusted', it]
  const effect = files.every(({ file }) => file.endsWith(SERVERS_FILE))
    ? 'its servers are not used'
    : `only ${its} deny and ask rules apply`
  return (
    `${files.map(({ file }) => file).join(' and ')} ${is} ${state}, so ${effect}. ` +
    `Ignored: ${[...new Set(files.flatMap(looseningKeys))].join(', ')}. ` +
    `Read ${them}, then run "reprise trust" to apply it all.`
  )
}

function withOrigin(layer: ProjectLayer, folder: string): ProjectLayer {
  if (!layer.config.hooks) return layer
  const events = Object.entries(layer.config.hooks)
  const hooks = events.map(([event, groups]) => [event, groups.map((group) => ({ ...group, origin: { folder } }))])
  return { ...layer, config: { ...layer.config, hooks: Object.fromEntries(hooks) } }
}

function tightened(layer: ProjectLayer, why: string): ProjectLayer {
  const { ask, deny } = layer.config.permissions ?? {}
  const items = layer.items?.map((item) => (item.needsTrust && !item.skipped ? { ...item, skipped: why } : item))
  return { ...layer, items, config: { permissions: { ask, deny } } }
}

/** The keys that need trust: all but the deny and ask rules, so that a new key needs it by default. */
export function looseningKeys({ config }: { config: Config }): string[] {
  const { permissions: { ask: _ask, deny: _deny, ...permissions } = {}, ...others } = config
  const used = (settings: object): string[] =>
    Object.entries(settings).flatMap(([key, value]) =>
      typeof value === 'object' && Object.keys(value).length === 0 ? [] : key,
    )
  return [...used(others), ...used(permissions).map((key) => `permissions.${key}`)]
}

/** In the user's home folder, `.reprise` is the home of Reprise and no project's. */
export function isHome(cwd: string, home: string): boolean {
  const own = resolve(cwd, '.reprise')
  return existsSync(own) && existsSync(home) && realpathSync.native(own) === realpathSync.native(home)
}
