// What keeps denied files out of output besides their masks, and what keeps those masks off other files' text.
import { spawnSync } from 'node:child_process'
import { visibleTarget } from '../inspect.ts'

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
  ripgrep: string
  roots: readonly string[]
  isHidden(path: string): boolean
  /** A file that has changed since this time may be a copy of the denied one. */
  before: number
}

/** Those of `values` that stand in a file which the model may read. */
export function inReadableFiles(values: readonly string[], search: ReadableSearch): Set<string> {
  const { ripgrep, roots, isHidden, before } = search
  const options = ['--no-config', '--no-messages', '--null', '--with-filename', '--only-matching', '--fixed-strings']
  const { stdout } = spawnSync(ripgrep, [...options, '--file=-', '--', ...roots], {
    // Of two that start at one place, ripgrep reports the first.
    input: values.toSorted((a, b) => b.length - a.length).join('\n'),
    encoding: 'utf8',
    timeout: SEARCH_MS,
    maxBuffer: 16 * 1024 * 1024,
  })
  const verdicts = new Map<string, boolean>()
  const found = new Set<string>()
  for (const line of (stdout ?? '').split('\n')) {
    const [path = '', value] = line.split('\0')
    if (value === undefined) continue
    if (!verdicts.has(path)) verdicts.set(path, !isHidden(path) && (visibleTarget(path)?.ctimeMs ?? before) < before)
    if (verdicts.get(path)) found.add(value)
  }
  // A value inside a longer one is not reported by itself.
  const all = [...found].join('\n')
  return new Set(values.filter((value) => all.includes(value)))
}
