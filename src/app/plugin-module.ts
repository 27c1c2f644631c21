import { existsSync, readFileSync, statSync } from 'node:fs'
import { basename, extname } from 'node:path'
import type { Plugin } from '../core/agent/plugin.ts'
import { codeOf, messageOf, RepriseError } from '../core/protocol/errors.ts'
import { encodingOf } from '../machine/encoding.ts'
import { shellWord } from '../machine/process/shell.ts'

/** Imports the plugin at the absolute path `file`. One without a `name` is named for its file. */
export async function importPlugin(file: string): Promise<Plugin> {
  const fail = (fault: string, cause?: unknown): never => {
    throw new RepriseError('PLUGIN_LOAD_FAILED', `the plugin ${file} ${fault}`, { cause })
  }
  if (!existsSync(file)) fail('does not exist. Check its path.')
  if (statSync(file).isDirectory()) fail('is a folder. Name the module in it that exports apply.')
  const { loadModule } = await import('./plugin-loader.ts')
  const module = (await loadModule(file).catch((cause) =>
    fail(`could not be imported: ${whyNot(file, cause)}`, cause),
  )) as Partial<Plugin> & { default?: Partial<Plugin> }
  // jiti lets a module borrow its default export's members, which a copy would lose.
  const plugin = Object.keys(module ?? {}).includes('apply') ? module : module?.default
  if (typeof plugin !== 'object' || typeof plugin?.apply !== 'function') return fail('must export apply(ctx, config).')
  return { ...plugin, apply: plugin.apply, name: plugin.name ?? basename(file, extname(file)) }
}

function whyNot(file: string, cause: unknown): string {
  // A file that cannot be read has a code, and says so itself.
  if (codeOf(cause) === undefined && encodingOf(readFileSync(file))?.startsWith('utf-16')) {
    return 'it is saved as UTF-16, which Node cannot load. Save it as UTF-8.'
  }
  // Node tells the place of a module's syntax error only when that ends the process.
  const isUnplaced = cause instanceof SyntaxError && /\.m?js$/.test(file)
  const way = isUnplaced ? `"node --check ${shellWord(file)}" shows a syntax error's line.` : 'Fix it, or leave it out.'
  return `${messageOf(cause).replace(/\.?\s*$/, '')}. ${way}`
}
