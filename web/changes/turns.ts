import type { SessionEvent } from '../../src/core/protocol/events.ts'
import { isRecord } from '../../src/core/protocol/json.ts'
import { oneLine } from '../../src/core/protocol/text.ts'

export interface ChangingTurn {
  turn: number
  prompt: string
  calls: string[]
}

/** Which turns changed files, and which of their calls are undone. It reads each event once. */
export class ChangingTurns {
  readonly turns: ChangingTurn[] = []
  /** How many of the checkpoints' events it has read. Only they change what the server would show. */
  revision = 0
  #undos: unknown[][] = []
  #undone = new Set<unknown>()
  #current: ChangingTurn | undefined
  #read = 0

  /** Reads on in a log that only grows. */
  follow(events: readonly SessionEvent[]): this {
    for (const event of events.slice(this.#read)) this.#take(event)
    this.#read = events.length
    return this
  }

  undone({ calls }: ChangingTurn): 'all' | 'some' | 'none' {
    const undone = calls.filter((call) => this.#undone.has(call)).length
    return undone === 0 ? 'none' : undone === calls.length ? 'all' : 'some'
  }

  #take({ type, data }: SessionEvent): void {
    if (type === 'turn/start') this.#current = { turn: data.turn, prompt: '', calls: [] }
    const turn = this.#current
    if (type === 'user/message' && turn && data.source === 'user') turn.prompt ||= oneLine(data.content, 80)
    if (!type.startsWith('plugin:checkpoints/') || !isRecord(data)) return
    this.revision++
    const { callId, calls, files, turn: number }: Record<string, unknown> = data
    const isStaged = type === 'plugin:checkpoints/staged' && Array.isArray(files) && files.length > 0
    if ((type === 'plugin:checkpoints/changed' || isStaged) && typeof number === 'number') {
      // A call that a crash cut off is recorded late.
      let owner = this.turns.findLast((each) => each.turn === number)
      if (!owner) {
        owner = turn?.turn === number ? turn : { turn: number, prompt: '', calls: [] }
        this.turns.push(owner)
      }
      owner.calls.push(String(callId))
    } else if (Array.isArray(calls)) {
      if (type === 'plugin:checkpoints/undone') this.#undos.push(calls)
      else if (type === 'plugin:checkpoints/redone') this.#undos = this.#undos.filter(([first]) => first !== calls[0])
      this.#undone = new Set(this.#undos.flat())
    }
  }
}
