/** One thing that a call is about to do. Permissions, approval and the scheduler all read the same list. */
export interface Intent {
  /** `read` and `write` name a path, and with it all that lies below. `bash` names a command, `fetch` a host. */
  action: 'read' | 'write' | 'bash' | 'fetch' | (string & {})
  /** For a path, a tool may give a relative one: admission makes it absolute and resolves its symlinks. */
  resource: string
  /** The absolute path as it was spelt, when a symlink led elsewhere. */
  via?: string
  /** For an action other than `read`: it provably changes nothing. */
  readOnly?: boolean
  /** For a command or a host: its other spellings (`rm a` for `CI=1 /bin/rm a`). Deny and ask rules match these too. */
  aliases?: readonly string[]
  /** For a command: it does not parse or its name is computed, so it may be any command. */
  opaque?: boolean
  /** For a command: some of its arguments are computed, and this is its plainest spelling up to the first. */
  certain?: string
  /** For a command that a tool declares: the folder that it starts in, if not the workspace. */
  cwd?: string
  /** For a command that a tool declares: what its shell starts with. It is judged as if that were set on its own line. */
  inherits?: readonly ShellSetting[]
  /** For a command that a tool declares: it is typed into a running program, after the lines of `earlier`. `mayDiffer`: keys in it can change what runs. */
  typed?: { earlier: string; intoShell: boolean; mayDiffer?: boolean }
  /** For a command that a tool declares: it asks to run outside the sandbox. */
  unsandboxed?: boolean
  /** For a command: it will run in the sandbox. For a host: a command in the sandbox connects to it. */
  sandboxed?: boolean
  /** For a host that a command connects to: the address that it has, if that is not a public one. */
  leadsTo?: string
  /** For a host: the user's config chose it and the model could not, so it may be a private one. */
  configured?: boolean
  /**
   * For a path among a command's arguments, unlike a redirect: whether the command is known to use it so, or it
   * merely looks like a path. Allowing the command allows such a path in the workspace.
   */
  operand?: 'known' | 'guessed'
  /** For a command's read of a folder: it reads all files below, those that git does not ignore, or those not hidden either. */
  recursive?: 'all' | 'tracked' | 'visible'
  /** For a path: it lies in the sandbox's own /tmp or home, and `via` is what it is called there. */
  scratch?: boolean
  /** For `unsandboxed`: what the command does that the sandbox cannot, to follow "it". */
  why?: string
}

/** Something that an earlier command left in a shell. It is never logged. */
export interface ShellSetting {
  kind: 'variable' | 'function' | 'alias' | 'option'
  name: string
  /** A function's definition, an alias's text, or a variable's value if that is a plain word. */
  value?: string
  /** For a variable: programs see it. */
  exported?: boolean
}

/** Whether `intent` names a path. */
export function isPathIntent({ action }: Intent): boolean {
  return action === 'read' || action === 'write'
}

/** Whether a call with these intents may change anything. With none declared, it may. */
export function hasEffects(intents: readonly Intent[] | undefined): boolean {
  return intents?.some(({ action, readOnly }) => action !== 'read' && !readOnly) ?? true
}

/** Whether the absolute path `file` is `folder` or lies below it. */
export function isWithin(file: string, folder: string): boolean {
  return file === folder || file.startsWith(folder.endsWith('/') ? folder : `${folder}/`)
}
