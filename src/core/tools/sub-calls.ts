import { setMaxListeners } from 'node:events'
import { isRecord, type JsonObject, nestsDeeperThan } from '../protocol/json.ts'
import type { CallState } from '../protocol/state.ts'
import type { ToolResult } from '../protocol/tools.ts'
import type { Journal } from '../session/journal.ts'
import { NOT_RUN } from './results.ts'

const MAX_DEPTH = 100

type Run = (call: CallState) => Promise<ToolResult>

/** The calls that one running tool makes. They end with the signal of the body that made them. */
export class SubCalls {
  readonly #journal: Journal
  readonly #parent: string
  readonly #runnerFor: (signal: AbortSignal) => Run
  /** A wrapper may run the body again, with a new signal. */
  readonly #runners = new Map<AbortSignal, Run>()
  readonly #open = new Set<Promise<unknown>>()
  #made = 0
  #abandoned = false

  constructor(journal: Journal, parent: string, runnerFor: (signal: AbortSignal) => Run) {
    this.#journal = journal
    this.#parent = parent
    this.#runnerFor = runnerFor
  }

  async make(name: string, args: JsonObject, signal: AbortSignal): Promise<ToolResult> {
    if (signal.aborted) return NOT_RUN
    let id: string
    do id = `${this.#parent}.${++this.#made}`
    while (this.#journal.hasCall(id))
    const usable = isRecord(args) && !nestsDeeperThan(args, MAX_DEPTH)
    const malformed = usable ? undefined : `they must be an object, at most ${MAX_DEPTH} levels deep`
    const block = {
      kind: 'call',
      id,
      name: String(name),
      arguments: usable ? JSON.stringify(args) : '{}',
      malformed,
    } as const

    const work = this.#runner(signal)({ block, phase: 'proposed', parent: this.#parent })
    this.#open.add(work)
    const result = await work.finally(() => this.#open.delete(work))
    this.#abandoned ||= result.termination === 'abandoned'
    return result
  }

  /** Waits for those still open, and says whether any may still be running. */
  async end(): Promise<boolean> {
    if (this.#open.size > 0) await Promise.allSettled(this.#open)
    return this.#abandoned
  }

  #runner(signal: AbortSignal): Run {
    const run = this.#runners.get(signal) ?? this.#runnerFor(signal)
    this.#runners.set(signal, run)
    setMaxListeners(0, signal)
    return run
  }
}
