import { readFileSync, realpathSync } from 'node:fs'
import { dirname, extname, resolve } from 'node:path'
import { unescape as unescapeUrl } from 'node:querystring'
import { attempt } from '../core/protocol/attempt.ts'
import { visibleTarget } from '../machine/inspect.ts'

const SPECIFIER = /\b(?:from|import|require)(?:[\s(]|\/\*[^*]{0,200}\*\/|\/\/.*\n){0,200}(['"`])([^'"`\n]+)\1/g
const EXTENSIONS = ['js', 'mjs', 'cjs', 'jsx', 'ts', 'mts', 'cts', 'tsx', 'mtsx', 'ctsx', 'json', 'node']
const MAX_SOURCE_BYTES = 16 * 1024 * 1024

/**
 * The modules `entries` and all that they import by path, each with the specifiers in it. It reads the text and runs
 * nothing, so it also takes an import in a comment, and misses one whose name is computed.
 */
export function importGraph(entries: readonly string[]): Map<string, string[]> {
  const graph = new Map<string, string[]>()
  const seen = new Set<string>()
  const queue = new Set(entries)
  for (const file of queue) {
    if (!isFile(file)) continue
    const specifiers = [...sourceOf(file).matchAll(SPECIFIER)].flatMap((match) => match[2] ?? [])
    graph.set(file, specifiers)
    // Node resolves from a module's real folder, and jiti from the one that was named.
    for (const folder of [dirname(realpathSync.native(file)), dirname(file)]) {
      // Symlinks in a loop give one folder names without end.
      const visit = `${realpathSync.native(folder)}\0${realpathSync.native(file)}`
      if (seen.has(visit)) continue
      seen.add(visit)
      for (const specifier of specifiers) for (const path of candidates(folder, specifier)) queue.add(path)
    }
  }
  return graph
}

/** Whether `path` leads to a regular file. Any text may be given. */
export function isFile(path: string): boolean {
  return visibleTarget(path)?.isFile() ?? false
}

function sourceOf(file: string): string {
  const size = visibleTarget(file)?.size
  // Files under /proc claim to be empty, and some have no end.
  if (!size || size > MAX_SOURCE_BYTES || extname(file) === '.json') return ''
  return attempt(() => readFileSync(file, 'utf8')) ?? ''
}

/** Every file that Node or jiti might take for `specifier`, since a new one can shadow the one in use. */
function candidates(folder: string, specifier: string): string[] {
  const spelt = specifier.replace(/^file:\/\//, '')
  if (!/^(\.\.?(\/|$)|\/)/.test(spelt)) return []
  return [...new Set([spelt, unescapeUrl(spelt.replace(/[?#].*/, ''))])].flatMap((name) => {
    const path = resolve(folder, name)
    const implied = EXTENSIONS.flatMap((extension) => [`${path}.${extension}`, `${path}/index.${extension}`])
    return [path, path.replace(/\.([cm]?)js(x?)$/, '.$1ts$2'), ...implied]
  })
}
