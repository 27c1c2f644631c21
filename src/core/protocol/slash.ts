// What a slash command looks like, for whoever registers, types, runs or replays one.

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
