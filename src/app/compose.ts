import { isAbsolute, resolve } from 'node:path'
import type { Plugin } from '../core/agent/plugin.ts'
import type { ConfiguredPlugin } from '../core/agent/runtime.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { isRecord } from '../core/protocol/json.ts'
import type { Guest } from '../core/protocol/machine.ts'
import { parseRule } from '../plugins/permissions/rules.ts'
import { BUILT_INS, GENERAL, OPT_INS, REQUIRED, topLevelConfig } from './built-ins.ts'
import type { LoadedConfig, PluginRow } from './config/index.ts'
import type { PluginPlaces } from './plugin-module.ts'

/** What stays the same from one composition of a harness's plugins to the next. */
export interface Composition extends PluginPlaces {
  /** Plugins given by the caller: objects, paths, or packages' names. */
  extra: readonly (Plugin | string)[]
  /** If false, the coding agent's plugins are off until a row names them. */
  coding: boolean
  /** The modules so far, by the path that named them, so that a reload imports only what is new. */
  imported: Map<string, Plugin>
  /** The files that govern the agent. The plugins that guard them hold this array, and each import adds to it. */
  controls: string[]
  guest?: Guest
}

/** The plugins to load: the built-in ones and `extra`, as the config's rows add to, configure and disable them. */
export async function composePlugins(config: LoadedConfig, composition: Composition): Promise<ConfiguredPlugin[]> {
  const { extra, coding, cwd, imported, controls } = composition
  const control = (...files: string[]): number => controls.push(...files.filter((file) => !controls.includes(file)))
  const load = async (path: string, row?: PluginRow): Promise<Plugin> => {
    const absolute = resolve(cwd, path)
    const known = imported.get(absolute)
    if (known) return known
    const { importPlugin, isFolder, locate, locateRow } = await import('./plugin-module.ts')
    // The command line makes every name absolute, from the folder where it was typed.
    const { file } = await (row
      ? locateRow(row, absolute, composition)
      : locate(absolute, isAbsolute(path) ? process.cwd() : cwd, composition, true))
    const plugin = await importPlugin(file)
    imported.set(absolute, plugin)
    // A file put at the path would take the package's place, and a folder's manifest says which module runs.
    control(...new Set([isFolder(absolute) ? resolve(absolute, 'package.json') : absolute, file]))
    return plugin
  }
  const plugins = new Map<string, Plugin>()
  for (const plugin of [...BUILT_INS, ...OPT_INS]) {
    const isOn = (coding ? BUILT_INS : GENERAL).includes(plugin) || config.plugins.some(({ id }) => id === plugin.name)
    if (isOn) plugins.set(plugin.name, plugin)
  }
  for (const given of extra) {
    const plugin = typeof given === 'string' ? await load(given) : checkedPlugin(given)
    if (plugins.has(plugin.name) || plugin.name === 'core') {
      throw new RepriseError('PLUGIN_LOAD_FAILED', `there is already a plugin named "${plugin.name}". Rename yours.`)
    }
    plugins.set(plugin.name, plugin)
  }
  for (const row of config.plugins) {
    if ((REQUIRED.includes(row.id) || row.id === 'core') && (row.disabled || row.path)) {
      throw invalid(row.where(), `the plugin "${row.id}" cannot be disabled or replaced. Remove this row.`)
    }
    if (!row.path && !plugins.has(row.id)) {
      const known = [...plugins.keys()].join(', ')
      throw invalid(row.where(), `there is no plugin "${row.id}". Give the row a path, or name one of: ${known}.`)
    }
    if (row.path && !row.disabled) plugins.set(row.id, await load(row.path, row))
  }
  for (const { rule, origin } of config.rules) {
    const parsed = parseRule(rule)
    if ('fault' in parsed) throw invalid(origin, `${parsed.fault}.`)
  }
  control(...config.files, ...config.plugins.flatMap(({ path }) => path ?? []))
  const topLevel = topLevelConfig(config, controls, composition.guest)
  const composed: ConfiguredPlugin[] = []
  for (const [id, plugin] of plugins) {
    const row = config.plugins.find((candidate) => candidate.id === id)
    const own = BUILT_INS.includes(plugin) ? topLevel[id] : undefined
    if (own && row?.config) throw invalid(row.where([]), `the plugin "${id}" is configured by the key "${own.key}".`)
    if (row?.disabled) continue
    const settings = await configOf(plugin, row)
    composed.push({ id, plugin, config: own ? { ...(settings as object), ...own.config } : settings })
  }
  return composed
}

/** A plugin that a program gave as an object, which may have been made with no types. */
export function checkedPlugin(plugin: Plugin): Plugin {
  if (typeof plugin === 'object' && plugin?.name && typeof plugin.apply === 'function') return plugin
  const way = 'To add a tool, call ctx.tools.register in apply.'
  throw new RepriseError('PLUGIN_LOAD_FAILED', `a plugin must be a path, or { name, apply(ctx, config) }. ${way}`)
}

/** What `apply` gets: the row's config over the schema's defaults, checked against that schema. */
export async function configOf(plugin: Plugin, row: PluginRow | undefined): Promise<unknown> {
  const schema = plugin.configSchema ?? (BUILT_INS.includes(plugin) ? NO_SETTINGS : undefined)
  if (!schema) return row?.config ?? {}
  const properties = Object.entries(isRecord(schema.properties) ? schema.properties : {})
  const defaults = properties.flatMap(([key, part]) =>
    isRecord(part) && 'default' in part ? [[key, part.default]] : [],
  )
  const config = { ...Object.fromEntries(defaults), ...row?.config }
  if (!row?.config && !schema.required) return config

  const { checkSchema } = await import('../core/protocol/schema.ts')
  const [problem] = checkSchema(schema, config)
  if (!problem) return config
  const key = ['config', ...problem.path].join('.')
  throw invalid(
    row?.where(problem.path) ?? 'plugins',
    `${key} of plugin "${row?.id ?? plugin.name}" ${problem.message}.`,
  )
}

const NO_SETTINGS: NonNullable<Plugin['configSchema']> = { type: 'object', properties: {}, additionalProperties: false }

function invalid(where: string, fault: string): RepriseError {
  return new RepriseError('CONFIG_INVALID', `${where}: ${fault}`)
}
