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
