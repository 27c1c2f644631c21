import { join } from 'node:path'
import { Hono } from 'hono'
import * as z from 'zod'
import { BUILT_INS, OPT_INS, REQUIRED, topLevelConfig } from '../../../app/built-ins.ts'
import { describeHarness, MASK, withoutHeaderValues } from '../../../app/describe.ts'
import { type Harness, pluginCatalog, withHarness } from '../../../app/harness.ts'
import { siteOf } from '../../../app/harness-options.ts'
import { messageOf } from '../../../core/protocol/errors.ts'
import { isRecord, type JsonObject } from '../../../core/protocol/json.ts'
import type { ListedPlugin } from '../../../plugins/plugin-manager.ts'
import type { PluginRow, Plugins } from '../api.ts'
import { bodyOf, type ServerContext } from '../context.ts'

const CHANGE = z.strictObject({ enabled: z.boolean().optional(), config: z.record(z.string(), z.json()).optional() })

/** Lists the plugins, and edits their rows in the home's config. Open sessions follow it from their next step. */
export function pluginRoutes(context: ServerContext): Hono {
  const catalog = pluginCatalog(context.options)
  const { readConfig } = siteOf(context.options)

  async function list(): Promise<Plugins> {
    const [listed, config] = [await catalog.list(), await readConfig()]
    const keys = topLevelConfig(config, [])
    const rowOf = (plugin: ListedPlugin, harness?: Harness): PluginRow => {
      const { id, origin } = plugin
      const known = harness?.plugins.get(id)?.plugin ?? [...BUILT_INS, ...OPT_INS].find(({ name }) => name === id)
      const own = withoutHeaderValues(config.plugins.find((row) => row.id === id)?.config)
      const isElsewhere = origin && !origin.startsWith(`${join(context.options.home, 'config.yml')}:`)
      const byKey = keys[id] && `It is configured by the key "${keys[id].key}" of a config file.`
      const fixed = isElsewhere ? `It is set in ${origin}.` : byKey
      const schema = known?.configSchema
      return { ...plugin, required: REQUIRED.includes(id), schema, config: isRecord(own) ? own : {}, fixed }
    }
    const loaded = (harness: Harness): Plugins => {
      const ids = [...new Set([...harness.runtime.kernel.loaded, ...listed.map(({ id }) => id)])]
      const flagged = { state: 'enabled', source: '--plugin', origin: 'a flag' } as const
      const plugins = ids.map((id) => rowOf(listed.find((each) => each.id === id) ?? { id, ...flagged }, harness))
      return { plugins, order: describeHarness(harness, {}).order as Plugins['order'] }
    }
    // A plugin that is broken must still be there to be disabled.
    return withHarness({ ...context.options, onWarning() {} }, loaded).catch((error) => ({
      plugins: listed.map((plugin) => rowOf(plugin)),
      order: {},
      fault: messageOf(error),
    }))
  }

  return new Hono()
    .get('/', async (c) => c.json(await list()))
    .post('/:id', async (c) => {
      const { enabled, config } = await bodyOf(c, CHANGE)
      const id = c.req.param('id')
      if (enabled) await catalog.change({ action: 'enable', plugin: id }, context.options.cwd)
      const stored = config && (await readConfig()).plugins.find((row) => row.id === id)?.config
      if (config) await catalog.configure(id, unmasked(config, stored) as JsonObject)
      if (enabled === false) await catalog.change({ action: 'disable', plugin: id }, context.options.cwd)
      return c.json(await list())
    })
}

function unmasked(given: unknown, stored: unknown): unknown {
  if (given === MASK) return stored
  if (typeof given !== 'object' || given === null) return given
  const at = (key: string | number): unknown => (stored as Record<string, unknown> | undefined)?.[key]
  if (Array.isArray(given)) return given.map((item, index) => unmasked(item, at(index)))
  return Object.fromEntries(Object.entries(given).map(([key, value]) => [key, unmasked(value, at(key))]))
}
