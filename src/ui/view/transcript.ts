import {
  type ChunkPart,
  type EventData,
  type InboxItem,
  isSideQuestion,
  type LiveEvent,
  type SessionEvent,
} from '../../core/protocol/events.ts'
import { isUsers } from '../../core/protocol/inbox.ts'
import { isRecord } from '../../core/protocol/json.ts'
import { count, tail } from '../../core/protocol/text.ts'
import { eventCard } from './card.ts'
import { ChangedFiles } from './changed-files.ts'
import type { Activity, CallEntry, Entry, ShellEntry, TextEntry, UserEntry } from './entries.ts'
import { type Note, noteOf } from './notes.ts'
import { Tally } from './tally.ts'
import { DOING } from './wording.ts'

/** The `callId` of the live output of a `!` command. */
export const SHELL_OUTPUT = '!'
/** The same for one with a terminal, which may draw over its output: each text takes the place of the last. */
export const SHELL_SCREEN = '!screen'

/** How a `!` command ended whose process died. */
export const CUT_OFF = 'was cut off'

const OUTPUT_KEPT = 8000
const NOTICES_KEPT = 5

type Draft<T> = T extends Entry ? Omit<T, 'index' | 'seq' | 'time' | 'turn' | 'revision'> : never

/**
 * A conversation as a person reads it, folded from its events at a constant cost for each. Every interface shows this,
 * so a session looks the same live, resumed, or followed from elsewhere.
 */
export class Transcript {
  /** It only grows. */
  readonly entries: Entry[] = []
  readonly tally = new Tally()
  readonly changed = new ChangedFiles()
  /** Absent between turns. */
  activity: Activity | undefined
  /** The newest notices since the last prompt. They are not logged, and so are no entries. */
  notices: readonly (Note & { transient?: true })[] = []
  /** The `seq` of the next event. */
  seq = 0
  readonly #inbox = new Map<number, { item: InboxItem; seq: number; shown?: true }>()
  readonly #calls = new Map<string, CallEntry>()
  /** The plugins whose next messages a note has covered. */
  readonly #covered = new Set<string>()
  #at = { time: 0, turn: 0, step: 0, turnEnd: -1 }
  #before: UserEntry['before']
  #streamed: { index: number; entry: TextEntry }[] = []
  #shell: ShellEntry | undefined
  /** Absent until a header has been read. */
  #spec: EventData['request/header']['spec'] | undefined
  /** The images that have joined the history since the last request. */
  #images = 0
  /** The failure that the open turn will end with, unless another attempt follows. */
  #failure: EventData['request/failed'] | undefined

  /** What the user has sent that the model has yet to get. */
  get queued(): InboxItem[] {
    const waiting = [...this.#inbox.values()].filter(({ item, shown }) => !shown && isUsers(item))
    return waiting.map(({ item }) => item)
  }

  /** The `!` command whose end is not logged. */
  get shell(): ShellEntry | undefined {
    return this.#shell
  }

  /** Takes the next event. One that it has had already is ignored. */
  take(event: SessionEvent): void {
    if (event.seq < this.seq) return
    this.seq = event.seq + 1
    this.#at.time = event.time
    const note = noteOf(event)
    this.#dropTransient()
    if (!isSideQuestion(event)) this.#fold(event)
    this.tally.take(event)
    if (eventCard(event).coversInput) this.#covered.add(event.type.replace(/\/[^/]*$/, ''))
    for (const each of [this.changed.take(event), note]) if (each) this.#add({ kind: 'note', ...each, done: true })
  }

  /** Takes what the log never holds. Deltas are left out: their text comes as `assistant/chunk`. */
  live(event: LiveEvent): void {
    if (event.type === 'progress' && event.callId === SHELL_SCREEN) {
      if (this.#shell) change(this.#shell, { output: tail(event.text, OUTPUT_KEPT) })
    } else if (event.type === 'progress') {
      const entry = event.callId === SHELL_OUTPUT ? this.#shell : this.#calls.get(event.callId)
      if (entry) change(entry, { output: tail(entry.output + event.text, OUTPUT_KEPT) })
    } else if (event.type === 'notice') {
      const { level, text, until, transient } = event
      this.#dropTransient()
      if (!transient && until === undefined) {
        this.notices = [...this.notices.filter((each) => each.text !== text), { level, text }].slice(-NOTICES_KEPT)
      } else if (this.activity) this.activity = { ...this.activity, notice: { text, until } }
      // Between turns, it tells how far a command has got.
      else if (transient && text) this.notices = [...this.notices, { level, text, transient }]
    }
  }

  /** Takes over what `live` has given to another transcript of the same session. */
  takeLiveFrom(other: Transcript): void {
    for (const [callId, { output }] of other.#calls) change(this.#calls.get(callId), { output })
    if (other.#shell) change(this.#shell, { output: other.#shell.output })
    this.notices = other.notices
    if (this.activity) this.activity = { ...this.activity, notice: other.activity?.notice }
  }

  #dropTransient(): void {
    if (this.notices.at(-1)?.transient) this.notices = this.notices.slice(0, -1)
  }

  #fold({ type, data, seq }: SessionEvent): void {
    switch (type) {
      case 'session/settings':
        return this.#settings(data)
      case 'inbox/queued':
        return void this.#inbox.set(data.id, { item: data, seq })
      case 'inbox/removed':
        for (const id of data.ids) {
          // A slash command, or input that a plugin refused, was still said.
          if (data.by !== 'user' && data.by !== 'plugin:core') this.#said(id)
          this.#inbox.delete(id)
        }
        return
      case 'turn/start':
        return this.#turn(data, seq)
      case 'turn/stop':
        return this.#doing('Stopping')
      case 'turn/end':
        this.#at.turnEnd = seq
        this.#failure = undefined
        this.activity = undefined
        return
      case 'step/start':
        this.#at.step = data.step
        return
      case 'user/message':
        return this.#input(data)
      case 'request/header':
        this.#spec = data.spec
        return
      case 'request/sent':
        return this.#request(data)
      case 'request/failed':
        this.#failure = data
        return this.#endStream({ dropped: true })
      case 'assistant/chunk':
        for (const part of data.parts) this.#chunk(part)
        return
      case 'assistant/message':
        return this.#reply(data)
      case 'tool/call': {
        const entry = this.#add<CallEntry>({ kind: 'call', ...data, status: 'waiting', output: '', done: false })
        return void this.#calls.set(data.callId, entry)
      }
      case 'approval/asked':
        return change(this.#calls.get(data.callId), { status: 'asking', asked: data })
      case 'approval/decided':
        return change(this.#calls.get(data.callId), { status: 'waiting', decided: data })
      case 'tool/dispatched':
        change(this.#calls.get(data.callId), { status: 'running', dispatched: { ...data, time: this.#at.time } })
        return this.#doing('Running')
      case 'tool/result':
        return this.#result(data)
      case 'plugin:console/shell-started':
      case 'plugin:console/shell-ended':
        return isRecord(data) ? this.#command(data) : undefined
    }
  }

  #settings({ model, effort }: EventData['session/settings']): void {
    const was = this.tally.settings
    if (!was || this.#at.turn === 0 || (was.model === model && was.effort === effort)) return
    const text = `The model is now ${model}${effort ? `, with effort ${effort}` : ''}`
    this.#add({ kind: 'note', level: 'info', text, done: true })
  }

  #turn({ turn, input }: EventData['turn/start'], seq: number): void {
    this.#endShell({ ending: CUT_OFF })
    const queuedAt = this.#inbox.get(input ?? -1)?.seq ?? seq
    this.#before = { seq: (queuedAt > this.#at.turnEnd ? queuedAt : seq) - 1, step: this.#at.step }
    this.#at.turn = turn
    this.notices = []
    this.#doing('Working')
    if (input !== undefined) this.#said(input)
  }

  /** Shows the user's own words, once. Gives whether `id` is theirs. */
  #said(id: number): boolean {
    const queued = this.#inbox.get(id)
    if (!queued || !isUsers(queued.item)) return false
    if (!queued.shown) this.#user(queued.item)
    queued.shown = true
    return true
  }

  #user({ content, images = [] }: EventData['user/message']): void {
    this.#add({ kind: 'user', text: content, images, before: this.#before, done: true })
    this.#before = undefined
  }

  #input(message: EventData['user/message']): void {
    const { source, content, topic, input = -1 } = message
    this.#images += message.images?.length ?? 0
    const wasSaid = this.#said(input)
    this.#inbox.delete(input)
    if (source === 'user') return wasSaid ? undefined : this.#user(message)
    // What a command expanded to, and what an entry already shows, need no second look.
    const isEcho = wasSaid || source === 'plugin:console' || this.#covered.has(source)
    const standing = isEcho || (topic !== undefined && !source.startsWith('tool:'))
    this.#add({ kind: 'context', source, text: content, standing, done: true })
  }

  #request({ purpose }: EventData['request/sent']): void {
    const failure = this.#failure
    this.#failure = undefined
    if (!purpose) this.#covered.clear()
    if (failure) {
      // The turn may go on without an auxiliary request.
      const lead = failure.purpose && failure.purpose !== purpose ? '' : 'Tried again after '
      this.#add({ kind: 'note', level: 'warning', text: `${lead}${failure.code}: ${failure.message}`, done: true })
    }
    if (purpose) return
    if (this.#images > 0 && this.#spec && !this.#spec.vision) {
      const text = `${count(this.#images, 'image')} left out: ${this.#spec.model} does not accept images. /model chooses another.`
      this.#add({ kind: 'note', level: 'warning', text, done: true })
    }
    this.#images = 0
    this.#doing('Waiting for the model')
  }

  #chunk({ index, kind, text }: ChunkPart): void {
    this.#doing(DOING[kind])
    const last = this.#streamed.at(-1)
    if (last?.index === index && !last.entry.done) {
      change(last.entry, { text: last.entry.text + text, until: this.#at.time })
      return
    }
    if (last && !last.entry.done) change(last.entry, { done: true })
    if (kind === 'call') return
    this.#streamed.push({ index, entry: this.#add<TextEntry>({ kind, text, until: this.#at.time, done: false }) })
  }

  #reply({ blocks }: EventData['assistant/message']): void {
    const streamed = new Set(this.#streamed.map(({ entry }) => entry.kind))
    this.#endStream({})
    for (const block of blocks) {
      if (block.kind === 'call' || block.text === '' || streamed.has(block.kind)) continue
      this.#add({ kind: block.kind, text: block.text, until: this.#at.time, done: true })
    }
  }

  #endStream(how: Partial<TextEntry>): void {
    const entry = this.#streamed.at(-1)?.entry
    if (entry && !entry.done) change(entry, { ...how, done: true })
    this.#streamed = []
  }

  #result(data: EventData['tool/result']): void {
    const { callId, name, parent } = data
    const outcome = { status: 'settled', output: '', result: { ...data, time: this.#at.time }, done: true } as const
    const entry = this.#calls.get(callId)
    this.#calls.delete(callId)
    if (entry) change(entry, outcome)
    else this.#add({ kind: 'call', callId, name, parent, arguments: {}, ...outcome })
  }

  #command({ command, output, ending }: Record<string, unknown>): void {
    if (typeof command !== 'string') {
      this.#endShell({ output: String(output ?? ''), ending: ending === undefined ? undefined : String(ending) })
      return
    }
    this.#endShell({ ending: CUT_OFF })
    this.#shell = this.#add<ShellEntry>({ kind: 'shell', command, output: '', done: false })
  }

  #endShell(how: Partial<ShellEntry>): void {
    change(this.#shell, { ...how, done: true })
    this.#shell = undefined
  }

  /** Whatever happens outdates a notice, but the same activity keeps its clock. */
  #doing(what: Activity['what']): void {
    const was = this.activity
    if (was?.what === 'Stopping' || (was?.what === what && !was.notice)) return
    this.activity = { what, since: this.#at.time }
  }

  #add<T extends Entry>(draft: Draft<T>): T {
    const { time, turn } = this.#at
    const entry = { ...draft, index: this.entries.length, seq: this.seq - 1, time, turn, revision: 0 } as unknown as T
    this.entries.push(entry)
    return entry
  }
}

function change<T extends Entry>(entry: T | undefined, news: Partial<T>): void {
  if (entry) Object.assign(entry, news, { revision: entry.revision + 1 })
}
