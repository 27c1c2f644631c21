import { readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { type Document, isMap, isSeq } from 'yaml'
import { RepriseError } from '../core/protocol/errors.ts'
import { sha256 } from '../core/protocol/hash.ts'
import { isWithin } from '../core/protocol/intents.ts'
import type { JsonObject } from '../core/protocol/json.ts'
import { count, head } from '../core/protocol/text.ts'
import type { Environment } from '../core/wire/directory.ts'
import { decodeText } from '../machine/encoding.ts'
import { realPath } from '../machine/paths.ts'
import { shellWord } from '../machine/process/shell.ts'
import type { ListedPlugin, PluginChange } from '../plugins/plugin-manager.ts'
import { BUILT_INS, OPT_INS, REQUIRED } from './built-ins.ts'
import { editConfig, updated } from './config/edit.ts'
import type { ConfigRow, LoadedConfig } from './config/index.ts'
import { resolveFrom } from './config/merge.ts'
import { parseConfig } from './config/parse.ts'
import { readProjectConfig } from './config/project.ts'
import { readConfigFile } from './config/read.ts'
import { releasePlugins } from './config/restrictions.ts'
import { importGraph, isFile } from './import-graph.ts'
import { importPlugin, isFolder, locate, locateRow, manifestOf, moduleIn, type PluginPlaces } from './plugin-module.ts'
import { installCommand, installedAt, installPackage, REGISTRY_SPEC, TARBALL, uninstall } from './plugin-packages.ts'
import { carryTrust, ownTrust, trustIn } from './trust.ts'

/** What the catalog needs of the app. */
export interface CatalogHost extends PluginPlaces {
  env: Environment
  readConfig(): Promise<LoadedConfig>
  /** Throws unless a harness would start with `row` laid over its config. */
  tryOut(row: ConfigRow): Promise<void>
}

/** A plugin's module, its package's `name`, and what its row calls it if not by its file. */
interface Source {
  file: string
  name?: string
  path?: string
}

const SHOWN_CHARS = 2000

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
    const source =
      (found?.installed ?? installedAt(host.home, row.path))?.name ?? row.path ?? (exists ? 'built-in' : 'no path')
    return { id, state, source, origin: row.where() }
  }
  return Promise.all([...ids].map(describe))
}

/** Edits the home's config, and gives the plugin's id. What would run is tried first; what would stop is not imported. */
export async function changePlugin(
  host: CatalogHost,
  change: PluginChange,
  folder: string,
  signal?: AbortSignal,
): Promise<string> {
  const file = join(host.home, 'config.yml')
  const bytes = readConfigFile(file)
  const rows = (bytes && (await parseConfig(file, bytes)).config.plugins) ?? []
  const { action, plugin } = change
  const pathsOf = (some: readonly ConfigRow[]): (string | undefined)[] => some.map(({ path }) => path)
  /** What was installed for the rows of `id` goes with them. */
  const tidy = (id: string, ...kept: (string | undefined)[]): void =>
    uninstall(host.home, pathsOf(rows), [...kept, ...pathsOf(rows.filter((row) => row.id !== id))])
  if (action === 'add') {
    if (change.id === '' || plugin === '') throw usage("a plugin's path and id cannot be empty.")
    const save = async ({ id, path, config }: ConfigRow): Promise<string> => {
      const fields = { ...(path && { path }), ...(config && { config }), disabled: undefined }
      await editConfig(file, (document) => setRow(document, id, fields))
      if (path) tidy(id, path)
      return id
    }
    if (isBuiltIn(plugin) && !change.id) {
      await host.tryOut({ id: plugin, config: change.config, disabled: false })
      return save({ id: plugin, config: change.config })
    }
    const found = await sourceOf(host, plugin, folder)
    const source = 'file' in found ? found : await installPackage(found.install, host, signal)
    try {
      return await save(await newRow(host, change, source, rows))
    } catch (error) {
      if (source !== found) uninstall(host.home, [source.file], [])
      throw error
    }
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
  if (action === 'remove') tidy(id)
  return id
}

/** A person's own switch. Where the trusted project's row decides, it edits that, since the home's would lose to it. */
export async function switchPlugin(host: CatalogHost, id: string, isOn: boolean): Promise<void> {
  const { home, cwd } = host
  const project = await readProjectConfig(cwd, home)
  const rows = project?.config.plugins?.filter((row) => row.id === id) ?? []
  const decides = project && !REQUIRED.includes(id) && rows.some((row) => row.path || row.disabled !== undefined)
  const trust = decides ? await trustIn(home, cwd, [project]) : undefined
  if (trust?.status === 'changed') {
    const way = 'Look at that, and run "reprise trust".'
    throw usage(`"${id}" was not switched, since ${trust.changed.join(', ')} changed after you trusted it. ${way}`)
  }
  if (project && trust?.status === 'trusted') {
    if (!ownTrust(home, cwd)) throw usage(`"${id}" is set in ${project.file}. Edit that, and run "reprise trust".`)
    if (isOn) await host.tryOut({ id, disabled: false })
    const edited = await editConfig(project.file, (document) => setRow(document, id, { disabled: !isOn }))
    if (!carryTrust(home, cwd, project.file, edited)) {
      throw usage(`the switch is saved, but ${project.file} changed meanwhile. Look at it, and run "reprise trust".`)
    }
    if (!isOn) releasePlugins({ cwd, home }, rows)
  } else await changePlugin(host, { action: isOn ? 'enable' : 'disable', plugin: id }, cwd)
  const row = (await host.readConfig()).plugins.find((each) => each.id === id)
  if (row && Boolean(row.disabled) === isOn) {
    throw usage(`the switch is saved, but "${id}" is also set in ${row.where()}, which comes later. Edit that.`)
  }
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

/** Where the plugin that `add` names comes from. `install` is what to ask npm for. It runs and fetches nothing. */
async function sourceOf(host: CatalogHost, plugin: string, folder: string): Promise<Source | { install: string }> {
  const typed = resolveFrom(folder, plugin)
  if (isFile(typed)) return TARBALL.test(typed) ? { install: typed } : { file: typed }
  const owner = REGISTRY_SPEC.exec(plugin)?.[1]
  const isThere = owner && [host.home, host.cwd].some((root) => isFolder(join(root, 'node_modules', owner)))
  if (isFolder(typed) && !isThere) {
    return { file: await moduleIn(typed), name: String(manifestOf(typed).name ?? basename(typed)) }
  }
  if (/^[./~]|^[^@/]+\.[cm]?ts$|\.[cm]js$/.test(plugin) || TARBALL.test(plugin)) return { file: typed }
  if (owner && owner !== plugin) return { install: plugin }
  // A slip must not fetch and run a stranger's package, nor may one take the place of the workspace's own.
  if (owner && !isThere && !plugin.endsWith('.js')) {
    const row = (await host.readConfig()).plugins.find(({ id }) => id === plugin)
    const near = ['mjs', 'js', 'ts', 'mts'].map((extension) => `${typed}.${extension}`).find(isFile)
    const meant = row && installedAt(host.home, row.path)?.name !== plugin ? 'a plugin that you have' : near
    if (meant) throw usage(`"${plugin}" may mean ${meant}. Give its path, or for npm's package, ${plugin}@latest.`)
    return { install: plugin }
  }
  if (plugin.includes(':')) throw usage(`"${plugin}" cannot be installed. Clone or download it, and add its folder.`)
  const { file, installed } = await locate(join(host.home, plugin), host.home, host, false, typed)
  // The home's rows hold in every workspace, so a package of this one is named by its file.
  return { file, name: installed?.name, path: installed?.root === host.home ? installed.name : undefined }
}

async function newRow(
  host: CatalogHost,
  { id: chosen, config }: PluginChange,
  { file, name, path = file }: Source,
  rows: readonly ConfigRow[],
): Promise<ConfigRow> {
  const id = chosen ?? (await importPlugin(file, name)).name
  const earlier = rows.findLast((row) => row.id === id && row.path)?.path
  const isUpdate = name !== undefined && installedAt(host.home, earlier)?.name === name
  const isOther = earlier ? resolveFrom(host.home, earlier) !== resolveFrom(host.home, path) : isBuiltIn(id) && !chosen
  if (isOther && !isUpdate) {
    throw usage(`there is already a plugin "${id}" (${earlier ?? 'built in'}). Give this one another id with --id.`)
  }
  await host.tryOut({ id, path: file, config, disabled: false })
  return { id, path, config }
}

/** What code a change would run, for the person who is asked. It runs and fetches nothing. */
export async function describeChange(host: CatalogHost, change: PluginChange, folder: string): Promise<string> {
  const { action, plugin } = change
  if (action === 'enable') {
    const { plugins } = await host.readConfig()
    const id = idOf(plugin, plugins, host.home, folder)
    const row = plugins.find((one) => one.id === id)
    return row?.path ? describeModule((await locateRow(row, row.path, host)).file) : 'It is built in.'
  }
  if (isBuiltIn(plugin) && !change.id) return 'It is built in.'
  const source = await sourceOf(host, plugin, folder)
  if ('file' in source) return describeModule(source.file)
  const from = isFile(source.install)
    ? fileLine(source.install)
    : "It comes from npm's registry, so nobody here has read it."
  const command = installCommand(source.install).map(shellWord).join(' ')
  return `${from}\nFirst, in a new folder of ${host.home}: ${command}\nThen its main module runs, with all that this imports.`
}

function describeModule(file: string): string {
  if (!isFile(file)) return `${file} does not exist.`
  const graph = importGraph([file])
  const packages = new Set([...graph.values()].flat().filter((name) => !/^(\.|\/|file:)/.test(name)))
  const text = /\.[cm]?[jt]s$/.test(file) ? decodeText(readFileSync(file)) : ''
  return [
    'It runs:',
    ...[...graph.keys()].map((one) => `  ${fileLine(one)}`),
    ...(packages.size > 0 ? [`They import: ${[...packages].join(', ')}`] : []),
    `${basename(file)} ${text.length > SHOWN_CHARS ? 'starts' : 'is'}:`,
    head(text, SHOWN_CHARS).trimEnd(),
  ].join('\n')
}

function fileLine(file: string): string {
  const bytes = readFileSync(file)
  return `${file} (${count(bytes.length, 'byte')}, SHA-256 ${sha256(bytes).slice(0, 16)})`
}

function idOf(plugin: string, rows: readonly ConfigRow[], home: string, folder: string): string {
  if (isBuiltIn(plugin) || rows.some(({ id }) => id === plugin)) return plugin
  const names = (path: string): boolean =>
    path === plugin ||
    isWithin(realPath(resolveFrom(home, path)), realPath(resolveFrom(folder, plugin))) ||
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
      else row.set(key, updated(document, row.get(key, true), value))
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
