// What keeps denied files out of output besides their masks, and what keeps masks off a project's ordinary text.
import { spawnSync } from 'node:child_process'
import { createRequire } from 'node:module'
import { basename } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { visibleTarget } from '../inspect.ts'
import { kindOfName } from './contents.ts'
import type { Secret } from './values.ts'

const SEARCH_MS = 3000
/** One file's part of a patch: its header lines, then its hunks or its binary data. */
const FILE_PATCH = /^diff --(?:git|cc|combined) (.+)\n(?:(?!diff |@@|GIT binary)[a-zB+-].*\n)*/gm
/** A line of `git grep` on a commit. */
const MATCH_IN_COMMIT = /^([\w/.~^@{}-]{1,200}:([^\s:][^:\n]{0,1000}):).+/gm
const HUNK_LINE = /[ +\-@\\].*(?:\n|$)/y
const BINARY_LINE = /(?:GIT binary patch|(?:literal|delta) \d+|\S*)\n/y

/** Git's output without what it says is from a denied file. That holds for short lines too, and files too large to learn. */
export function withoutDeniedFiles(text: string, isDenied: (pathInRepository: string) => boolean): string {
  const leftOut = (line: string, place: string, path: string): string => (isDenied(path) ? `${place}[denied]` : line)
  return withoutDeniedPatches(text, isDenied).replace(MATCH_IN_COMMIT, leftOut)
}

function withoutDeniedPatches(text: string, isDenied: (pathInRepository: string) => boolean): string {
  let [rest, kept] = ['', 0]
  for (const { 0: header, 1: names = '', index } of text.matchAll(FILE_PATCH)) {
    const paths = names.split(/(?:^| )"?[abciwo]\//).map((name) => unquoted(name))
    if (!paths.some((path) => path && isDenied(path))) continue
    const start = index + header.length
    const line = text.startsWith('GIT binary', start) ? BINARY_LINE : HUNK_LINE
    let end = start
    for (line.lastIndex = start; line.test(text); ) end = line.lastIndex
    if (end === start) continue
    rest += `${text.slice(kept, start)}[The changes are left out, since a rule denies reading this file.]\n`
    kept = end
  }
  return rest + text.slice(kept)
}

/** Git quotes a name that is not ASCII, and spells its bytes in octal. */
function unquoted(name: string): string {
  if (!name.endsWith('"')) return name
  const bytes = name.slice(0, -1).replace(/\\([0-7]{3}|["\\])/g, (_, code: string) => {
    return code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : code
  })
  return Buffer.from(bytes, 'latin1').toString()
}

export interface ReadableSearch {
  roots: readonly string[]
  isHidden(path: string): boolean
  /** A file that has changed since this time may hold a copy of a secret, or guesses at one. */
  before: number
}

/** The values of those `secrets` that stand in an ordinary file: one that may be read, and is no log or file of secrets. */
export function inReadableFiles(secrets: readonly Secret[], { roots, isHidden, before }: ReadableSearch): Set<string> {
  const ripgrep = ripgrepPath()
  const isOneLine = (text: string): boolean => !/[\n\0]/.test(text)
  const values = secrets.map(({ value }) => value).filter(isOneLine)
  if (!ripgrep || values.length === 0) return new Set()
  // An older copy of the setting itself does not make its value a word.
  const copies = new Set(secrets.flatMap(asSetting).filter(isOneLine))
  const options = ['--no-config', '--no-messages', '--null', '--with-filename', '--only-matching', '--fixed-strings']
  const files = ['--no-require-git', '--glob=!*.log', '--glob=!node_modules']
  const { stdout } = spawnSync(ripgrep, [...options, ...files, '--file=-', '--', ...roots], {
    // Of two that start at one place, ripgrep reports the first.
    input: [...values, ...copies].sort((a, b) => b.length - a.length).join('\n'),
    encoding: 'utf8',
    timeout: SEARCH_MS,
    maxBuffer: 16 * 1024 * 1024,
  })
  const isOrdinary = (path: string): boolean =>
    !kindOfName(basename(path)) && !isHidden(path) && (visibleTarget(path)?.ctimeMs ?? before) < before
  const verdicts = new Map<string, boolean>()
  const found = new Set<string>()
  for (const line of (stdout ?? '').split('\n')) {
    const [path = '', value] = line.split('\0')
    if (value === undefined || copies.has(value)) continue
    if (!verdicts.has(path)) verdicts.set(path, isOrdinary(path))
    if (verdicts.get(path)) found.add(value)
  }
  // A value inside a longer one is not reported by itself.
  const all = [...found].join('\n')
  return new Set(values.filter((value) => all.includes(value)))
}

function asSetting({ name, value, doubtful }: Secret): string[] {
  return doubtful ? [] : [`${name}=${value}`, `${name}="${value}`, `${name}='${value}`, `:${value}@`]
}

/** Masking cannot wait for an import, so this looks where `@vscode/ripgrep` does. */
function ripgrepPath(): string | undefined {
  const program = `@vscode/ripgrep-${process.platform}-${process.arch}/bin/rg${process.platform === 'win32' ? '.exe' : ''}`
  return attempt(() => createRequire(createRequire(import.meta.url).resolve('@vscode/ripgrep')).resolve(program))
}
