// What sessions did to files, drawn from their logs. An index keeps it, so that a log is read again only once it has changed.

import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { FileChange, Version } from '../../core/protocol/snapshots.ts'
import { head } from '../../core/protocol/text.ts'
import { VERSION } from '../../core/protocol/version.ts'
import { workspaceName } from '../../core/session/names.ts'
import type { SessionInfo, SessionStore } from '../../core/session/store.ts'
import { writePrivate } from '../../machine/private-file.ts'
import { isFresh } from '../../machine/snapshots/changes.ts'
import { isUnnamed, workIn } from '../checkpoints/authors.ts'
import { type Call, causeOf, emptyRecords, enter, type Records } from '../checkpoints/records.ts'
import { eventsOf } from '../lookup.ts'
import { Steps } from '../steps.ts'

/** The step that wrote a line. For a subagent's, `request` and `model` are its own, and the rest is of the session at the top. */
export interface Author {
  session: string
  turn: number
  step: number
  subagent?: string
  request: number
  model: string
  /** The start of what the user had asked. */
  prompt: string
  /** In milliseconds since the epoch. */
  time: number
}

/**
 * `before` and `after` are blobs. Lines that it adds are the model's own, unless they are `fetched` from somewhere by the
 * command, or `unsure`, since someone else may have written them. Any other command's file is `scripted`.
 */
export type Touch = { path: string; before?: string; after?: string; doubt?: 'fetched' | 'unsure' | 'scripted' }

/** What one call did, or without an `author`, one undo or redo. */
export interface Edit {
  /** It is the same in a fork's copy. */
  key: string
  began: number
  time: number
  files: Touch[]
  author?: Omit<Author, 'session' | 'time' | 'prompt'> & { prompt: number }
  /** Where a file is in doubt: the call's arguments, since a line that they spell out is the model's all the same. */
  typed?: string
  /** It brought changes home from this folder of a worktree. */
  from?: string
  /** Of its author, only the turn and the step are known yet. */
  isOutline?: boolean
}

export interface Digest {
  /** When the log was last written. */
  updated: number
  prompts: string[]
  edits: Edit[]
  /** The log cannot be read. */
  isDamaged?: boolean
}

const FOLDER = 'blame'
const INDEX_FORMAT = 3
const PROMPT_CHARS = 1000
const TYPED_CHARS = 20_000
const OUTLINED = ['session/origin', ...['changed', 'undone', 'redone'].map((name) => `plugin:checkpoints/${name}`)]
/** The events that hold for later steps too, and those that say who did what in one. */
const LASTING = ['session/start', 'session/settings', 'inbox/queued', 'turn/start', 'user/message', 'step/start']
const IN_STEP = /^(request\/sent|assistant\/message|tool\/(call|dispatched)|plugin:checkpoints\/(changed|staged))$/
/** Commands that bring in lines which were written elsewhere, and those that do so where they make a file. */
const FETCHES =
  /^(\S*\/)?(git( -[Cc] \S+| --\S+)* (?!(checkout -[bB]|switch -[cC]) \S+$)(checkout|switch|pull|merge|rebase|reset|restore|stash|cherry-pick|revert|am|clone|submodule|worktree|show|cat-file)|gh (pr checkout|repo))( |$)/
const GIT = /^(\S*\/)?git /
const COPIES = /^(\S*\/)?(cp|rsync|tar|unzip|gunzip|curl|wget|split|(cat|head|tail) (-\S+ )*[^-<\s]\S*)( |$)/

/** The digests of the sessions in one home. */
export class Digests {
  readonly #indexes = new Map<string, Map<string, Digest>>()
  readonly #changed = new Set<string>()
  readonly #seen = new Set<string>()
  readonly #store: SessionStore
  readonly #home: string

  constructor(store: SessionStore, home: string) {
    this.#store = store
    this.#home = home
  }

  /** Its edits may be outlines. */
  async of({ id, cwd, updated }: SessionInfo): Promise<Digest> {
    const index = this.#indexes.get(cwd) ?? readIndex(this.#fileOf(cwd))
    this.#indexes.set(cwd, index)
    this.#seen.add(id)
    const old = index.get(id)
    if (old?.updated === updated) return old
    // A log that was written just now can be written again without a new time.
    const isSettled = !isFresh({ ctimeMs: updated })
    const digest = { updated, ...(attempt(() => outlineOf(this.#store, id)) ?? (await digestOf(this.#store, id))) }
    if (isSettled && !digest.isDamaged) {
      index.set(id, digest)
      this.#changed.add(cwd)
    }
    return digest
  }

  /** Fills in the outlines among `edits`, of `digest`, from just their steps of the log if those say it all. */
  async fill({ id, cwd }: SessionInfo, digest: Digest, edits: readonly Edit[]): Promise<void> {
    const due = edits.filter(({ isOutline }) => isOutline)
    if (due.length === 0) return
    const past = attempt(() => skimPast(this.#store, id, new Set(due.map(({ author }) => author?.step ?? 0))))
    let found = past && (await digestOf(this.#store, id, past, digest.prompts))
    const isFound = ({ key }: Edit): boolean => !!found?.edits.some((each) => each.key === key && each.author?.model)
    if (!due.every(isFound)) found = await digestOf(this.#store, id, undefined, digest.prompts)
    const byKey = new Map(found?.edits.map((edit) => [edit.key, edit]))
    digest.edits = digest.edits.flatMap((edit) => byKey.get(edit.key) ?? (due.includes(edit) ? [] : edit))
    digest.isDamaged = found?.isDamaged
    if (digest.isDamaged) this.#indexes.get(cwd)?.delete(id)
    this.#changed.add(cwd)
  }

  /** Writes what is new to the index, and forgets sessions that are gone. In a home that cannot be written, it only takes longer. */
  save(): void {
    for (const [cwd, index] of this.#indexes) {
      const kept = [...index].filter(([id]) => this.#seen.has(id))
      if (kept.length === index.size && !this.#changed.has(cwd)) continue
      const text = JSON.stringify(kept)
      attempt(() => writePrivate(this.#fileOf(cwd), `${sealOf(text)}\n${text}`))
    }
  }

  #fileOf(cwd: string): string {
    return join(this.#home, FOLDER, workspaceName(cwd))
  }
}

/** Forgets all that was drawn from logs. */
export function dropIndex(home: string): void {
  rmSync(join(home, FOLDER), { recursive: true, force: true })
}

function readIndex(file: string): Map<string, Digest> {
  const [seal, text = ''] = attempt(() => readFileSync(file, 'utf8').split('\n')) ?? []
  return new Map(seal === sealOf(text) ? JSON.parse(text) : [])
}

function sealOf(text: string): string {
  return `${VERSION} ${INDEX_FORMAT} ${sha256(text)}`
}

/** Nothing, or an error, if the log is out of the ordinary and must be read whole. */
function outlineOf(store: SessionStore, id: string): Omit<Digest, 'updated'> | undefined {
  const edits: Edit[] = []
  let isOrdinary = true
  const isRead = store.skim?.(id, {
    wants: (type) => OUTLINED.includes(type),
    visit({ type, time, data }) {
      const { callId, turn, step, files, from, recovered } = data as unknown as Call
      isOrdinary = !recovered && !(type === 'session/origin' && data.kind === 'import')
      if (!isOrdinary) return 'done'
      const edit = type === 'session/origin' ? undefined : editOf(time, callId, files)
      if (edit && callId) {
        edit.author = { turn, step, request: 0, model: '', prompt: 0 }
        edit.from = from
        edit.isOutline = true
      }
      if (edit) edits.push(edit)
      return undefined
    },
  })
  return isRead && isOrdinary ? { prompts: [], edits } : undefined
}

function editOf(time: number, callId: string | undefined, changes: readonly FileChange[]): Edit | undefined {
  const files = changes
    .map(({ path, before, after }): Touch => ({ path, before: textBlob(before), after: textBlob(after) }))
    .filter(({ before, after }) => before !== after)
  return files[0] && { key: `${time} ${callId} ${files[0].path}`, began: time, time, files }
}

/** A log, as far as blame needs it. */
interface Past {
  records: Records
  steps: Steps
  commands: Map<string, string[]>
  /** All before this event was done on a stranger's machine. */
  importedAt: number
}

function emptyPast(): Past {
  return { records: emptyRecords(), steps: new Steps(), commands: new Map(), importedAt: -1 }
}

function take(past: Past, event: SessionEvent): void {
  const { type, data, seq } = event
  enter(past.records, event)
  past.steps.take(event)
  if (type === 'session/origin' && data.kind === 'import') past.importedAt = seq
  if (type !== 'tool/dispatched') return
  const commands = data.intents?.flatMap(({ action, resource }) => (action === 'bash' ? resource : []))
  past.commands.set(data.callId, commands ?? [])
}

async function readPast(store: SessionStore, id: string): Promise<Past | undefined> {
  const past = emptyPast()
  try {
    for await (const event of eventsOf(store, id)) take(past, event)
    return past
  } catch (error) {
    if (error instanceof RepriseError) return undefined
    throw error
  }
}

/** What happened in `steps` alone. Nothing if that is not enough, as for a job, which an earlier step began. */
function skimPast(store: SessionStore, id: string, steps: ReadonlySet<number>): Past | undefined {
  const [past, last] = [emptyPast(), Math.max(...steps)]
  const { records } = past
  const isRead = store.skim?.(id, {
    wants: (type) => LASTING.includes(type) || (steps.has(records.steps) && IN_STEP.test(type)),
    visit(event) {
      take(past, event)
      return records.steps > last ? 'done' : undefined
    },
  })
  const isWhole = ({ job, step }: Call): boolean => job === undefined && steps.has(step)
  return isRead && [...records.calls.values()].every(isWhole) ? past : undefined
}

/** It adds to `prompts`. */
async function digestOf(
  store: SessionStore,
  id: string,
  skimmed?: Past,
  prompts: string[] = [],
): Promise<Omit<Digest, 'updated'>> {
  const top = skimmed ?? (await readPast(store, id))
  if (!top) return { prompts: [], edits: [], isDamaged: true }
  const { cwd, timeline, calls, runs } = top.records
  const bySeq = new Map([...calls.values()].map((call): [number, Call] => [call.seq, call]))
  const staged = new Map([...calls.values()].flatMap(({ origin, index }) => (index ? [[origin, index]] : [])))
  const subagents = new Map<string, Past | undefined>()
  const edits: Edit[] = []
  for (const { seq, time, files: changes } of timeline) {
    const call = bySeq.get(seq)
    const edit = editOf(time, call?.origin, changes)
    if (!edit || seq < top.importedAt) continue
    const { files } = edit
    edits.push(edit)
    if (!call) continue

    const { turn, step, recovered, from } = call
    if (typeof from === 'string') edit.from = from
    const origin = causeOf(call)
    const [, subagent, callId = origin] = (!runs.has(origin) && /^([^/]+)\/(.*)$/.exec(origin)) || []
    if (subagent && !subagents.has(subagent)) subagents.set(subagent, await readPast(store, subagent))
    const own = subagent ? subagents.get(subagent) : top
    const asked = top.steps.byNumber.get(step)
    const { request = 0, model = '' } = own?.steps.byCall.get(callId) ?? asked ?? {}
    const prompt = head(asked?.prompt ?? '', PROMPT_CHARS)
    if (prompts.at(-1) !== prompt) prompts.push(prompt)
    edit.author = { turn, step, subagent: own && subagent, request, model, prompt: prompts.length - 1 }

    const run = own?.records.runs.get(callId)
    const work = workIn(cwd, run, call)
    const commands = own?.commands.get(callId) ?? []
    const [fetching, copies] = [
      commands.filter((each) => FETCHES.test(each)),
      commands.some((each) => COPIES.test(each)),
    ]
    edit.began = work.from
    const isStaged = (path: string): boolean =>
      !commands.some((each) => GIT.test(each)) && !!staged.get(call.origin)?.some((entry) => entry.path === path)
    for (const file of files) {
      if (edit.from || fetching.length > 0 || (copies && !file.before)) file.doubt = 'fetched'
      else if (recovered || isUnnamed(work, file.path)) file.doubt = 'unsure'
      // A script that also changed the file in git's index may have had it from git.
      else if (commands.length > 0) file.doubt = !work.names(file.path) && isStaged(file.path) ? 'unsure' : 'scripted'
    }
    if (!files.some(({ doubt }) => doubt)) continue
    const typed = Object.values(Object(run?.arguments)).join('\n')
    edit.typed = head(
      fetching.reduce((rest, each) => rest.replaceAll(each, ''), typed),
      TYPED_CHARS,
    )
  }
  return { prompts, edits }
}

function textBlob(version: Version | null): string | undefined {
  return version?.kind === 'file' ? version.blob : undefined
}
