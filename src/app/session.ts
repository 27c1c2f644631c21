import type { Driver } from '../core/agent/driver.ts'
import type { LlmService, PluginContext } from '../core/agent/plugin.ts'
import type { Blobs, InputOptions } from '../core/protocol/agent.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import type { InboxKind, LiveEvent, SessionEvent } from '../core/protocol/events.ts'
import { type Spend, usedIn } from '../core/protocol/spend.ts'
import type { SessionState, TurnResult } from '../core/protocol/state.ts'
import { WakeUp } from '../core/protocol/wake-up.ts'
import type { Journal } from '../core/session/journal.ts'
import type { SessionOptions } from './settings.ts'
import { type RunResult, type TurnEvent, totalOf, turnEventOf } from './turn-events.ts'

export interface RunOptions extends InputOptions {
  /** Cancels the turn when it fires, or withdraws the prompt if its turn has not started. */
  signal?: AbortSignal
  /** With no prompt and nothing owed, opens a turn all the same, so that the checks at a turn's end run. */
  recheck?: boolean
}

/** What a session needs from the harness that opened it. */
export interface SessionHost {
  on: PluginContext['on']
  price: LlmService['cost']
  configure(options: SessionOptions): void
  release(): Promise<void>
}

const NO_TURN: TurnResult = { reason: 'completed', answer: '', unanswered: 0 }
const WITHDRAWN: TurnResult = { ...NO_TURN, reason: 'cancelled' }

/** An open session, as a program drives it. It holds the session's writer lock until it is closed. */
export class Session {
  /** Listens on a seam, for this session only. */
  readonly on: PluginContext['on']
  readonly #driver: Driver
  readonly #host: SessionHost
  #closing: Promise<void> | undefined

  constructor(driver: Driver, host: SessionHost) {
    this.#driver = driver
    this.#host = host
    this.on = host.on
  }

  get id(): string {
    return this.state.id
  }

  get state(): SessionState {
    return this.#driver.journal.state
  }

  /** Where to put an image before it is sent. */
  get blobs(): Blobs {
    return this.#driver.journal.blobs
  }

  /** @internal */
  get journal(): Journal {
    return this.#driver.journal
  }

  /** Whether it is working now. */
  get busy(): boolean {
    return this.#driver.busy
  }

  /**
   * Runs a turn on `prompt`; without one, finishes what the log still owes. Resolves when the agent is idle again,
   * with how that turn ended. A failed turn is a result too: it rejects only if the log cannot be written.
   */
  run(prompt?: string, options: RunOptions = {}): Promise<RunResult> {
    return this.#run(prompt, options)
  }

  /** Runs a turn as `run` does, and gives what happens in it. The last event is `done`. Leaving early cancels the turn. */
  async *stream(prompt?: string, options: RunOptions = {}): AsyncGenerator<TurnEvent, void> {
    const left = new AbortController()
    const ended = new AbortController()
    const signal = AbortSignal.any([left.signal, ...(options.signal ? [options.signal] : [])])
    const waiting: TurnEvent[] = []
    const arrival = new WakeUp()
    const running = this.#run(prompt, { ...options, signal }, (event) => {
      const told = turnEventOf(event)
      if (told) waiting.push(told)
      if (told) arrival.notify()
    })
    const end = (): void => ended.abort()
    const settled = running.then(end, end)
    try {
      while (waiting.length > 0 || !ended.signal.aborted) {
        await arrival.wait(ended.signal)
        yield* waiting.splice(0)
      }
      yield { type: 'done', ...(await running) }
    } finally {
      left.abort()
      await settled
    }
  }

  /** Queues a prompt for a turn of its own. Resolves with its id in the inbox, once it is on disk. */
  followUp(content: string, options?: InputOptions): Promise<number> {
    return this.#queue('follow-up', content, options)
  }

  /** Queues a prompt as `followUp` does, but leaves an idle agent idle until `settle`. */
  hold(content: string, options?: InputOptions): Promise<number> {
    return this.#queue('follow-up', content, options, false)
  }

  /** Adds input to the next step, starting a turn if none is open. */
  steer(content: string, options?: InputOptions): Promise<number> {
    return this.#queue('steer', content, options)
  }

  /** Adds context to the next step, without waking the agent. */
  inject(content: string, options?: InputOptions): Promise<number> {
    return this.#queue('context', content, options)
  }

  /** Takes input back out of the inbox. False if the model has it already. */
  withdraw(id: number): boolean {
    this.#assertOpen()
    const queued = this.state.inbox.some((item) => item.id === id)
    if (queued) this.#driver.journal.append('inbox/removed', { ids: [id], by: 'user' })
    return queued
  }

  /** Changes the model, the mode or the rules, from the next request or call on. */
  configure(options: SessionOptions): void {
    this.#assertOpen()
    this.#host.configure(options)
  }

  /** Stops the running turn, keeping its partial answer. Queued input stays queued. Resolves once all has stopped. */
  async cancel(): Promise<void> {
    if (this.busy) this.#driver.stop({ reason: 'cancelled' })
    await this.idle()
  }

  /** Does what the log owes, and no more. Unlike `run`, it does not take up a turn that was being stopped. */
  settle(): Promise<void> {
    this.#assertOpen()
    this.#driver.wake()
    return this.idle()
  }

  /** Resolves when the agent has stopped working. */
  idle(): Promise<void> {
    return this.#driver.idle()
  }

  /** Cancels what is running, and gives up the lock. */
  close(): Promise<void> {
    this.#closing ??= this.#driver.retire().finally(() => this.#host.release())
    return this.#closing
  }

  /** `hear` gets the events of this prompt's turn alone. */
  async #run(
    prompt: string | undefined,
    { signal, images, recheck }: RunOptions,
    hear?: (event: SessionEvent | LiveEvent) => void,
  ): Promise<RunResult> {
    this.#assertOpen()
    signal?.throwIfAborted()
    let input: number | undefined
    let own: TurnResult | undefined
    let started = false
    const spends: Spend[] = []
    const watch = (event: SessionEvent | LiveEvent): void => {
      if (event.type === 'turn/start') started = input !== undefined && event.data.input === input
      if (event.type === 'turn/end' && started) own = this.state.lastTurn
      if (prompt !== undefined && (!started || own)) return
      if ('seq' in event) spends.push(...usedIn(event))
      hear?.(event)
    }
    this.#driver.watchers.add(watch)
    const cancel = (): void => {
      // A prompt that still waits for its turn is taken back, and the turn before it goes on.
      if (input !== undefined && !started && !own) own = this.withdraw(input) ? WITHDRAWN : undefined
      else if (!own) this.cancel().catch(() => {})
    }
    signal?.addEventListener('abort', cancel, { once: true })
    try {
      if (prompt === undefined) this.#driver.resume(recheck)
      else input = this.#driver.queue('follow-up', { source: 'user', content: prompt, images })
      await this.#driver.idle()
    } finally {
      this.#driver.watchers.delete(watch)
      signal?.removeEventListener('abort', cancel)
    }
    // A prompt whose turn never started is still queued, held back by the way that the last turn ended.
    const { lastTurn } = this.state
    const result = own ?? (prompt !== undefined && lastTurn?.reason === 'completed' ? WITHDRAWN : lastTurn) ?? NO_TURN
    return { ...result, ...(await totalOf(spends, this.#host.price)) }
  }

  async #queue(kind: InboxKind, content: string, options: InputOptions = {}, wakes?: false): Promise<number> {
    this.#assertOpen()
    const id = this.#driver.queue(kind, { source: 'user', content, images: options.images }, wakes)
    await this.#driver.journal.sync()
    return id
  }

  #assertOpen(): void {
    if (this.#closing) throw new RepriseError('SESSION_CLOSED', `session ${this.id} is closed. Resume it to go on.`)
  }
}
