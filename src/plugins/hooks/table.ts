import { closest, MAX_DELAY_MS, messageOf, namesOf, RepriseError } from '../../api.ts'

const EVENTS = ['SessionStart', 'UserPromptSubmit', 'PreToolUse', 'PostToolUse', 'Stop'] as const
export type HookEvent = (typeof EVENTS)[number]

const DEFAULT_TIMEOUT_S = 60
const CONDITION_UNREAD =
  'A PreToolUse hook has an "if", which is not read. So it runs on every call that its matcher names, and can block or ask, but not allow. Test the input in its command instead.'

export type HooksConfig = Readonly<
  Record<
    string,
    readonly {
      matcher?: string
      hooks: readonly { type: string; command?: string; timeout?: number; sandbox?: boolean; if?: unknown }[]
      origin?: Hook['origin']
    }[]
  >
>

export interface Hook {
  event: HookEvent
  /** Absent: it always runs. */
  matcher: RegExp | undefined
  /** The matcher as it was written. */
  written: string
  command: string
  timeoutMs: number
  /** False for one that runs on more calls than its writer meant. Leaving it out instead would drop a check. */
  mayAllow: boolean
  sandbox: boolean | undefined
  /** The project that gave it. `changed` is a file that it may run, which is not as it was trusted. */
  origin: { folder: string; onlyRestricts?: boolean; changed?: string } | undefined
}

/** The hooks that can run. All others are named in one warning. */
export function tableOf(config: HooksConfig, warn: (text: string) => void): Hook[] {
  const table: Hook[] = []
  const unsupported = new Set<string>()
  for (const [key, groups] of Object.entries(config)) {
    const event = EVENTS.find((each) => each === key)
    for (const { matcher, hooks, origin } of groups) {
      for (const { type, command, timeout, sandbox, if: condition } of hooks) {
        if (!event) unsupported.add(`the event ${key}`)
        else if (type !== 'command') unsupported.add(`the type "${type}"`)
        else if (condition && event !== 'PreToolUse') unsupported.add(`${event} hooks with "if"`)
        else if (!command?.trim()) unsupported.add(`a ${event} hook with no command`)
        else {
          const written = matcher?.trim() ?? ''
          const timeoutMs = Math.min(1000 * (timeout || DEFAULT_TIMEOUT_S), MAX_DELAY_MS)
          const mayAllow = !condition && !origin?.onlyRestricts
          table.push({
            event,
            matcher: compile(event, written),
            written,
            command,
            timeoutMs,
            mayAllow,
            sandbox,
            origin,
          })
          if (condition) warn(CONDITION_UNREAD)
        }
      }
    }
  }
  if (unsupported.size > 0) {
    warn(
      `Some hooks are not supported, and will not run: ${[...unsupported].join(', ')}. Command hooks on ${EVENTS.join(', ')} are.`,
    )
  }
  return table
}

/** The names in a matcher that is no more than a list of them. */
function plainNames(matcher: string): string[] | undefined {
  return /^[\w|, -]+$/.test(matcher) ? matcher.split(/[|, ]+/).filter(Boolean) : undefined
}

/** Plain names must match whole, so that `Write` leaves `TodoWrite` alone. Any other pattern may match a part. */
function compile(event: HookEvent, matcher: string): RegExp | undefined {
  if (!matcher || matcher === '*' || event === 'Stop' || event === 'UserPromptSubmit') return undefined
  try {
    const names = plainNames(matcher)
    return new RegExp(names ? `^(?:${names.join('|')})$` : matcher, 'i')
  } catch (error) {
    // Going on without it would drop a check that the user counts on.
    throw new RepriseError('PLUGIN_LOAD_FAILED', `a ${event} hook's matcher must be corrected: ${messageOf(error)}.`)
  }
}

/** The hooks of `event` that match one of `subjects`. A command that several layers give runs once. */
export function matching(table: readonly Hook[], event: HookEvent, subjects: readonly string[]): Hook[] {
  const hooks = table.filter(
    (hook) => hook.event === event && (!hook.matcher || subjects.some((one) => hook.matcher?.test(one))),
  )
  return [...new Map(hooks.map((hook) => [hook.command, hook])).values()]
}

// A matcher that can match nothing leaves a guard out of force, with no sign of it.

/** A warning for each matcher that seems meant for one of `tools`, and misses it. */
export function matcherWarnings(table: readonly Hook[], tools: readonly string[]): string[] {
  const known = tools.flatMap(namesOf)
  const warnings = table.flatMap(({ event, matcher, written }) => {
    if (!matcher || event === 'SessionStart') return []
    const misses = (name: string): boolean => !known.some((each) => each.toLowerCase() === name.toLowerCase())
    const advice = plainNames(written)
      ?.filter(misses)
      .map((name) => forName(name, known)) ?? [forRule(written, matcher)]
    return advice.flatMap((words) => (words ? `A ${event} hook's matcher ${words}` : []))
  })
  return [...new Set(warnings)]
}

/** A name that is like no other may be a tool of another harness, or of a server that is not up yet. */
function forName(name: string, known: readonly string[]): string | undefined {
  if (/^mcp__(?!.*__.)/.test(name))
    return `"${name}" names no tool. For a whole server, write "${name.replace(/__$/, '')}__.*".`
  const meant = name.startsWith('mcp__') ? undefined : closest(name, known)
  return meant && `"${name}" names no tool. Did you mean "${meant}"?`
}

function forRule(written: string, matcher: RegExp): string | undefined {
  const [, tool] = /^(\w+)\([^|]*\)$/.exec(written) ?? []
  if (!tool || tool.startsWith('mcp__') || matcher.test(tool)) return undefined
  return `"${written}" is tried on a tool's name alone. Write "${tool}", and test the input in the command.`
}
