import { existsSync, readFileSync, rmSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { attempt } from '../core/protocol/attempt.ts'
import { messageOf, RepriseError } from '../core/protocol/errors.ts'
import { sha256 } from '../core/protocol/hash.ts'
import { isRecord } from '../core/protocol/json.ts'
import { stampOf } from '../machine/files.ts'
import { absolutePath } from '../machine/paths.ts'
import { writePrivateJson } from '../machine/private-file.ts'
import { inProject, inWorktree, worktreeAt } from '../machine/worktrees.ts'
import type { Edited } from './config/edit.ts'
import { resolveFrom } from './config/merge.ts'
import {
  looseningKeys,
  PROJECT_FILE,
  type ProjectConfig,
  readProjectConfig,
  readProjectServers,
  readProjectSettings,
  SERVERS_FILE,
  SETTINGS_FILES,
} from './config/project.ts'
import { importGraph, isFile } from './import-graph.ts'

/** A command may name a large program, which must not be read at every start. */
const MAX_HASHED_BYTES = 16 * 1024 * 1024

/** A project as it is now, against what was trusted. */
export interface Trust {
  status: 'trusted' | 'changed' | 'untrusted'
  /** The project's config files. `faults` says what was left out of one, and why. */
  configs: readonly (ProjectConfig<unknown> & { faults?: readonly string[] })[]
  fingerprint: Fingerprint
  /** The files that were changed, added or removed since. */
  changed: readonly string[]
}

/** The digest of each file that trust rests on, by its absolute path. */
export type Fingerprint = Readonly<Record<string, string>>

const MODULE = /\.[cm]?[jt]sx?$/
const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\;&|<>()`])+/g
/** What a command writes to, as a hook does to its log, changes with every run. */
const OUTPUT_REDIRECT = />>?[ \t]*(?:"[^"`(]*"|[^\s"'`;&|<>()])+/g
const MAX_NESTING = 3

/** Checks the real folder `cwd`. `parsed` are the config files that the caller will act on: these very bytes are hashed. */
export async function trustIn(home: string, cwd: string, parsed: readonly ProjectConfig[] = []): Promise<Trust> {
  const given = (name: string): ProjectConfig | undefined => parsed.find(({ file }) => file === join(cwd, name))
  const settings = await Promise.all(SETTINGS_FILES.map((name) => given(name) ?? readProjectSettings(cwd, [name])))
  const configs = [
    given(PROJECT_FILE) ?? (await readProjectConfig(cwd, home)),
    given(SERVERS_FILE) ?? (await readProjectServers(cwd)),
    // Claude Code rewrites these often, mostly for what needs no trust here.
    ...settings.flat().filter((each) => looseningKeys(each).length > 0),
  ].filter((each) => each !== undefined)
  const named = configs.flatMap(({ file, config }) => namedFiles(cwd, file, config))
  const fingerprint: Record<string, string> = Object.fromEntries(
    configs.map(({ file, bytes }) => [file, contentDigest(bytes)]),
  )
  for (const file of named) fingerprint[file] ??= digestOf(file)

  const recorded = recordedTrust(home, cwd, fingerprint)
  if (!recorded) return { status: 'untrusted', configs, fingerprint, changed: [] }
  const changed = Object.keys({ ...fingerprint, ...recorded }).filter((file) => fingerprint[file] !== recorded[file])
  return { status: changed.length > 0 ? 'changed' : 'trusted', configs, fingerprint, changed }
}

/** Checks the real folder `cwd`, with its config files as they are now. */
export function projectTrust(home: string, cwd: string): Promise<Trust> {
  return trustIn(home, cwd)
}

/** The plugins and scripts of the project in `cwd` that are not as they were trusted, whatever its config says now. */
export function changedScripts(home: string, cwd: string): string[] | 'untrusted' {
  const recorded = recordedTrust(home, cwd)
  if (!recorded) return 'untrusted'
  const configs = [PROJECT_FILE, SERVERS_FILE, ...SETTINGS_FILES].map((name) => join(cwd, name))
  return Object.keys(recorded).filter((file) => !configs.includes(file) && digestOf(file) !== recorded[file])
}

/** What tells one content of `file` from another. */
export function digestOf(file: string): string {
  try {
    const stats = statSync(file)
    if (stats.size > MAX_HASHED_BYTES) return `stamp:${stampOf(stats)}`
    // Files under /proc claim to be empty, and some have no end.
    return contentDigest(stats.size === 0 ? new Uint8Array() : readFileSync(file))
  } catch {
    return 'unreadable'
  }
}

function contentDigest(bytes: Uint8Array): string {
  return `sha256:${sha256(bytes)}`
}

/** Each workspace has a file of its own, so that two commands at once cannot lose each other's record. */
function recordPath(home: string, cwd: string): string {
  return join(home, 'trust', `${sha256(cwd).slice(0, 32)}.json`)
}

/** A worktree has its project's trust, for the same content. `named` are the files that are asked about. */
function recordedTrust(home: string, cwd: string, named: Fingerprint = {}): Fingerprint | undefined {
  const own = ownTrust(home, cwd)
  const worktree = own ? undefined : worktreeAt(home, cwd)
  const shared = worktree && ownTrust(home, inProject(home, cwd))
  if (!shared) return own
  const entries = Object.entries(shared).flatMap(([file, digest]) => {
    const copy = inWorktree(worktree, file)
    const now = digestOf(copy)
    // A launcher names the worktree where it named the project, and a large file is known by its stamp.
    const isCopy = (): boolean =>
      digestOf(file) === digest &&
      attempt(
        () =>
          statSync(copy).isFile() &&
          readFileSync(copy, 'latin1').replaceAll(worktree.root, worktree.project) === readFileSync(file, 'latin1'),
      ) === true
    const mapped = [copy, now !== digest && isCopy() ? now : digest]
    return file in named ? [[file, digest], ...(copy in named ? [mapped] : [])] : [mapped]
  })
  return Object.fromEntries(entries)
}

/** What was trusted in the real folder `cwd`. A record that cannot be read trusts nothing. */
export function ownTrust(home: string, cwd: string): Fingerprint | undefined {
  const record: unknown = attempt(() => JSON.parse(readFileSync(recordPath(home, cwd), 'utf8')))
  if (!isRecord(record) || record.workspace !== cwd || !isRecord(record.files)) return undefined
  const { files } = record
  return attempt(() => Object.fromEntries(Object.entries(files).map(([file, digest]) => [file, String(digest)])))
}

/** Trusts `cwd` for as long as its files are as `files` has them. */
export function recordTrust(home: string, cwd: string, files: Fingerprint): void {
  changeRecord(recordPath(home, cwd), (path) => writePrivateJson(path, { workspace: cwd, files }))
}

/** Keeps `cwd` trusted over the user's own edit of `file`, if what they edited was trusted, and says whether it was. */
export function carryTrust(home: string, cwd: string, file: string, { before, after }: Edited): boolean {
  const recorded = ownTrust(home, cwd)
  if (recorded?.[file] !== contentDigest(before)) return false
  recordTrust(home, cwd, { ...recorded, [file]: contentDigest(after) })
  return true
}

/** Withdraws the trust in `cwd`, and says whether there was any. */
export function revokeTrust(home: string, cwd: string): boolean {
  const existed = existsSync(recordPath(home, cwd))
  if (existed) changeRecord(recordPath(home, cwd), (path) => rmSync(path, { force: true }))
  return existed
}

function changeRecord(path: string, change: (path: string) => void): void {
  try {
    change(path)
  } catch (cause) {
    const message = `${path} could not be changed (${messageOf(cause)}). Make its folder writable, or set REPRISE_HOME.`
    throw new RepriseError('TRUST_WRITE_FAILED', message, { cause })
  }
}

/** The existing plugins and scripts that the settings of the config file `file` name, with the modules that they import. */
function namedFiles(cwd: string, file: string, settings: unknown): string[] {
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
