// Makes what names a project by its path name a copy of it instead, so that the copy runs its own code.

import { basename, delimiter, dirname, isAbsolute, join } from 'node:path'
import { isWithin } from '../core/protocol/intents.ts'
import { namesIn } from './files.ts'
import { textAt } from './inspect.ts'

/** `text` with the folder `to` wherever it names the folder `from`. */
export function withPlace(text: string, from: string, to: string): string {
  return Buffer.from(
    latin1(text).replace(mentionsOf(from), () => latin1(to)),
    'latin1',
  ).toString()
}

/** Matches in Latin-1 text. A folder right below `/`, such as `/app`, reads like a part of a URL, so it counts only with a path after it. */
export function mentionsOf(folder: string): RegExp {
  const spelt = latin1(folder).replace(/[.*+?^${}()|[\]\\]/g, '\\$&')
  return new RegExp(`(?<![\\w.~-])${spelt}(?=/${dirname(folder) === '/' ? '' : `|[\\s"':;,]|$`})`, 'g')
}

export function latin1(text: string): string {
  return Buffer.from(text).toString('latin1')
}

/** The variables that must differ from `env` in `copy`, such as those of an activated virtual environment. */
export function variablesInCopy(
  env: Readonly<Record<string, string>>,
  project: string,
  copy: string,
): Record<string, string> {
  const moved = (text: string): string => (text.includes(copy) ? text : withPlace(text, project, copy))
  const changed: Record<string, string> = {}
  for (const [name, value] of Object.entries(env)) {
    if (name !== 'PWD' && name !== 'OLDPWD' && moved(value) !== value) changed[name] = moved(value)
  }
  // An environment outside the project is not copied. Python looks here before it looks at that one's editable installs.
  const sources = editableSources(env.PATH ?? '', project).map(moved)
  if (sources.length === 0) return changed
  const given = changed.PYTHONPATH ?? env.PYTHONPATH
  return { ...changed, PYTHONPATH: [...(given ? [given] : []), ...new Set(sources)].join(delimiter) }
}

/** The folders of `project` that the Pythons on `path` import from, other than those that lie in it. */
function editableSources(path: string, project: string): string[] {
  const below = (folder: string, pattern: RegExp): string[] =>
    namesIn(folder).flatMap((name) => (pattern.test(name) ? join(folder, name) : []))
  return path
    .split(delimiter)
    .filter((folder) => isAbsolute(folder) && !isWithin(folder, project))
    .flatMap((folder) => (basename(folder) === 'shims' ? below(join(folder, '../versions'), /./) : dirname(folder)))
    .flatMap((prefix) => below(join(prefix, 'lib'), /^python3/))
    .flatMap((library) => below(library, /^(site|dist)-packages$/))
    .flatMap((packages) => below(packages, /\.pth$|^__editable__.*_finder\.py$/))
    .flatMap(sourcesIn)
    .filter((folder) => isAbsolute(folder) && isWithin(folder, project))
}

/** A `.pth` file lists folders, and setuptools' finder maps each package's name to its place. */
function sourcesIn(file: string): string[] {
  const text = textAt(file) ?? ''
  if (file.endsWith('.pth')) return text.split(/\s*\n/)
  return [...text.matchAll(/'(\w+)': '([^']+)\/\1'/g)].flatMap((match) => match[2] ?? [])
}
