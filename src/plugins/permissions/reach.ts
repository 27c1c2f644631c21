import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { type Agent, type Intent, isWithin, type PermissionsService, type VerdictKind } from '../../api.ts'
import { realPath } from '../../machine/paths.ts'
import { listFiles, localSearcher } from '../../machine/ripgrep.ts'
import { findBelow } from '../../machine/walk.ts'
import { judge } from './judge.ts'
import { type PathPattern, sensitivity } from './paths.ts'
import type { Policy } from './policy.ts'

const MAX_GUARDED = 20
const SEARCH_MS = 30_000

/** Tells tools that reach many files which of them are not theirs to read. */
export function readingService(
  policyOf: (agent: Agent) => Policy,
  env: () => Record<string, string>,
): Omit<PermissionsService, 'namesHost' | 'writable'> {
  return {
    hidden(agent, judged = []) {
      const guard = guardOf(policyOf(agent))
      const approved = judged.filter(({ resource }) => guard(resource) === 'ask')
      const own = judged.filter(({ scratch }) => scratch)
      return (file) => {
        if (own.some(({ resource }) => isWithin(file, resource))) return false
        const kind = guard(file)
        return kind === 'deny' || (kind === 'ask' && !approved.some(({ resource }) => isWithin(file, resource)))
      }
    },

    denies(agent) {
      const patterns = readPatterns(policyOf(agent), 'deny')
      return patterns.length > 0 ? (file) => patterns.some(({ matches }) => matches(file)) : undefined
    },

    async denied(agent) {
      const policy = policyOf(agent)
      return [...new Set((await matchesOf(readPatterns(policy, 'deny'), '/')).map(realPath))]
    },

    async guardedBelow(agent, folder, depth) {
      const policy = policyOf(agent)
      const real = realPath(folder)
      const denied = await matchesOf(readPatterns(policy, 'deny'), real)
      if (denied.length > 0) return denied.slice(0, MAX_GUARDED)
      if (policy.mode === 'full' && readPatterns(policy, 'ask').length === 0) return []
      const guard = guardOf(policy)
      const isGuarded = (path: string): boolean => guard(path) !== 'allow'
      if (depth === 'all') return findBelow(real, isGuarded, MAX_GUARDED)
      const names: string[] = []
      const keep = (name: string): unknown =>
        (depth === 'tracked' || !/(^|\/)\./.test(name)) && isGuarded(join(real, name)) && names.push(name)
      if (existsSync(`${real}/.`))
        await listFiles(localSearcher(env()), { folder: real, signal: AbortSignal.timeout(SEARCH_MS) }, keep)
      return names
        .sort()
        .slice(0, MAX_GUARDED)
        .map((name) => join(real, name))
    },
  }
}

/** A command that removes or moves a folder writes all that it holds: these are the files there that a rule guards. */
export async function guardedWrites(intents: readonly Intent[], { rules }: Policy): Promise<Intent[]> {
  const patterns = rules.flatMap(({ kind, name, path }) => (kind !== 'allow' && name === 'write' && path) || [])
  if (patterns.length === 0) return []
  const folders = intents.filter(({ action, operand }) => action === 'write' && operand === 'known')
  const found = await Promise.all(folders.map(({ resource }) => matchesOf(patterns, resource)))
  return found
    .flat()
    .slice(0, MAX_GUARDED)
    .map((resource) => ({ action: 'write', resource, operand: 'known' }))
}

function readPatterns({ rules }: Policy, kind: VerdictKind): PathPattern[] {
  return rules.flatMap((rule) => (rule.kind === kind && rule.name === 'read' && rule.path) || [])
}

/** What reading a file meets because of what it is. Where it lies was judged with the folder that was searched. */
function guardOf(policy: Policy): (file: string) => VerdictKind {
  const [denied, asked] = [readPatterns(policy, 'deny'), readPatterns(policy, 'ask')]
  return (file) => {
    if (denied.some(({ matches }) => matches(file))) return 'deny'
    if (asked.some(({ matches }) => matches(file))) return 'ask'
    if (policy.mode === 'full' || !sensitivity('read', file, policy.places)) return 'allow'
    return judge({ name: 'read', intents: [{ action: 'read', resource: file }] }, policy).kind
  }
}

/** What exists in `folder` and fits one of `patterns`. */
async function matchesOf(patterns: readonly PathPattern[], folder: string): Promise<string[]> {
  const searches = patterns.flatMap(({ bases, whole, matches }) =>
    bases.map(async (base) => {
      const start = isWithin(base, folder) ? base : isWithin(folder, base) ? folder : undefined
      if (start === undefined || !existsSync(start)) return []
      return whole ? [start] : findBelow(start, matches)
    }),
  )
  return (await Promise.all(searches)).flat()
}
