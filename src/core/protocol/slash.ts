// What a slash command looks like, for whoever registers, types, runs or replays one.

/** A slash command, as it is listed. */
export interface CommandInfo {
  name: string
  description: string
  /** Its arguments, such as `[MODE]`. */
  usage?: string
}

/** Choosing it submits `command`. */
export interface Choice {
  label: string
  detail?: string
  command: string
  current?: boolean
}

/** What a command has to show or to ask. It is no part of the session. */
export type Reply =
  | { kind: 'text'; level: 'info' | 'warning'; text: string }
  /** `right` are the columns that hold numbers. In the workbench, a row opens the one of `requests` at its place. */
  | {
      kind: 'table'
      title?: string
      headings?: string[]
      rows: string[][]
      right?: number[]
      notes?: string[]
      requests?: { session: string; n: number }[]
    }
  | { kind: 'diff'; files: { path: string; status: string; patch: string }[] }
  | { kind: 'menu'; title: string; choices: Choice[] }
  /** Ask for the provider's key without showing it, and pass it to `logIn`. */
  | { kind: 'key'; provider: string }
  /** Put this text in the editor. */
  | { kind: 'draft'; text: string }
  /** Show the interface's own keys. */
  | { kind: 'keys' }
  | { kind: 'quit' }

export interface Invocation {
  name: string
  args: string
}

/** Whether a slash command can have this name. */
export function isCommandName(name: string): boolean {
  // Every start registers commands, and the Unicode classes take a millisecond to compile.
  return /^[\w:.-]+$/.test(name) || /^[\p{L}\p{M}\p{N}_:.-]+$/u.test(name)
}

/** The command that `text` starts with, whether or not one of that name exists. A path such as `/etc/hosts` is none. */
export function invocationOf(text: string): Invocation | undefined {
  const [, name = '', args = ''] = /^\/(\S+)(.*)$/s.exec(text) ?? []
  return name && isCommandName(name) ? { name, args: args.trim() } : undefined
}

/** A quote that is not closed, as in "don't", is an ordinary character. */
const WORD = /(?:\B'[^']*'\B|"(?:\\.|[^"\\])*"|\\.|\S)+/gs
const QUOTED = /\B'([^']*)'\B|"((?:\\.|[^"\\])*)"|\\([\s"'])/gs
// `$10` and `$1.50` are prices.
const PLACEHOLDER = /(\\?)\$(?:ARGUMENTS\[(\d+)\]|(\d)(?![.,]?\d)|([A-Za-z_]\w*))/g

/** `body` with `$ARGUMENTS` and `$1` to `$9` filled in, in one pass. If it takes none, they are appended. */
export function withArguments(body: string, args: string): string {
  const { parts, rest } = fillArguments([body], args)
  return parts.join('') + rest
}

/** The same for a body in parts, where the words may also have `names`, and count from `first`. `rest` is what must be appended. */
export function fillArguments(
  written: readonly string[],
  args: string,
  names: readonly string[] = [],
  first: 0 | 1 = 1,
): { parts: string[]; rest: string } {
  const words = (args.match(WORD) ?? []).map((word) =>
    word.replace(QUOTED, (_, single, double, escaped) => single ?? double?.replace(/\\(["\\])/g, '$1') ?? escaped),
  )
  let taken = false
  function fill(placeholder: string, slash: string, index?: string, position?: string, name?: string): string {
    if (name && name !== 'ARGUMENTS' && !names.includes(name)) return placeholder
    if (slash) return placeholder.slice(1)
    const named = name && (name === 'ARGUMENTS' ? args : (words[names.indexOf(name)] ?? ''))
    // A `$2` with no such word may be a shell's.
    const value = named ?? words[index ? Number(index) : Number(position) - first]
    taken ||= value !== undefined
    return value ?? placeholder
  }
  const parts = written.map((part) => part.replace(PLACEHOLDER, fill))
  return { parts, rest: taken || !args ? '' : `\n\n${args}` }
}
