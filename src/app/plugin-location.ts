import { existsSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { fileURLToPath } from 'node:url'
import { RepriseError } from '../core/protocol/errors.ts'
import { shellWord } from '../machine/process/shell.ts'
import type { PluginRow } from './config/index.ts'
import { isFile } from './plugin-imports.ts'

/** Where packages may come from. */
export interface PluginPlaces {
  home: string
  cwd: string
  isTrusted(): Promise<boolean>
}

/** A plugin's module and, if it was named as a package, that name and the folder that it is installed in. */
export interface Location {
  file: string
  installed?: { name: string; root: string }
}

const PACKAGE = /^((?:@\w[\w.-]*\/)?\w[\w.-]*)(?:\/\w[\w.-]*)*$/
const MODULE = /\.[cm]?[jt]s$/

/** The module of a row that has the absolute `path`. */
export function locateRow(row: PluginRow, path: string, places: PluginPlaces): Promise<Location> {
  const file = /^(.+):\d+$/s.exec(row.where())?.[1]
  // A row from no file is the calling program's own, which is as good as typed.
  return locate(path, file ? dirname(file) : places.cwd, places, !file)
}

/**
 * The file `path` if there is one, or else the package that `path` spells when seen from `folder`. That is looked for
 * in `folder`, in the workspace if it is trusted or the user `typed` the name, and in the home. If there is no such
 * package either, `asFile` is the file that was meant.
 */
export async function locate(
  path: string,
  folder: string,
  places: PluginPlaces,
  typed: boolean,
  asFile = path,
): Promise<Location> {
  const name = relative(folder, path)
  const owner = PACKAGE.exec(name)?.[1]
  if (isFile(path)) return { file: path }
  if (!owner) return { file: asFile }

  const { cwd, home } = places
  // Node would go on to every folder above, which nobody has vouched for.
  const has = (root: string): boolean => existsSync(join(root, 'node_modules', owner, 'package.json'))
  const withheld = has(cwd) && !has(folder) && !typed && !(await places.isTrusted())
  const root = (withheld ? [home] : [folder, cwd, home]).find(has)
  if (root) return { file: await entryOf(name, root), installed: { name, root } }
  if (MODULE.test(name) || existsSync(asFile)) return { file: asFile }
  throw new RepriseError(
    'PLUGIN_LOAD_FAILED',
    `the plugin "${name}" is neither a file (${asFile}) nor an installed package. ` +
      (withheld ? "The workspace's copy is not used, since the workspace is not trusted. " : '') +
      `To install it, run: npm install --prefix ${shellWord(home)} ${owner}`,
  )
}

/** `require.resolve` cannot see an export that is only for `import`. */
async function entryOf(name: string, root: string): Promise<string> {
  const { createJiti } = await import('jiti')
  const entry = createJiti(join(root, 'node_modules', 'index.js'), { fsCache: false }).esmResolve(name, { try: true })
  if (entry) return entry.startsWith('file:') ? fileURLToPath(entry) : entry
  throw new RepriseError(
    'PLUGIN_LOAD_FAILED',
    `the package "${name}" in ${join(root, 'node_modules')} has no such module. Check "exports" or "main" in its package.json.`,
  )
}
