import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, resolve } from 'node:path'
import { isRecord } from '../core/protocol/json.ts'
import { absolutePath } from '../machine/paths.ts'
import { resolveFrom } from './config/merge.ts'
import { importGraph, isFile } from './plugin-imports.ts'

const MODULE = /\.[cm]?[jt]sx?$/
const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\;&|<>()`])+/g
/** What a command writes to, as a hook does to its log, changes with every run. */
const OUTPUT_REDIRECT = />>?[ \t]*(?:"[^"`(]*"|[^\s"'`;&|<>()])+/g
const MAX_NESTING = 3

/** The existing plugins and scripts that the settings of the config file `file` name, with the modules that they import. */
export function namedFiles(cwd: string, file: string, settings: unknown): string[] {
  const rows = isRecord(settings) && Array.isArray(settings.plugins) ? settings.plugins : []
  const plugins = rows.flatMap((row) =>
    isRecord(row) && typeof row.path === 'string' ? resolveFrom(dirname(file), row.path) : [],
  )
  const scripts = commandsIn(settings).flatMap((words) => filesAmong(words, cwd, dirname(file)))
  const modules = importGraph([...plugins, ...scripts.filter((script) => MODULE.test(script))])
  return [...new Set([...scripts, ...modules.keys()])]
}

/** The words of each object, at any depth, that has a `command` or `args`. Its `cwd` is among them. */
function commandsIn(value: unknown): string[][] {
  if (Array.isArray(value)) return value.flatMap(commandsIn)
  if (!isRecord(value)) return []
  const texts = (...values: unknown[]): string[] => values.flat().filter((item) => typeof item === 'string')
  const words = texts(value.command, value.args).flatMap((text) => wordsOf(text, MAX_NESTING))
  return [...(words.length > 0 ? [[...texts(value.cwd), ...words]] : []), ...Object.values(value).flatMap(commandsIn)]
}

/** All that might be a path in `text`: itself, its words, those inside quotes (`sh -c '...'`), and options' values. */
function wordsOf(text: string, depth: number): string[] {
  const words = (text.replace(OUTPUT_REDIRECT, ' ').match(WORD) ?? []).map((word) =>
    word.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, '$1$2$3'),
  )
  const inner = words.flatMap((word) => (depth > 0 && word !== text ? wordsOf(word, depth - 1) : word))
  return [...new Set([text, text.slice(text.indexOf('=') + 1), ...inner])]
}

function filesAmong(words: readonly string[], cwd: string, configFolder: string): string[] {
  const paths = words.flatMap((word) => expansions(word, cwd))
  const from = (folders: readonly string[]): string[] => [
    ...new Set(folders.flatMap((folder) => paths.map((path) => tidy(absolutePath(folder, path))))),
  ]
  // A folder among the words may be where the rest runs, as in `cd tools && ./check.sh`.
  const folders = from([cwd, configFolder]).filter((path) => existsSync(`${path}/.`))
  return from([cwd, configFolder, ...folders]).filter(isFile)
}

/** Variables are not known here. One that starts a path, such as `$CLAUDE_PROJECT_DIR`, is taken for the workspace. */
function expansions(word: string, cwd: string): string[] {
  const [variable, braced, fallback, bare] = /^\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))/.exec(word) ?? []
  // `$(git rev-parse --show-toplevel)/x.sh` leaves the word `/x.sh`.
  if (!variable) return word.startsWith('/') ? [word, cwd + word] : [word]
  const values = [(braced ?? bare) === 'HOME' ? homedir() : cwd, ...(fallback ? [fallback] : [])]
  return values.map((value) => value + word.slice(variable.length))
}

/** `..` stays, since a symlink before it changes its meaning. */
function tidy(path: string): string {
  return path.split('/').includes('..') ? path : resolve(path)
}
