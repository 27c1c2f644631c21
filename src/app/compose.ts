import { resolve } from 'node:path'
import type { Plugin } from '../agent/plugin.ts'
import type { ConfiguredPlugin } from '../agent/runtime.ts'
import { parseRule } from '../policy/rules.ts'
import { RepriseError } from '../protocol/errors.ts'
import { isRecord } from '../protocol/json.ts'
import { BUILT_INS, OPT_INS, REQUIRED, topLevelConfig } from './built-ins.ts'
import type { LoadedConfig, PluginRow } from './config/index.ts'
import { importPlugin } from './plugin-module.ts'

/** The plugins to load: the built-in ones and `extra`, as the config's rows add to, configure and disable them. */
export async function composePlugins(
  config: LoadedConfig,
  extra: readonly (Plugin | string)[],
  cwd: string,
): Promise<ConfiguredPlugin[]> {
  const plugins = new Map(BUILT_INS.map((plugin) => [plugin.name, plugin]))
  for (const plugin of OPT_INS)
    if (config.plugins.some(({ id }) => id === plugin.name)) plugins.set(plugin.name, plugin)
  for (const given of extra) {
    const plugin = typeof given === 'string' ? await importPlugin(resolve(cwd, given)) : given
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
    if (row.path && !row.disabled) plugins.set(row.id, await importPlugin(row.path))
  }
  for (const { rule, origin } of config.rules) {
    const parsed = parseRule(rule)
    if ('fault' in parsed) throw invalid(origin, `${parsed.fault}.`)
  }
  const modules = [...extra, ...config.plugins.map(({ path }) => path)].filter((given) => typeof given === 'string')
  const topLevel = topLevelConfig(config, [...config.files, ...modules.map((file) => resolve(cwd, file))])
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

async function configOf(plugin: Plugin, row: PluginRow | undefined): Promise<unknown> {
  const schema = plugin.configSchema ?? (BUILT_INS.includes(plugin) ? NO_SETTINGS : undefined)
  if (!schema) return row?.config ?? {}
  const properties = Object.entries(isRecord(schema.properties) ? schema.properties : {})
  const defaults = properties.flatMap(([key, part]) =>
    isRecord(part) && 'default' in part ? [[key, part.default]] : [],
  )
  const config = { ...Object.fromEntries(defaults), ...row?.config }
  if (!row?.config && !schema.required) return config

  const { checkSchema } = await import('../protocol/schema.ts')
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
