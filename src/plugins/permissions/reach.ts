// Tells tools that reach many files which of them are not theirs to read or write.
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { type Intent, isWithin, type Machine, realName, type VerdictKind, type WriteDenials } from '../../api.ts'
import { judge } from './judge.ts'
import { isBeyondGuest, MAX_ENTRIES, type PathPattern, reaches, sensitivity } from './paths.ts'
import type { GivenRule, Policy, Rule } from './policy.ts'
import { parseRule } from './rules.ts'

const MAX_GUARDED = 20
const SEARCH_MS = 30_000
/** Left out of a walk for their size. Rules still hold for a path in them that a call names. */
const SKIPPED = ['.git', 'node_modules']

/** The paths of the rules for `action` that have one of these verdicts. */
export function patternsOf({ rules }: Policy, action: 'read' | 'write', ...kinds: VerdictKind[]): PathPattern[] {
  return rules.flatMap(({ kind, name, path }) => (kinds.includes(kind) && name === action && path) || [])
}

/** A test for what must stay out of the result of a call whose intents were `judged`. */
export function hiddenBy(policy: Policy, judged: readonly Intent[]): (file: string) => boolean {
  const guard = guardOf(policy)
  const approved = judged.filter(({ resource }) => guard(resource) === 'ask')
  const own = judged.filter(({ scratch }) => scratch)
  return (file) => {
    if (own.some(({ resource }) => isWithin(file, resource))) return false
    const kind = guard(file)
    return kind === 'deny' || (kind === 'ask' && !approved.some(({ resource }) => isWithin(file, resource)))
  }
}

/** Some of the files below the real path `folder` whose reading is denied or would ask. */
export async function guardedBelow(
  policy: Policy,
  machine: Machine,
  folder: string,
  depth: Intent['recursive'],
): Promise<string[]> {
  const denied = await matchesOf(patternsOf(policy, 'read', 'deny'), machine, folder)
  if (denied.length > 0) return denied.slice(0, MAX_GUARDED)
  if (policy.mode === 'full' && patternsOf(policy, 'read', 'ask').length === 0) return []
  const guard = guardOf(policy)
  const isGuarded = (path: string): boolean => guard(path) !== 'allow'
  if (depth === 'all') return findBelow(machine, folder, isGuarded, MAX_GUARDED)
  if (!(await machine.exists(`${folder}/.`))) return []
  const found: string[] = []
  await machine.files({ folder, signal: AbortSignal.timeout(SEARCH_MS) }, (name) => {
    if ((depth === 'tracked' || !/(^|\/)\./.test(name)) && isGuarded(join(folder, name))) found.push(join(folder, name))
  })
  return found.sort().slice(0, MAX_GUARDED)
}

/** All in `folders` whose reading is denied or would ask, and all whose writing a rule guards. */
export async function allGuarded(
  policy: Policy,
  machine: Machine,
  folders: readonly string[],
): Promise<Record<'read' | 'write', string[]>> {
  const inAll = async (find: (folder: string) => Promise<string[]>): Promise<string[]> =>
    (await Promise.all(folders.map(find))).flat()
  return {
    read: await inAll((folder) => findBelow(machine, folder, hiddenBy(policy, []))),
    write: await inAll((folder) => matchesOf(patternsOf(policy, 'write', 'deny', 'ask'), machine, folder)),
  }
}

/** The rules that only hold for a program that asks. A sandbox sees no command line, and guards no file that is yet to be made. */
export async function unenforced(
  { rules }: Policy,
  machine: Machine,
  { on, hasNetwork }: { on: boolean; hasNetwork?: boolean },
): Promise<string[]> {
  const loose = new Set<string>()
  for (const { kind, name, path, by } of rules) {
    if (kind === 'allow' || !['bash', 'read', 'write', 'fetch'].includes(name)) continue
    const isFrozen = path?.whole && (await Promise.all(path.bases.map((base) => machine.exists(base)))).every(Boolean)
    const isHeld = name === 'read' || (name === 'write' && isFrozen) || (name === 'fetch' && !hasNetwork)
    if (!on || !isHeld) loose.add(by.rule)
  }
  return [...loose]
}

/** A command that removes or moves a folder writes all that it holds: these are the files there that a rule guards. */
export async function guardedWrites(intents: readonly Intent[], policy: Policy, machine: Machine): Promise<Intent[]> {
  const patterns = patternsOf(policy, 'write', 'deny', 'ask')
  if (patterns.length === 0) return []
  const folders = intents.filter(({ action, operand }) => action === 'write' && operand === 'known')
  const found = await Promise.all(folders.map(({ resource }) => matchesOf(patterns, machine, resource)))
  return found
    .flat()
    .slice(0, MAX_GUARDED)
    .map((resource) => ({ action: 'write', resource, operand: 'known' }))
}

/** What exists on `machine` and is denied for reading. `near` are the folders that commands work in. */
export async function deniedFiles(policy: Policy, machine: Machine, near: readonly string[]): Promise<string[]> {
  const patterns = patternsOf(policy, 'read', 'deny')
  // A walk from far above would reach its limit before it came to them, and one of the whole disk takes seconds.
  const isAbove = (folder: string, { bases, whole }: PathPattern): boolean =>
    !whole && bases.some((base) => base !== folder && isWithin(folder, base))
  const bounded = patterns.filter(({ bases, whole }) => whole || !bases.includes('/'))
  const found = await Promise.all([
    linksIn(patterns, near),
    namedIn(bounded, machine, '/'),
    ...[...new Set([...near, '/etc'])].map((folder) =>
      namedIn(
        patterns.filter((pattern) => isAbove(folder, pattern)),
        machine,
        folder,
      ),
    ),
  ])
  return found.flat()
}

/** Whether the sandbox is to keep programs from writing what a rule covers. */
export function bindsPrograms({ kind, rule, isForCalls }: GivenRule): boolean {
  const parsed = kind === 'deny' && !isForCalls ? parseRule(rule) : undefined
  return parsed !== undefined && 'name' in parsed && parsed.name === 'write'
}

/** What `rules`, which deny writes, cover on `machine`. */
export function writeDenials(rules: readonly Rule[], machine: Machine): WriteDenials {
  const patterns = rules.flatMap(({ path }) => path ?? [])
  return {
    bases: patterns.flatMap(({ bases }) => bases),
    ruleOn: (file) => rules.find(({ path }) => path && reaches(path, file))?.by.rule,
    existingIn: async (folders) => (await Promise.all(folders.map((each) => namedIn(patterns, machine, each)))).flat(),
    linksIn: (folders) => linksIn(patterns, folders),
  }
}

/** What exists in `folder` and fits one of `patterns`, under any of its names. */
async function matchesOf(patterns: readonly PathPattern[], machine: Machine, folder: string): Promise<string[]> {
  return [...(await namedIn(patterns, machine, folder)), ...(await linksIn(patterns, [folder]))]
}

async function linksIn(patterns: readonly PathPattern[], folders: readonly string[]): Promise<string[]> {
  const searches = [...new Set(folders)].flatMap((folder) => patterns.map(({ links }) => links?.below(folder) ?? []))
  // A rule on the folder that holds many of them takes their place.
  return (await Promise.all(searches)).flat().filter((file) => !patterns.some(({ matches }) => matches(file)))
}

/** What exists in `folder` and fits one of `patterns` by that name. Those that start from one place share a walk. */
async function namedIn(patterns: readonly PathPattern[], machine: Machine, folder: string): Promise<string[]> {
  const byStart = new Map<string, PathPattern[]>()
  for (const pattern of patterns) {
    for (const base of await Promise.all(pattern.bases.map((spelt) => realName(machine, spelt)))) {
      const start = isWithin(base, folder) ? base : isWithin(folder, base) ? folder : undefined
      if (start !== undefined) byStart.set(start, [...(byStart.get(start) ?? []), pattern])
    }
  }
  const searches = [...byStart].map(async ([start, own]) => {
    if (!(await machine.exists(start))) return []
    if (own.some(({ whole }) => whole)) return [start]
    return findBelow(machine, start, (path) => own.some(({ matches }) => matches(path)))
  })
  return (await Promise.all(searches)).flat()
}

/** What reading a file meets because of what it is. Where it lies was judged with the folder that was searched. */
function guardOf(policy: Policy): (file: string) => VerdictKind {
  const [denied, asked] = [patternsOf(policy, 'read', 'deny'), patternsOf(policy, 'read', 'ask')]
  return (file) => {
    if (denied.some((pattern) => reaches(pattern, file)) || isBeyondGuest('read', file, policy.places)) return 'deny'
    if (asked.some(({ matches }) => matches(file))) return 'ask'
    if (policy.mode === 'full' || !sensitivity('read', file, policy.places)) return 'allow'
    return judge({ name: 'read', intents: [{ action: 'read', resource: file }] }, policy).kind
  }
}

/** The paths below `folder` that `wanted` picks, nearest first. It enters neither a symlink nor a folder that was picked. */
async function findBelow(
  machine: Machine,
  folder: string,
  wanted: (path: string) => boolean,
  limit = MAX_ENTRIES,
): Promise<string[]> {
  const found: string[] = []
  const folders = [folder.replace(/\/$/, '')]
  let seen = 0
  for (const parent of folders) {
    for (const { name, isFolder } of await machine.list(`${parent}/`)) {
      const path = `${parent}/${name}`
      if (wanted(path)) found.push(path)
      else if (isFolder && !SKIPPED.includes(name)) folders.push(path)
      if (++seen >= MAX_ENTRIES || found.length >= limit) return found
    }
    // This computer answers at once, so a large tree would hold up all else.
    await setImmediate()
  }
  return found
}
