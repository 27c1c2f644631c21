import { existsSync } from 'node:fs'
import { basename, extname } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { Plugin } from '../agent/plugin.ts'
import { messageOf, RepriseError } from '../protocol/errors.ts'

/** Imports the plugin at the absolute path `file`. One without a `name` is named for its file. */
export async function importPlugin(file: string): Promise<Plugin> {
  const fail = (fault: string, cause?: unknown): never => {
    throw new RepriseError('PLUGIN_LOAD_FAILED', `the plugin ${file} ${fault}`, { cause })
  }
  if (!existsSync(file)) fail('does not exist. Check its path.')
  const module: Partial<Plugin> & { default?: Partial<Plugin> } = await import(pathToFileURL(file).href).catch(
    (cause) => fail(`could not be imported: ${messageOf(cause)}`, cause),
  )
  const plugin = typeof module.apply === 'function' ? module : module.default
  if (typeof plugin !== 'object' || typeof plugin?.apply !== 'function') return fail('must export apply(ctx, config).')
  return { ...plugin, apply: plugin.apply, name: plugin.name ?? basename(file, extname(file)) }
}
