// Working a patch out in memory, and then making all of it or none.
import { basename, dirname, join } from 'node:path'
import { type Intent, isBinary, messageOf, type Preview, refuseMasks, ToolError } from '../../api.ts'
import {
  type Change,
  type Changed,
  commit,
  diffOf,
  loadOriginal,
  MAX_LOGGED_LENGTH,
  MAX_PREVIEW_LENGTH,
  requireAscii,
  unmasked,
} from './change.ts'
import { applyHunks, type Hunk, parsePatch, type Section } from './patch-format.ts'
import { sourceOf } from './splice.ts'
import { acquaintance, explained, missingFile, type Target, twinNote } from './target.ts'
import { inFormatOf, requireSeen } from './write.ts'

export { parsePatch }

/** What a patch did to one file. */
export interface Patched extends Changed {
  shown: string
  status: 'added' | 'updated' | 'deleted'
  /** The file whose content it took, as that is shown. */
  movedFrom?: string
}

/** A file, as the sections so far leave it. It has no `bytes` while it does not exist. */
interface Draft extends Omit<Change, 'bytes'> {
  target: Target
  bytes: Buffer | undefined
  movedFrom?: string
  note?: string
}

/** The files that the patch `input` changes. `intents` are the judged ones: a write for each path, in the patch's order. */
export async function planPatch(
  input: string,
  intents: readonly Intent[],
  targetOf: (intent: Intent) => Target,
): Promise<Draft[]> {
  const writes = intents.filter(({ action }) => action === 'write')
  const drafts = new Map<string, Draft>()
  async function nextDraft(typed: string, goes: boolean): Promise<Draft> {
    const intent = writes.shift()
    if (!intent) throw new ToolError('The call was admitted without a path.')
    const target = targetOf(intent)
    refuseMasks(target.path)
    if (goes) await requireRemovable(intent, target)
    const known = drafts.get(target.path)
    if (known) return known
    const original = await explained('patch', target, () => loadOriginal(target))
    const seen = original !== undefined && acquaintance(target, original.bytes) === 'current'
    const draft: Draft = { target, original, bytes: original?.bytes, seen, mode: original?.stats.mode }
    // A name that goes is of no more use, and one that a move mends is as it was typed.
    if (!goes) draft.note = (await twinNote(target, typed)).note
    drafts.set(target.path, draft)
    return draft
  }

  for (const section of parsePatch(input)) {
    const draft = await nextDraft(section.path, section.kind === 'Delete' || section.moveTo !== undefined)
    await applySection(draft, section)
    const moved = section.moveTo === undefined ? draft : await nextDraft(section.moveTo, false)
    if (moved === draft && basename(section.moveTo ?? section.path) !== basename(section.path))
      throw new ToolError(`${section.path} and ${section.moveTo} are one file. Rename it with a command.`)
    if (moved === draft) continue
    requireFree(moved)
    Object.assign(moved, { bytes: draft.bytes, seen: draft.seen, mode: draft.mode, movedFrom: draft.target.shown })
    moved.note = (moved.note ?? '') + (draft.note ?? '')
    draft.bytes = undefined
  }
  const changed = [...drafts.values()].filter(({ original, bytes }) =>
    original && bytes ? !bytes.equals(original.bytes) : original || bytes,
  )
  if (changed.length === 0) throw new ToolError('The patch leaves every file as it is.')
  return changed
}

async function requireRemovable({ via }: Intent, { machine, path, shown }: Target): Promise<void> {
  // What was judged is the file that a link leads to, and that is not the one to remove.
  const named = via ? join(await machine.resolve(dirname(via)), basename(via)) : path
  const kind = (await machine.stat(named))?.kind
  if (kind !== 'link' && kind !== 'folder') return
  const fault = kind === 'link' ? `${basename(named)} is a symlink to ${shown}` : `${shown} is a folder`
  throw new ToolError(`${fault}. Remove or move it with a command.`, { code: 'NOT_A_FILE' })
}

/** As with `write`, content that the session has not seen is not replaced in passing. */
function requireFree({ target, original, bytes }: Draft): void {
  if (bytes && original) requireSeen(target, original)
  else if (bytes) throw new ToolError(`The patch makes ${target.shown} twice.`)
}

async function applySection(draft: Draft, { kind, path, moveTo, hunks }: Section): Promise<void> {
  const { target, original, bytes } = draft
  const folder = [path, moveTo].find((name) => name?.endsWith('/'))
  if (folder) throw new ToolError(`${folder} names a folder. Give the path of a file.`, { code: 'NOT_A_FILE' })
  if (kind === 'Add') {
    requireFree(draft)
    const typed = hunks.flatMap(({ lines }) => lines.map((line) => `${line.slice(1)}\n`)).join('')
    const text = await unmasked(typed, original, target)
    draft.bytes = original ? inFormatOf(original.bytes, text, target) : Buffer.from(text)
    draft.seen = true
  } else if (!bytes) {
    throw original ? new ToolError(`The patch has removed ${target.shown} already.`) : await missingFile(target)
  } else if (kind === 'Delete') draft.bytes = undefined
  else if (hunks.length > 0) draft.bytes = await updated(bytes, hunks, draft)
}

async function updated(bytes: Buffer, hunks: readonly Hunk[], draft: Draft): Promise<Buffer> {
  const { original, target } = draft
  if (isBinary(bytes)) throw new ToolError(`${target.shown} is binary. Change it with a command.`)
  const { text, encoding, unitsOf, bytesOf } = sourceOf(bytes)
  // A mask may stand for several lines, and each then takes the sign of the line that held it.
  async function restored(line: string, sign: string): Promise<string[]> {
    const real = await unmasked(line, original, target)
    if (!encoding) requireAscii(real, target)
    return unitsOf(real).replace(/\r?\n/g, `\n${sign}`).split('\n')
  }
  const real: Hunk[] = []
  for (const { seeks, lines, endsFile } of hunks) {
    real.push({
      seeks: (await Promise.all(seeks.map((seek) => restored(seek, '')))).flat(),
      lines: (await Promise.all(lines.map((line) => restored(line, line.charAt(0))))).flat(),
      endsFile,
    })
  }
  const doubt = (words: string): void => {
    draft.note = `${draft.note ?? ''}\n[${words}]`
  }
  return bytesOf(await applyHunks(text, real, target.shown, doubt))
}

export async function previewOf(drafts: readonly Draft[]): Promise<Preview> {
  const diffs = await Promise.all(drafts.map((draft) => diffOf(draft.target, draft, MAX_PREVIEW_LENGTH)))
  return { kind: 'diff', text: diffs.join('') }
}

/** Makes the changes. If one fails, those before it are taken back. Files go last, so that a crash loses no content. */
export async function commitAll(drafts: readonly Draft[], signal: AbortSignal): Promise<Patched[]> {
  const done = new Map<Draft, Patched>()
  const folders: { target: Target; path: string }[] = []
  try {
    for (const draft of drafts.toSorted((a, b) => Number(!a.bytes) - Number(!b.bytes))) {
      const { target } = draft
      await explained(draft.bytes ? 'write' : 'delete', target, async () => {
        if (!draft.original)
          for (let path = dirname(target.path); !(await target.machine.stat(path)); path = dirname(path))
            folders.push({ target, path })
        done.set(draft, await commitOne(draft, signal))
      })
    }
  } catch (error) {
    const stuck: string[] = []
    for (const draft of [...done.keys()].reverse()) await takeBack(draft).catch(() => stuck.push(draft.target.shown))
    for (const { target, path } of folders.sort((a, b) => b.path.length - a.path.length))
      await target.machine.remove(path).catch(() => {})
    const outcome =
      stuck.length > 0
        ? `These files were changed, and could not be put back: ${stuck.join(', ')}.`
        : 'No file was changed.'
    throw new ToolError(`${messageOf(error)}\n${outcome}`, {
      cause: error,
      code: error instanceof ToolError ? error.code : undefined,
    })
  }
  return drafts.flatMap((draft) => {
    const [patched, { bytes, movedFrom, note }] = [done.get(draft), draft]
    return patched ? { ...patched, ...(bytes && movedFrom && { movedFrom }), ...(note && { note }) } : []
  })
}

async function commitOne(draft: Draft, signal: AbortSignal): Promise<Patched> {
  const { target, original, bytes } = draft
  const { path, shown, machine } = target
  if (bytes)
    return { ...(await commit(target, { ...draft, bytes }, signal)), shown, status: original ? 'updated' : 'added' }
  const diff = !target.isHidden(path) && { diff: await diffOf(target, draft, MAX_LOGGED_LENGTH) }
  signal.throwIfAborted()
  await machine.remove(path, { expected: original?.stats.version })
  return { path, shown, status: 'deleted', bytes: 0, detachedLinks: 0, ...diff }
}

/** It fails rather than overwrite what another program has written since. */
async function takeBack({ target: { machine, path }, original, bytes }: Draft): Promise<void> {
  const now = await machine.stat(path)
  if (now && !bytes?.equals(await machine.readStart(path, now, bytes.length + 1)))
    throw new Error('It has changed again.')
  if (original) await machine.write(path, original.bytes, { expected: now?.version ?? null, mode: original.stats.mode })
  else if (now) await machine.remove(path, { expected: now.version })
}
