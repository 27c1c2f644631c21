import type { Driver } from '../../core/agent/driver.ts'
import type { CoreEvent, InboxItem } from '../../core/protocol/events.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { invocationOf } from '../../core/protocol/slash.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import { owed } from '../../core/session/owed.ts'
import { type Entry, isFrom, isOutcome, type RecordedRequest, type Recording, wasJudged } from './recording.ts'

/** A point in a step that no event marks. */
type Pause = 'pre-step' | 'streamed' | 'turn-stopping'

/** A recorded event that came from outside and is put in again, or else one that the replay must itself produce. */
interface Expected {
  event: CoreEvent
  key: string
  given: boolean
  waitsFor?: Pause
}

/** Names the events of one log in turn, such that the same event has the same name in another run of it. */
function eventNamer(): (event: CoreEvent) => string {
  const seen = new Map<string, number>()
  let step = 0
  return (event) => {
    if (event.type === 'step/start') step = event.data.step
    const name = `${step} ${detailOf(event)}`
    const occurrence = (seen.get(name) ?? 0) + 1
    seen.set(name, occurrence)
    return `${name} ${occurrence}`
  }
}

function detailOf(event: CoreEvent): string {
  const { type, data } = event
  if (isOutcome(event)) return isAuxiliary(event) ? 'aside' : 'reply'
  if (type === 'request/sent') return `${type} ${data.purpose}`
  if (type === 'inbox/queued' || type === 'user/message') return `${type} ${data.by ?? data.source}`
  if (type === 'inbox/removed') return `${type} ${data.by}`
  return 'callId' in data ? `${type} ${data.callId}` : type
}

function isAuxiliary({ type, data }: CoreEvent): boolean {
  return (
    type === 'request/answered' || ((type === 'request/sent' || type === 'request/failed') && Boolean(data.purpose))
  )
}

/**
 * The events that a replay keeps in step with, and the requests that it makes again. `reused` are the plugins whose doings
 * come from the record, and `commands` the slash commands that run again.
 */
export function expectedEvents(
  { entries, calls, requests: all }: Recording,
  reused: ReadonlySet<string>,
  commands: ReadonlySet<string>,
): { events: Expected[]; requests: RecordedRequest[] } {
  const isGiven = (source = ''): boolean => !source.startsWith('plugin:') || isFrom(source, reused)
  // What a command does bears the name of the plugin that ran it, and not of the one that offered it.
  const isOfReusedCommand = ({ step, inbox }: SessionState): boolean => {
    const [running] = step?.phase === 'input' ? inbox.flatMap(({ content }) => invocationOf(content) ?? []) : []
    return running !== undefined && !commands.has(running.name)
  }
  const requests = all.filter(
    ({ sent, before }) => !sent.purpose || !(isGiven(sent.input?.source) || isOfReusedCommand(before)),
  )
  const made = new Set(requests)
  const skipped = new Set(all.flatMap((one) => (made.has(one) ? [] : [one.seq, one.outcome?.seq])))
  const nameOf = eventNamer()

  function roleOf({ event: { type, data }, before }: Entry): 'given' | 'awaited' | undefined {
    switch (type) {
      case 'session/settings':
      case 'turn/start':
      case 'turn/stop':
        return 'given'
      case 'inbox/queued':
        return isGiven(data.by ?? data.source) ? 'given' : 'awaited'
      case 'inbox/removed':
        return isGiven(data.by) ? 'given' : 'awaited'
      case 'compaction/prune':
      case 'compaction/summary':
        return isGiven(data.source) || isOfReusedCommand(before) ? 'given' : 'awaited'
      case 'approval/asked':
      case 'tool/dispatched':
      case 'tool/result': {
        const call = calls.get(data.callId)
        const isRepeat = type === 'approval/asked' && call?.asked !== data
        const counts = call && (wasJudged(call) || (type === 'tool/result' && call.call.parent === undefined))
        return counts && !isRepeat ? 'awaited' : undefined
      }
      case 'session/start':
      case 'session/origin':
      case 'request/header':
      case 'tool/call':
      case 'approval/decided':
      case 'permit/asked':
      case 'permit/decided':
        return undefined
      default:
        return 'awaited'
    }
  }

  // A fork's open calls end as unknown, not as stopped, so its stop is held back until they have.
  const held: Expected[] = []
  const events = entries.flatMap(({ event, before }, at): Expected[] => {
    if (skipped.has(event.seq)) return []
    const [key, role] = [nameOf(event), roleOf({ event, before })]
    if (event.type === 'turn/stop' && before.step?.calls.some(({ inherited }) => inherited)) {
      held.push({ event, key, given: true })
      return []
    }
    if (event.type === 'step/end') return [...held.splice(0), { event, key, given: false }]
    if (role !== 'given') return role ? [{ event, key, given: false }] : []
    return [{ event, key, given: true, waitsFor: pauseFor(entries, at) }]
  })
  return { events, requests }
}

function pauseFor(entries: readonly Entry[], at: number): Pause | undefined {
  const { event, before } = entries[at] as Entry
  if (owed(before).kind === 'finish-turn') return 'turn-stopping'
  if (event.type === 'turn/stop' && before.step?.phase === 'streaming') return 'streamed'
  const isLate = event.type === 'inbox/queued' && before.step?.phase === 'input' && cameLate(event.data, entries, at)
  return isLate ? 'pre-step' : undefined
}

/** Whether `item` came while the step's input was under review: it then misses the step, or overtakes older context. */
function cameLate(item: InboxItem, entries: readonly Entry[], from: number): boolean {
  if (item.kind === 'follow-up') return false
  for (let at = from + 1; entries[at]?.before.step?.phase === 'input'; at++) {
    const { event, before } = entries[at] as Entry
    if (event.type === 'inbox/removed' && event.data.ids.includes(item.id)) return false
    if (event.type === 'turn/stop') return false
    if (event.type === 'user/message' && event.data.input === item.id)
      return before.inbox.some(({ id, kind }) => kind === 'context' && id < item.id)
  }
  return true
}

/** Once the replay has produced one of these, all that the record has before it is past. */
const LANDMARKS: readonly string[] = ['step/start', 'request/sent', 'step/end', 'turn/end']
/** The journal limits how many events may answer one. The rest are put in at the next chance. */
const MAX_AT_ONCE = 150

/** Puts the recorded input into a replay, each event as soon as all that came before it has happened again. */
export class RecordedInput {
  readonly #events: readonly Expected[]
  readonly #driver: Driver
  readonly #override: (settings: Settings) => Settings
  readonly #nameOf = eventNamer()
  readonly #places: ReadonlyMap<string, number>
  /** The replay's own event for each recorded `seq`. */
  readonly #replayed = new Map<number, CoreEvent>()
  readonly #inputs = new Map<number, number>()
  #at = 0
  #past = 0
  #advancing = false

  constructor(events: readonly Expected[], driver: Driver, override: (settings: Settings) => Settings) {
    this.#events = events
    this.#driver = driver
    this.#override = override
    this.#places = new Map(events.map(({ key }, at) => [key, at]))
  }

  /** The first recorded event that has not happened again. */
  get next(): CoreEvent | undefined {
    return this.#events[this.#at]?.event
  }

  /** The next event's text, if it is a message that `plugin` is to inject. */
  injectedBy(plugin: string): string | undefined {
    const { next } = this
    return next?.type === 'inbox/queued' && next.data.source === `plugin:${plugin}` ? next.data.content : undefined
  }

  /** Whether the record itself shortens the history between two attempts at one step. */
  shortensAfter(failed: RecordedRequest | undefined, due: RecordedRequest | undefined): boolean {
    if (!failed || due?.before.counts.steps !== failed.before.counts.steps) return false
    return this.#events.some(
      ({ given, event: { type, seq } }) => given && type.startsWith('compaction/') && failed.seq < seq && seq < due.seq,
    )
  }

  /** Takes note of an event of the replay. */
  hear(event: CoreEvent): void {
    const place = this.#places.get(this.#nameOf(event)) ?? -1
    const expected = this.#events[place]
    if (!expected) return
    this.#replayed.set(expected.event.seq, event)
    if (!expected.given && expected.event.type === 'inbox/queued' && event.type === 'inbox/queued')
      this.#inputs.set(expected.event.data.id, event.data.id)
    if (LANDMARKS.includes(event.type)) this.#past = Math.max(this.#past, place)
  }

  /** Puts in what is due. `lenient` passes over input that today's plugins did not give, for the request to show. */
  advance(pause?: Pause, lenient = false): void {
    if (this.#advancing) return
    this.#advancing = true
    try {
      for (let given = 0; given < MAX_AT_ONCE; this.#at++) {
        const expected = this.#events[this.#at]
        if (!expected) return
        const { event, waitsFor = pause } = expected
        const hasHappened = expected.given
          ? (this.#at < this.#past || waitsFor === pause) && this.#give(event)
          : this.#replayed.has(event.seq) || (lenient && event.type === 'inbox/queued')
        if (!hasHappened && this.#at >= this.#past) return
        if (expected.given) given++
      }
    } finally {
      this.#advancing = false
    }
  }

  /** False if the replay is in no state to take it. */
  #give({ type, data }: CoreEvent): boolean {
    const { journal } = this.#driver
    const { counts, turn } = journal.state
    if (type === 'session/settings') this.#driver.configure(this.#override(data))
    else if (type === 'turn/stop') this.#driver.stop(data)
    else if (type === 'inbox/queued') {
      this.#inputs.set(data.id, counts.inputs + 1)
      journal.append(type, { ...data, id: counts.inputs + 1 })
    } else if (type === 'inbox/removed') {
      journal.append(type, { ...data, ids: data.ids.flatMap((id) => this.#inputs.get(id) ?? []) })
    } else if (type === 'turn/start' && counts.turns < data.turn) {
      const input = data.input === undefined ? undefined : this.#inputs.get(data.input)
      if (turn || (input === undefined) !== (data.input === undefined)) return false
      journal.append(type, { turn: data.turn, input })
    } else if (type === 'compaction/prune') {
      const results = data.results.map(({ seq, content }) => ({ seq: this.#seqOf(seq), content }))
      journal.append(type, { ...data, results })
    } else if (type === 'compaction/summary') {
      const keep = data.keep.map((seq) => this.#seqOf(seq))
      journal.append(type, { ...data, keep, before: this.#cutAt(data.before) })
    }
    return true
  }

  #seqOf(recorded: number): number {
    return this.#replayed.get(recorded)?.seq ?? recorded
  }

  /** Parallel calls may have settled in another order, so a cut lies after the latest of all that it covered. */
  #cutAt(recorded: number): number {
    return [...this.#replayed].reduce((cut, [seq, echo]) => (seq < recorded ? Math.max(cut, echo.seq + 1) : cut), 0)
  }
}
