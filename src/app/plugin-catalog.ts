import { join } from 'node:path'
import { type Document, isMap, isSeq } from 'yaml'
import { RepriseError } from '../core/protocol/errors.ts'
import { isRecord, type JsonObject } from '../core/protocol/json.ts'
import type { ListedPlugin, PluginChange } from '../plugins/plugin-manager.ts'
import { BUILT_INS, OPT_INS, REQUIRED } from './built-ins.ts'
import { editConfig } from './config/edit.ts'
import type { ConfigRow, LoadedConfig } from './config/index.ts'
import { resolveFrom } from './config/merge.ts'
import { parseConfig } from './config/parse.ts'
import { readConfigFile } from './config/read.ts'
import { isFile } from './import-graph.ts'
import { importPlugin, locate, locateRow, type PluginPlaces } from './plugin-module.ts'

/** What the catalog needs of the app. */
export interface CatalogHost extends PluginPlaces {
  readConfig(): Promise<LoadedConfig>
  /** Throws unless a harness would start with `row` laid over its config. */
  tryOut(row: ConfigRow): Promise<void>
}

const isDefault = (id: string): boolean => BUILT_INS.some(({ name }) => name === id)
const isBuiltIn = (id: string): boolean => isDefault(id) || OPT_INS.some(({ name }) => name === id)

/** The built-in plugins and those of every row, without importing any. */
export async function listPlugins(host: CatalogHost): Promise<ListedPlugin[]> {
  const rows = (await host.readConfig()).plugins
  const ids = new Set([...[...BUILT_INS, ...OPT_INS].map(({ name }) => name), ...rows.map(({ id }) => id)])
  const describe = async (id: string): Promise<ListedPlugin> => {
    const row = rows.find((candidate) => candidate.id === id)
    if (!row) return { id, state: isDefault(id) ? 'enabled' : 'disabled', source: 'built-in' }
    const found = row.path ? await locateRow(row, row.path, host).catch(() => undefined) : undefined
    const exists = row.path ? found && isFile(found.file) : isBuiltIn(id)
    const state = row.disabled ? 'disabled' : exists ? 'enabled' : 'missing'
    const source = found?.installed?.name ?? row.path ?? (exists ? 'built-in' : 'no path')
    return { id, state, source, origin: row.where() }
  }
  return Promise.all([...ids].map(describe))
}

/** Edits the home's config, and gives the plugin's id. What would run is tried first; what would stop is not imported. */
export async function changePlugin(host: CatalogHost, change: PluginChange, folder: string): Promise<string> {
  const file = join(host.home, 'config.yml')
  const bytes = readConfigFile(file)
  const rows = (bytes && (await parseConfig(file, bytes)).config.plugins) ?? []
  const { action, plugin } = change
  if (action === 'add') {
    const row = await newRow(host, change, folder, rows)
    await editConfig(file, (document) => setRow(document, row.id, { ...row, disabled: undefined }))
    return row.id
  }

  const id = idOf(plugin, rows, host.home, folder)
  const path = rows.findLast((row) => row.id === id && row.path)?.path
  if (action !== 'enable' && REQUIRED.includes(id) && !path) {
    throw usage(`the plugin "${id}" cannot be disabled or removed, since deny rules depend on it.`)
  }
  if (action === 'remove' && isDefault(id) && !path) {
    throw usage(`the plugin "${id}" is built in. To turn it off, run "reprise plugin disable ${id}".`)
  }
  if (action === 'enable') await host.tryOut({ id, disabled: false })
  await editConfig(file, (document) => {
    if (action === 'remove') removeRows(document, id)
    else setRow(document, id, { disabled: action === 'disable' || undefined })
  })
  return id
}

/** Sets the config of a built-in plugin, or of one in the home's rows. An empty one brings back the defaults. */
export async function configurePlugin(host: CatalogHost, id: string, config: JsonObject): Promise<void> {
  const known = (await listPlugins(host)).find((plugin) => plugin.id === id)
  if (known?.state !== 'enabled') throw usage(`there is no enabled plugin "${id}". Enable it first.`)
  const file = join(host.home, 'config.yml')
  if (known.origin && !known.origin.startsWith(`${file}:`)) throw usage(`"${id}" is set in ${known.origin}. Edit that.`)
  const given = Object.keys(config).length > 0 ? config : undefined
  if (given || known.source !== 'built-in') await host.tryOut({ id, config })
  await editConfig(file, (document) => setRow(document, id, { config: given }))
}

async function newRow(
  host: CatalogHost,
  { plugin, id: chosen, config }: PluginChange,
  folder: string,
  rows: readonly ConfigRow[],
): Promise<ConfigRow> {
  if (chosen === '' || plugin === '') throw usage("a plugin's path and id cannot be empty.")
  const given = config && { config }
  if (isBuiltIn(plugin) && !chosen) {
    await host.tryOut({ id: plugin, config, disabled: false })
    return { id: plugin, ...given }
  }
  const typed = resolveFrom(folder, plugin)
  const isPath = isFile(typed) || /^[./~]/.test(plugin) || /^[^@/]+\.[cm]?ts$|\.[cm]js$/.test(plugin)
  const { file, installed } = isPath
    ? { file: typed, installed: undefined }
    : await locate(join(host.home, plugin), host.home, host, false, typed)
  const id = chosen ?? (await importPlugin(file)).name
  // The home's rows hold in every workspace, so a package of this one is named by its file.
  const path = installed?.root === host.home ? installed.name : file
  const earlier = rows.findLast((row) => row.id === id && row.path)?.path
  if (earlier ? resolveFrom(host.home, earlier) !== resolveFrom(host.home, path) : isBuiltIn(id) && !chosen) {
    throw usage(`there is already a plugin "${id}" (${earlier ?? 'built in'}). Give this one another id with --id.`)
  }
  await host.tryOut({ id, path: file, config, disabled: false })
  return { id, path, ...given }
}

function idOf(plugin: string, rows: readonly ConfigRow[], home: string, folder: string): string {
  if (isBuiltIn(plugin) || rows.some(({ id }) => id === plugin)) return plugin
  const names = (path: string): boolean =>
    path === plugin ||
    resolveFrom(home, path) === resolveFrom(folder, plugin) ||
    path.includes(`/node_modules/${plugin}/`)
  const [id, ...others] = new Set(rows.flatMap((row) => (row.path && names(row.path) ? row.id : [])))
  if (!id)
    throw usage(`the home's config has no plugin "${plugin}". "reprise plugin list" shows where each one is set.`)
  if (others.length > 0) throw usage(`"${plugin}" is there as ${[id, ...others].join(' and ')}. Name one by its id.`)
  return id
}

/** Sets `fields` in the rows of `id`, making one if there is none. An undefined field is deleted. */
function setRow(document: Document, id: string, fields: Partial<ConfigRow>): void {
  const found = indexesOf(document, id)
  if (found.length === 0) {
    if (!isSeq(document.get('plugins'))) document.set('plugins', document.createNode(rowsIn(document)))
    const rows = document.get('plugins')
    if (isSeq(rows) && rows.items.length === 0) rows.flow = false
    document.addIn(['plugins'], document.createNode({ id, ...fields }))
  }
  for (const index of found) {
    const row = document.getIn(['plugins', index])
    if (!isMap(row)) throw usage(`the row of "${id}" is a YAML alias. Edit it by hand.`)
    for (const [key, value] of Object.entries(fields)) {
      if (value === undefined) row.delete(key)
      else row.set(key, isRecord(value) ? document.createNode(value) : value)
    }
  }
}

function removeRows(document: Document, id: string): void {
  for (const index of indexesOf(document, id).reverse()) document.deleteIn(['plugins', index])
}

function indexesOf(document: Document, id: string): number[] {
  return rowsIn(document).flatMap((row, index) => (row.id === id ? index : []))
}

function rowsIn(document: Document): readonly ConfigRow[] {
  return document.toJS()?.plugins ?? []
}

function usage(message: string): RepriseError {
  return new RepriseError('USAGE', message)
}
