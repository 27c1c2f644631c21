import type { SessionEvent } from '../../core/protocol/events.ts'
import { isRecord } from '../../core/protocol/json.ts'
import { count } from '../../core/protocol/text.ts'
import type { Note } from './notes.ts'
import { visible } from './visible.ts'
import { someOf } from './wording.ts'

const MAX_NAMED = 5

/** The data of `plugin:console/changes-reviewed`: what a turn's checkpoints cannot say by themselves. */
export type Review = {
  /** The paths that only other sessions changed. */
  foreign: string[]
  renames: { from: string; to: string }[]
}

/** What the open turn has done to files, from its checkpoints. */
export class ChangedFiles {
  #turn: number | undefined
  /** When the turn began. */
  since = 0
  /** Each path as the turn found it and as it is now, where no file is the empty text. */
  readonly #files = new Map<string, { before: string; after: string }>()
  /** For a new path, the one that it was made of. */
  readonly #renames = new Map<string, string>()

  get isEmpty(): boolean {
    return this.#files.size === 0
  }

  /** One file has come and another has gone. */
  get mayHoldRename(): boolean {
    const all = [...this.#files.values()]
    return all.some(({ before, after }) => after && !before) && all.some(({ before, after }) => before && !after)
  }

  /** Takes the next event. At the end of a turn that changed files, it gives the line that names them. */
  take({ type, data, time }: SessionEvent): Note | undefined {
    if (type === 'turn/end') return this.#note()
    if (type === 'turn/start') {
      this.#turn = data.turn
      this.since = time
      this.#files.clear()
      this.#renames.clear()
    } else if (type === 'plugin:checkpoints/changed' && isRecord(data)) this.#add(data)
    else if (type === 'plugin:console/changes-reviewed' && isRecord(data)) this.#correct(data)
    return undefined
  }

  #add({ turn, files, job, recovered, aside }: Record<string, unknown>): void {
    // What changed beside a background job or a slow hook may be the user's.
    if (turn !== this.#turn || aside || (job !== undefined && recovered)) return
    for (const { path, before, after } of listOf(files).filter(isRecord)) {
      if (typeof path !== 'string') continue
      this.#files.set(path, { before: this.#files.get(path)?.before ?? stampOf(before), after: stampOf(after) })
    }
  }

  #correct({ foreign, renames }: Record<string, unknown>): void {
    for (const path of listOf(foreign)) this.#files.delete(String(path))
    for (const { from, to } of listOf(renames).filter(isRecord)) this.#renames.set(String(to), String(from))
  }

  #note(): Note | undefined {
    const changed = [...this.#files].filter(([, { before, after }]) => before !== after)
    const gone = new Set(changed.flatMap(([path, { after }]) => (after ? [] : path)))
    // A turn of `reprise run` has had no review, but a file that was only moved shows without one.
    const goneByStamp = new Map(changed.flatMap(([path, { before, after }]) => (after ? [] : [[before, path]])))
    const names = changed.flatMap(([path, { before, after }]) => {
      if (before) return after ? path : []
      const from = this.#renames.get(path) ?? goneByStamp.get(after)
      return from && gone.delete(from) ? `${from} → ${path}` : `${path} (new)`
    })
    const all = [...names, ...[...gone].map((path) => `${path} (deleted)`)].sort()
    if (all.length === 0) return undefined
    const text = `Changed ${count(all.length, 'file')}: ${someOf(all.map(visible), MAX_NAMED)}`
    return { level: 'info', text: `${text} · /diff ${this.#turn}` }
  }
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : []
}

function stampOf(version: unknown): string {
  return isRecord(version) && version.kind !== 'folder' ? JSON.stringify([version.mode, version.blob]) : ''
}
