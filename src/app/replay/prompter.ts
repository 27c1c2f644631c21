import type { Driver } from '../../core/agent/driver.ts'
import type { CoreEvent } from '../../core/protocol/events.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { type Cue, eventNamer, type Pause } from './cues.ts'

/** Once the replay has produced one of these, all that the record has before it is past. */
const LANDMARKS: readonly string[] = ['step/start', 'request/sent', 'step/end', 'turn/end']
/** The journal limits how many events may answer one. The rest are put in at the next chance. */
const MAX_AT_ONCE = 150

/** Puts the recorded input into a replay, each event as soon as all that came before it has happened again. */
export class Prompter {
  readonly #cues: readonly Cue[]
  readonly #driver: Driver
  readonly #override: (settings: Settings) => Settings
  readonly #nameOf = eventNamer()
  readonly #places: ReadonlyMap<string, number>
  /** The replay's own event for each recorded `seq`. */
  readonly #echoes = new Map<number, CoreEvent>()
  readonly #inputs = new Map<number, number>()
  #at = 0
  #past = 0
  #advancing = false

  constructor(cues: readonly Cue[], driver: Driver, override: (settings: Settings) => Settings) {
    this.#cues = cues
    this.#driver = driver
    this.#override = override
    this.#places = new Map(cues.map(({ key }, at) => [key, at]))
  }

  /** The first recorded event that has not happened again. */
  get next(): CoreEvent | undefined {
    return this.#cues[this.#at]?.event
  }

  /** Takes note of an event of the replay. */
  hear(event: CoreEvent): void {
    const place = this.#places.get(this.#nameOf(event)) ?? -1
    const cue = this.#cues[place]
    if (!cue) return
    this.#echoes.set(cue.event.seq, event)
    if (!cue.given && cue.event.type === 'inbox/queued' && event.type === 'inbox/queued')
      this.#inputs.set(cue.event.data.id, event.data.id)
    if (LANDMARKS.includes(event.type)) this.#past = Math.max(this.#past, place)
  }

  /** Puts in what is due. `lenient` passes over input that today's plugins did not give, for the request to show. */
  advance(pause?: Pause, lenient = false): void {
    if (this.#advancing) return
    this.#advancing = true
    try {
      let given = 0
      for (let cue = this.#cues[this.#at]; cue && given < MAX_AT_ONCE; cue = this.#cues[++this.#at]) {
        const isPast = this.#at < this.#past
        if (cue.given) {
          if (!isPast && cue.waitsFor && cue.waitsFor !== pause) return
          if (!this.#give(cue.event) && !isPast) return
          given++
        } else if (!isPast && !this.#echoes.has(cue.event.seq) && !(lenient && cue.event.type === 'inbox/queued')) {
          return
        }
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
    return this.#echoes.get(recorded)?.seq ?? recorded
  }

  /** Parallel calls may have settled in another order, so a cut lies after the latest of all that it covered. */
  #cutAt(recorded: number): number {
    return [...this.#echoes].reduce((cut, [seq, echo]) => (seq < recorded ? Math.max(cut, echo.seq + 1) : cut), 0)
  }
}
