import {
  decodeText,
  type FileInfo,
  isBinary,
  isWithin,
  type JsonObject,
  masksIn,
  messageOf,
  NOT_UTF8,
  type Preview,
  refuseMasks,
  sha256,
  ToolError,
} from '../../api.ts'
import { unifiedDiff } from './diff.ts'
import { explained, MAX_FILE_BYTES, regularFile, type Target } from './target.ts'

export const MAX_PREVIEW_LENGTH = 200_000
export const MAX_LOGGED_LENGTH = 8000

/** A file as it is before a change. */
export interface Original {
  bytes: Buffer
  stats: FileInfo
}

/** A change that has been worked out, and not yet made. */
export interface Change {
  original: Original | undefined
  bytes: Buffer
  /** Whether the session will know the whole of the new content. */
  seen: boolean
  /** For a new file that should not have the usual one. */
  mode?: number
}

/** What `write` and `edit` both yield. */
export interface Changed {
  path: string
  bytes: number
  /** The hash of the new content, if the session has seen it. */
  sha256?: string
  /** Absent when the permissions hide the file's content. */
  diff?: string
  /** How many other hard links keep the old content. */
  detachedLinks: number
  /** Lines to add to the result. */
  note?: string
}

/** The schemas of the properties of `Changed`. */
export const CHANGED_PROPERTIES = {
  path: { type: 'string' },
  bytes: { type: 'integer' },
  sha256: { type: 'string' },
  diff: { type: 'string' },
  detachedLinks: { type: 'integer' },
  note: { type: 'string' },
}

/** The file that a change would replace, if there is one. It is an error if it must not be replaced. */
export async function loadOriginal(target: Target): Promise<Original | undefined> {
  const stats = await regularFile(target)
  if (!stats) return undefined
  // A rename needs no right to the file itself, and root has every right, so the intent of the mode is checked here.
  if ((stats.mode & 0o222) === 0) {
    throw new ToolError(`${target.shown} is read-only. If it is meant to change, chmod it first.`, {
      code: 'FILE_READ_ONLY',
    })
  }
  if (stats.size > MAX_FILE_BYTES) {
    throw new ToolError(`${target.shown} is larger than ${MAX_FILE_BYTES >> 20} MB. Change it with a command.`)
  }
  return { stats, bytes: await target.machine.readStart(target.path, stats, MAX_FILE_BYTES) }
}

/** The refusal of a change that could damage a file whose encoding is not known. */
export function unknownEncoding({ shown }: Target, consequence: string): ToolError {
  return new ToolError(
    `${shown} ${NOT_UTF8}, so ${consequence}. Nothing was changed. ` +
      'Change it with a command that knows its encoding, or convert it to UTF-8 first, as with iconv.',
    { code: 'UNENCODABLE' },
  )
}

/** Fails unless `text` is ASCII, which is all that the encodings without a mark have in common. */
export function requireAscii(text: string, target: Target): void {
  if (/\P{ASCII}/u.test(text)) throw unknownEncoding(target, 'only ASCII can be matched or written in it')
}

/** `text` with the real value in place of each mask. It fails for a secret that the file does not hold already. */
export async function unmasked(text: string, original: Original | undefined, { agent, path }: Target): Promise<string> {
  refuseMasks(path)
  if (masksIn(text).length === 0) return text
  const restored = agent.unmask(text, original ? decodeText(original.bytes) : '')
  refuseMasks(restored.foreign.join(' '))
  return restored.text
}

/** The diff that `plan` would make, or why it would fail. */
export async function previewChange(target: Target, plan: (target: Target) => Promise<Change>): Promise<Preview> {
  try {
    const change = await explained('change', target, () => plan(target))
    return { kind: 'diff', text: await diffOf(target, change, MAX_PREVIEW_LENGTH) }
  } catch (error) {
    return failedPreview(error)
  }
}

export function failedPreview(error: unknown): Preview {
  return { kind: 'text', text: `As the file is now, this call will fail: ${messageOf(error)}` }
}

/** Makes the change. All that can fail comes before the file is replaced. */
export async function commit(target: Target, change: Change, signal: AbortSignal): Promise<Changed> {
  const { original, bytes, seen, mode } = change
  const { path, machine } = target
  // A new file gets its missing folders, but a workspace that was moved or unmounted must not come back empty.
  if (!original && isWithin(path, machine.cwd) && !(await machine.stat(machine.cwd))) {
    const message = `The workspace ${machine.cwd} no longer exists, so nothing was written. Tell the user.`
    throw new ToolError(message, { code: 'FOLDER_MISSING' })
  }
  const changed: Changed = {
    path,
    bytes: bytes.length,
    detachedLinks: (original?.stats.links ?? 1) - 1,
    ...(seen && { sha256: sha256(bytes) }),
    ...(!target.isHidden(path) && { diff: await diffOf(target, change, MAX_LOGGED_LENGTH) }),
  }
  await machine.write(path, bytes, { expected: original?.stats.version ?? null, mode, signal })
  return changed
}

/** What the log keeps of a change. */
export function changeDetails({ path, sha256, diff }: Changed): JsonObject {
  return { path, ...(sha256 && { seen: sha256 }), ...(diff && { diff }) }
}

/** What to add to the result of a change. */
export function notesOf({ detachedLinks, note = '' }: Changed): string {
  return (detachedLinks > 0 ? ' Other hard links to it keep the old content.' : '') + note
}

/** The diff of a change. One without `bytes` removes the file. */
export function diffOf({ shown }: Target, { original, bytes }: Partial<Change>, maxLength: number): Promise<string> {
  return unifiedDiff(shown, original && textOf(original.bytes), bytes && textOf(bytes), maxLength)
}

function textOf(bytes: Buffer): string {
  return isBinary(bytes) ? `[binary, ${bytes.length} bytes]\n` : decodeText(bytes)
}
