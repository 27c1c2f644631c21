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
  /** `right` are the columns that hold numbers. */
  | { kind: 'table'; title?: string; headings?: string[]; rows: string[][]; right?: number[]; notes?: string[] }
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

export function isCommandName(name: string): boolean {
  // Every start registers commands, and the Unicode classes take a millisecond to compile.
  return /^[\w:.-]+$/.test(name) || /^[\p{L}\p{M}\p{N}_:.-]+$/u.test(name)
}

/** The command that `text` starts with, whether or not one of that name exists. A path such as `/etc/hosts` is none. */
export function invocationOf(text: string): Invocation | undefined {
  const [, name = '', args = ''] = /^\/(\S+)(.*)$/s.exec(text) ?? []
  return name && isCommandName(name) ? { name, args: args.trim() } : undefined
}

/** `body` with `$ARGUMENTS` and `$1` to `$9` filled in, in one pass. If it takes none, they are appended. */
export function withArguments(body: string, args: string): string {
  const words = [...args.matchAll(/"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g)].map((word) => word[1] ?? word[2] ?? word[0])
  let taken = false
  // `$10` and `$1.50` are prices, and a `$2` with no second word may be a shell's.
  const filled = body.replace(
    /\$(?:ARGUMENTS\[(\d+)\]|ARGUMENTS\b|([1-9])(?![.,]?\d))/g,
    (placeholder, index?: string, position?: string) => {
      const value = index ? words[Number(index)] : position ? words[Number(position) - 1] : args
      taken ||= value !== undefined
      return value ?? placeholder
    },
  )
  return taken || !args ? filled : `${filled}\n\n${args}`
}
