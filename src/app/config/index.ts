import { existsSync } from 'node:fs'
import { basename, dirname, resolve } from 'node:path'
import { RepriseError } from '../../core/protocol/errors.ts'
import { isWithin } from '../../core/protocol/intents.ts'
import { namesIn } from '../../machine/files.ts'
import { mergeLayers, resolveFrom } from './merge.ts'
import { BUILT_IN_PROFILES, builtInProfile } from './profiles.ts'
import { isHome, PROJECT_FILE, projectLayers, readUserSettings, type TrustCheck } from './project.ts'
import { readConfigFile } from './read.ts'
import { inheritedRestrictions } from './restrictions.ts'
import { serversInForce } from './servers.ts'
import type { Layer, LoadConfigOptions, LoadedConfig, SettingsItem } from './types.ts'

export { type ProjectConfig, readProjectConfig } from './project.ts'
export type * from './types.ts'

/** Stands for `FILE:LINE` in the layer that no file holds. */
export const INLINE = 'inline config'

/** Reads and merges the home's config, the project's, the profiles, the patches and `inline`, later over earlier. */
export async function loadConfig(options: LoadConfigOptions): Promise<LoadedConfig> {
  const { cwd, home, profiles = [], patches = [], inline } = options
  const layers: Layer[] = []
  const files: string[] = []
  const notices: string[] = []

  const read = async (file: string, parser: 'parseConfig' | 'parsePatch'): Promise<Layer | undefined> => {
    const bytes = options.pinned?.get(file) ?? readConfigFile(file)
    if (!bytes) return undefined
    if (isWithin(file, cwd) && !isWithin(file, home)) options.pinned?.set(file, bytes)
    files.push(file)
    // The parser and the schema checker cost start-up time, which only those with a file should pay.
    return (await import('./parse.ts'))[parser](file, bytes)
  }
  const noteMisnamed = (file: string): void => {
    const misnamed = file.replace(/yml$/, 'yaml')
    if (existsSync(misnamed)) notices.push(`${misnamed} is not read. Put its settings in ${file}.`)
  }

  const env = options.env ?? process.env
  const settings = await readUserSettings(env)
  if (settings) {
    layers.push(settings)
    files.push(settings.file)
    notices.push(...settings.faults)
  }
  noteMisnamed(resolve(home, 'config.yml'))
  const own = await read(resolve(home, 'config.yml'), 'parseConfig')
  if (own) layers.push(own)

  if (!isHome(cwd, home)) noteMisnamed(resolve(cwd, PROJECT_FILE))
  const project = await projectLayers(cwd, home, recordedCheck(home, cwd))
  dropDisabledHooks([...layers, ...project.layers])
  const place = { cwd, home, userHome: env.HOME }
  const inherited = await inheritedRestrictions(place, project.layers, own?.config.permissions?.mode ?? 'auto')
  layers.push(...inherited.layers, ...project.layers)
  files.push(...inherited.files, ...project.files)
  notices.push(...project.notices, ...inherited.notices)
  if (options.coding === false) {
    layers.splice(0, layers.length, ...layers.map(withoutCodingSetUp))
    notices.length = 0
  }

  for (const name of profiles) {
    const profile = resolve(home, 'profiles', `${name}.yml`)
    if (name !== basename(name)) fail(`"${name}" is a path, not a profile's name. Give a file with --patch.`)
    layers.push((await read(profile, 'parsePatch')) ?? builtInProfile(name) ?? fail(missingProfile(name, profile)))
  }
  for (const patch of patches.map((path) => resolveFrom(cwd, path))) {
    layers.push((await read(patch, 'parsePatch')) ?? fail(`The patch ${patch} does not exist. Check its path.`))
  }
  if (inline) layers.push({ config: inline, folder: cwd, amends: true, where: () => INLINE })

  const [servers, agents] = (['mcpServers', 'agents'] as const).map((key) =>
    serversInForce(key, layers, project.layers, env, (text) => notices.push(text)),
  )
  const config: LoadedConfig = { ...mergeLayers(layers), ...servers, ...agents, files, notices }
  const items = [...layers.flatMap((layer) => layer.items ?? []), ...inherited.items]
  if (items.length > 0) config.items = items
  markCallRules(config.rules, items)
  if (inherited.restricted.length > 0) config.restricted = inherited.restricted
  if (project.untrustedServers.length > 0) config.untrustedServers = project.untrustedServers
  return config
}

/** The rules that deny or ask. */
export function restrictingRules({ rules }: LoadedConfig): string[] {
  return rules.flatMap(({ kind, rule }) => (kind === 'allow' ? [] : rule))
}

/** `disableAllHooks` is about Claude Code's files, and leaves the hooks of our own alone. */
function dropDisabledHooks(layers: readonly Layer[]): void {
  if (!layers.some(({ config }) => config.disableAllHooks)) return
  for (const layer of layers.filter(({ items }) => items)) {
    layer.config = { ...layer.config, hooks: undefined }
    layer.items = layer.items?.map((item) => (item.isHook ? { ...item, skipped: 'disableAllHooks is set' } : item))
  }
}

/** Servers, hooks, plugins and rights that a user gave the coding agent were not meant for another. */
function withoutCodingSetUp(layer: Layer): Layer {
  const { model, effort, providers, permissions: { deny, ask } = {}, sandbox: { hidden } = {} } = layer.config
  return { ...layer, config: { model, effort, providers, permissions: { deny, ask }, sandbox: hidden && { hidden } } }
}

/** Goes by what `reprise trust` has recorded. Its code loads only for a project that needs trust. */
function recordedCheck(home: string, cwd: string): TrustCheck {
  return async (...files) => {
    const { status, changed } = await (await import('../trust.ts')).trustIn(home, cwd, files)
    return status === 'trusted' || { changed }
  }
}

function missingProfile(name: string, file: string): string {
  const names = namesIn(dirname(file)).flatMap((entry) => (entry.endsWith('.yml') ? basename(entry, '.yml') : []))
  const known = [...new Set([...names, ...BUILT_IN_PROFILES.keys()])].sort()
  return `There is no profile "${name}". Create ${file}, or use one of: ${known.join(', ')}.`
}

function fail(message: string): never {
  throw new RepriseError('CONFIG_INVALID', message)
}

/** In Claude Code, an `Edit` denial stops a program only if it names a path and the sandbox is on. So a build still runs. */
function markCallRules(rules: LoadedConfig['rules'], items: readonly SettingsItem[]): void {
  const hasSandbox = items.some(({ isSandbox }) => isSandbox)
  for (const each of rules) {
    const isTheirs = /\/settings(\.local)?\.json(:\d+)?$/.test(each.origin)
    if (isTheirs && (each.rule === 'write' || (each.rule.startsWith('write(') && !hasSandbox))) each.isForCalls = true
  }
}
