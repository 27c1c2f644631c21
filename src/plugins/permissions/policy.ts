import type { Decider, JsonObject, Mode, VerdictKind } from '../../api.ts'
import { type Intent, inWorktree, isNameOf, isPathIntent, isWithin, namesOf, normalHost, toolSpelt } from '../../api.ts'
import { type PathPattern, type Places, pathPattern, reaches } from './paths.ts'
import { ARGUMENT, parseRule } from './rules.ts'

const QUOTED = /\\.|'[^']*'|"(?:\\.|[^"\\])*"/gs

/** A rule as it was given. With no `origin` it is a grant. */
export interface GivenRule {
  kind: VerdictKind
  rule: string
  origin?: string
  /** It is about the model's calls, and not about what a program goes on to do. */
  isForCalls?: boolean
}

/** A rule, ready to be matched. */
export interface Rule {
  kind: VerdictKind
  by: Extract<Decider, { kind: 'rule' | 'grant' }>
  name: string
  pattern: string | undefined
  /** For the name if there is no pattern, else for a pattern that is no path. */
  text: Wildcard
  path: PathPattern | undefined
}

/** All that a verdict depends on, besides the call. */
export interface Policy {
  mode: Mode
  places: Places
  rules: readonly Rule[]
  /** The folders among the call's paths. */
  folders?: readonly string[]
}

/** Prepares rules for matching. `realPath` and `twinsOf` look at the machine here, not while judging. */
export function compileRules(
  given: readonly GivenRule[],
  places: Places,
  realPath: (path: string) => string,
  twinsOf?: (path: string) => string[],
): Rule[] {
  return given.flatMap(({ kind, rule, origin }) => {
    const parsed = parseRule(rule)
    if ('fault' in parsed) return []
    const { name, pattern } = parsed
    // The agent can make a symlink in the workspace, so there an allow does not follow one.
    const alsoAt = (base: string): string[] => {
      if (kind === 'allow' && inWorkspace(base, places)) return []
      const real = realPath(base)
      if (kind !== 'allow' && twinsOf) return [real, ...twinsOf(real)]
      return places.worktree ? [real, inWorktree(places.worktree, real)] : [real]
    }
    const isPath = name === 'read' || name === 'write'
    const everywhere = kind === 'allow' ? '**' : '/**'
    return {
      kind,
      by: origin === undefined ? { kind: 'grant', rule } : { kind: 'rule', rule, origin },
      name,
      pattern,
      text: wildcard(name === 'fetch' && pattern ? normalHost(pattern) : (pattern ?? name)),
      path: isPath ? pathPattern(pattern ?? everywhere, places, alsoAt, kind !== 'allow') : undefined,
    }
  })
}

export function inWorkspace(file: string, { roots }: Places): boolean {
  return roots.some((root) => isWithin(file, root))
}

/** Whether a rule without a pattern names this tool. */
export function namesTool({ kind, name, pattern, text }: Rule, tool: string): boolean {
  if (pattern !== undefined) return false
  if (text.matches(tool.toLowerCase())) return true
  // A lesser name, such as KillShell, may be for a part of the tool, and so cannot allow all of it.
  return kind === 'allow' ? namesOf(tool).some((spelt) => spelt.toLowerCase() === name) : isNameOf(tool, name)
}

/**
 * Whether a rule's pattern fits the arguments of a call of its tool: `Task(Explore)`, `Bash(run_in_background:true)`,
 * or `bash(curl * | sh)`. It can only narrow what the call may do, so no allow rule is matched in this way.
 */
export function namesArguments({ name, pattern }: Rule, tool: string, args: JsonObject): boolean {
  if (pattern === undefined || !isNameOf(tool, name)) return false
  const fits = (wanted: string, value: unknown): boolean =>
    value !== undefined &&
    typeof value !== 'object' &&
    wildcard(wanted.toLowerCase()).matches(String(value).toLowerCase())
  // No simple command has an operator, so such a pattern is for a stretch of the line.
  if (name === 'bash' && /[|&;>]/.test(pattern)) {
    const tight = (line: string): string =>
      line
        .trim()
        .replace(/["']/g, '')
        .replace(/\s+/g, (gap) => (gap.includes('\n') ? ';' : ' '))
        .replace(/ ?([|&;>]) ?/g, '$1')
    if (fits(pattern, args.command)) return true
    // A rule against an operator alone, such as `* | *`, is not about the text in `grep "a|b"`.
    const command = /\w/.test(pattern) ? String(args.command) : String(args.command).replace(QUOTED, '_')
    // Its ends are marked with what no pattern holds, so that `* ; *` does not take them for its own.
    const line = `\n${tight(command)}\n`
    return [...'\n;&|'].some((before) =>
      [...'\n;&| '].some((after) => fits(`*${before}${tight(pattern)}${after}*`, line)),
    )
  }
  const { subject, renames = {} } = toolSpelt(tool) ?? {}
  if (subject) {
    const value = args[subject[0]] ?? subject[1]
    // `Skill(deploy:*)` is the skill with any arguments, and also those in a namespace of that name.
    const values = typeof args.args === 'string' ? [value, `${value} ${args.args.trim()}`] : [value]
    if (values.some((each) => fits(pattern, each) || fits(pattern.replace(/:\*$/, ' *'), each))) return true
  }
  const [, key = '', wanted = ''] = ARGUMENT.exec(pattern) ?? []
  const ours = Object.keys(renames).find((each) => renames[each]?.includes(key)) ?? key
  return Object.hasOwn(args, ours) && fits(wanted, args[ours])
}

/** Whether an allow rule names `host` with no wildcard. A grant does not: nobody was shown where the host leads. */
export function namesHost({ rules }: Policy, host: string): boolean {
  return rules.some(
    ({ kind, by, name, pattern = '*', text }) =>
      kind === 'allow' && by.kind === 'rule' && name === 'fetch' && !pattern.includes('*') && text.matches(host),
  )
}

/** Whether a deny or an ask rule meets `intent`, under any of its spellings. */
export function catches(rule: Rule, intent: Intent): boolean {
  if (rule.name !== intent.action) return false
  if (rule.path)
    return reaches(rule.path, intent.resource) || (intent.via !== undefined && rule.path.matches(intent.via))
  return rule.pattern === undefined || [intent.resource, ...(intent.aliases ?? [])].some(rule.text.matches)
}

/** Whether a deny or an ask rule might meet `intent`, in a part of it that cannot be seen. */
export function mayCatch(rule: Rule, { action, opaque, certain }: Intent): boolean {
  return rule.name === action && (opaque === true || (certain !== undefined && rule.text.mayMatchFrom(certain)))
}

/** Whether an allow rule covers `intent`, as it is spelt and where it really leads. */
export function covers(rule: Rule, intent: Intent, tool: string, places: Places): boolean {
  if (rule.name === intent.action) {
    if (rule.path) return rule.path.matches(intent.resource)
    return rule.pattern === undefined || (!intent.opaque && rule.text.matches(intent.resource))
  }
  // Allowing commands is not allowing their redirects, and no tool's name reaches outside the workspace or lifts a rule.
  if (!namesTool(rule, tool) || rule.name === 'bash' || intent.action === 'unenforced') return false
  return !isPathIntent(intent) || inWorkspace(intent.resource, places)
}

/** A pattern for commands, hosts and tools' names: `*` is any text, and `\` makes the next `*` or `\` literal. */
interface Wildcard {
  matches(text: string): boolean
  /** Whether some text that starts with `start` would match. */
  mayMatchFrom(start: string): boolean
}

export function wildcard(pattern: string): Wildcard {
  const pieces = ['']
  for (const [token] of pattern.matchAll(/\\[*\\]|./gs)) {
    if (token === '*') pieces.push('')
    else pieces[pieces.length - 1] += token.length === 2 ? token.slice(1) : token
  }
  const [first = ''] = pieces
  // A trailing ` *` also matches the bare command.
  const beforeStar = pieces.length > 1 && pieces.at(-1) === '' ? pieces.at(-2) : undefined
  const bare = beforeStar?.endsWith(' ') ? [...pieces.slice(0, -2), beforeStar.slice(0, -1)] : undefined
  return {
    matches: (text) => fits(pieces, text) || (bare !== undefined && fits(bare, text)),
    mayMatchFrom: (start) => first.startsWith(start) || (pieces.length > 1 && start.startsWith(first)),
  }
}

/** The pattern that matches `text` and nothing else. */
export function literally(text: string): string {
  return text.replace(/[*\\]/g, '\\$&')
}

/** By searching rather than by a regular expression, which a long command could make backtrack for ever. */
function fits(pieces: readonly string[], text: string): boolean {
  const [first = '', ...rest] = pieces
  const last = rest.pop()
  if (last === undefined) return text === first
  if (!text.startsWith(first)) return false
  let at = first.length
  for (const piece of rest) {
    const found = text.indexOf(piece, at)
    if (found < 0) return false
    at = found + piece.length
  }
  return text.length - last.length >= at && text.endsWith(last)
}
