import type { Agent, Answer, AuxiliaryRequest, OwnCall, PermitRequest, Question } from '../protocol/agent.ts'
import { codeOf, messageOf, RepriseError } from '../protocol/errors.ts'
import type { InboxKind, Input, LiveEvent, Permit, SessionEvent, TurnOutcome } from '../protocol/events.ts'
import type { Secrets } from '../protocol/masks.ts'
import { areImages, type Completion, IMAGES_FAULT, type Source } from '../protocol/messages.ts'
import type { Settings } from '../protocol/settings.ts'
import { sharedController, untilAborted } from '../protocol/signals.ts'
import type { ToolResult } from '../protocol/tools.ts'
import type { Journal } from '../session/journal.ts'
import { owed } from '../session/owed.ts'
import { Permits } from '../tools/permits.ts'
import { closeCalls } from '../tools/pipeline.ts'
import { failed } from '../tools/results.ts'
import { Slots } from '../tools/slots.ts'
import { BodyBuilder } from '../wire/body.ts'
import { type AgentAs, type AgentCore, handlesOn } from './handle.ts'
import { HeaderKeeper } from './header.ts'
import { maskLog } from './masking.ts'
import { askAside, dropRequest } from './request.ts'
import type { Runtime } from './runtime.ts'
import { perform } from './turn.ts'
import type { TurnContext } from './turn-context.ts'

/** In UTF-16 units: several times the largest context window. */
const MAX_INPUT_LENGTH = 16 * 1024 * 1024

/** Runs one session: while it is awake, it does what the log owes and asks again. */
export class Driver implements AgentCore {
  readonly journal: Journal
  readonly agent: Agent
  readonly agentAs: AgentAs
  readonly asking: Slots
  readonly permits: Permits
  readonly secrets: Secrets
  /** They hear each event, logged or live, before any plugin does. */
  readonly watchers = new Set<(event: SessionEvent | LiveEvent) => void>()
  readonly #runtime: Runtime
  readonly #lasting: Omit<TurnContext, 'signal'>
  #controller = sharedController()
  /** Whether it may start another turn. A stop clears it, so that what is queued waits for the next wake. */
  #awake = false
  #retired = false
  #running: Promise<void> | undefined

  constructor(runtime: Runtime, journal: Journal, parent?: Driver) {
    this.asking = parent?.asking ?? new Slots(1)
    this.permits = parent?.permits ?? new Permits()
    this.#runtime = runtime
    this.journal = journal
    this.agentAs = handlesOn(this)
    this.agent = this.agentAs('plugin:core')
    this.secrets = parent?.secrets ?? runtime.secretsOf(this.agent, () => journal.startTime)
    const { agent, agentAs, asking } = this
    const { hooks, tools, providers } = runtime
    const headers = new HeaderKeeper(runtime, journal)
    const bodies = new BodyBuilder(journal.blobs, providers.codecs.find, journal.takeEncoded())
    journal.lastEncoded = () => bodies.encoded
    this.#lasting = { runtime, hooks, tools, journal, agent, agentAs, asking, headers, bodies }
    journal.onEvent = (event) => {
      for (const watch of this.watchers) watch(event)
      runtime.hooks.emit('session/event', Object.assign({ agent: this.agent }, event))
    }
  }

  get busy(): boolean {
    return this.#running !== undefined
  }

  /** Counts as open, and starts to look for secrets and mask them. Returns what ends both. Subagents share the search. */
  protect(): () => void {
    const { secrets } = this
    maskLog(this.journal, secrets)
    secrets.open()
    if (![...this.#runtime.secrets.values()].includes(secrets)) this.#runtime.secrets.set(this.agent.id, secrets)
    this.#runtime.agents.set(this.agent.id, this.agent)
    return () => {
      secrets.close()
      this.#runtime.agents.delete(this.agent.id)
      this.#runtime.secrets.delete(this.agent.id)
    }
  }

  /** Makes the session ready in this process, under `settings`. */
  async open(settings: Settings): Promise<void> {
    const { hooks } = this.#runtime
    const { aside, step } = this.journal.state
    if (aside) dropRequest(this.journal, aside)
    // It tells a replay that the next attempt was no plugin's decision.
    if (step?.phase === 'failed') this.journal.record('plugin:core/resumed', {})
    await hooks.serial('tools/discover', {})
    // The gates of the earlier run stay on record until the check below has dealt with their absence.
    this.#log({ ...settings, gates: [...new Set([...settings.gates, ...this.#runtime.gates(this.agent.id)])].sort() })
    await hooks.serial('agent/opened', { agent: this.agent })
    const gates = this.#runtime.gates(this.agent.id)
    const gone = settings.gates.filter((plugin) => !gates.includes(plugin)).join(', ')
    if (gone) {
      const fact = `This session ran with a plugin that could deny calls and is not loaded now (${gone})`
      this.#runtime.warn(`${fact}. Its checks no longer apply, and calls that were waiting will not run.`)
      const open = this.journal.state.step?.calls.filter(({ phase }) => phase !== 'settled').reverse() ?? []
      await closeCalls(this.#context(), open, failed('ABORTED', `${fact}, so this call did not run.`))
    }
    this.configure(settings)
  }

  /** Logs `settings` if they differ from the session's. */
  configure(settings: Settings): void {
    this.#log({ ...settings, gates: this.#runtime.gates(this.agent.id) })
  }

  /** Resolves once it has stopped working. Rejects only if the log could not be written. */
  async idle(): Promise<void> {
    while (this.#running) await this.#running
  }

  /** Logs input, and by default wakes unless it is only context. Returns its id in the inbox. */
  queue(kind: InboxKind, input: Input, wakes = kind !== 'context'): number {
    const { content, images } = input
    if (typeof content !== 'string' || (content.trim() === '' && !images?.length)) {
      throw new RepriseError('USAGE', 'the input is empty. Give some text.')
    }
    if (content.length > MAX_INPUT_LENGTH) {
      throw new RepriseError('USAGE', 'the input is over the limit of 16 MB. Put it in a file, and name the file.')
    }
    if (images !== undefined && !areImages(images)) throw new RepriseError('USAGE', `the input's ${IMAGES_FAULT}.`)
    if (kind === 'follow-up' && input.source === 'user' && !this.busy) this.#supersede()
    const id = this.journal.state.counts.inputs + 1
    this.journal.append('inbox/queued', { id, kind, ...input })
    if (wakes) this.wake()
    return id
  }

  /** Gives a subagent its task. Whatever a fork copied of its parent's open turn and inbox is not the child's to do. */
  assign(task: Input): void {
    this.stop({ reason: 'superseded' })
    const ids = this.journal.state.inbox.flatMap(({ id, topic }) => (topic === undefined ? id : []))
    if (ids.length > 0) this.journal.append('inbox/removed', { ids, by: 'plugin:core', reason: "the parent's" })
    this.queue('follow-up', task)
  }

  ask(source: Source, request: AuxiliaryRequest): Promise<Completion> {
    return askAside(this.#context(), source, request)
  }

  question(question: Question): Promise<Answer | undefined> {
    const { signal } = question
    const asked = this.asking.run(async () => {
      signal.throwIfAborted()
      const heard = await untilAborted(
        this.#runtime.hooks.ask('question/request', { ...question, agent: this.agent }),
        signal,
      )
      if (heard && 'error' in heard)
        this.#runtime.warn(`Plugin "${heard.plugin}" could not ask: ${messageOf(heard.error)}`)
      // What is said to another than the model stays a secret from it.
      if (heard && 'said' in heard && !question.from) this.secrets.hear(String(heard.said.answer))
      return heard && 'said' in heard ? { channel: heard.plugin, ...heard.said } : undefined
    })
    return this.permits.timers.pausedFor(() => untilAborted(asked, signal))
  }

  permit(request: PermitRequest): Promise<Permit> {
    return this.permits.seek(this.#context(), request)
  }

  async call(call: OwnCall): Promise<ToolResult> {
    return (await import('../tools/own-call.ts')).ownCall(this.#context(), this, call)
  }

  timer(ms: number, expire: () => void): () => void {
    return this.permits.timers.start(ms, expire)
  }

  /** Takes up what the log owes, and also a turn that was cancelled, failed or met a limit. `always` opens one anyway. */
  resume(always = false): void {
    const { turn, lastTurn, awaitsReply, counts, inbox, prompt } = this.journal.state
    const unsent = inbox.some(({ id }) => id === prompt)
    const cutShort = turn?.stop ?? (turn ? undefined : lastTurn)
    if (!this.busy && cutShort && cutShort.reason !== 'completed' && cutShort.reason !== 'rejected') {
      if (!turn) this.journal.append('turn/start', { turn: counts.turns + 1 })
      const needsCue = turn ? cutShort.reason !== 'superseded' : !awaitsReply
      if (needsCue && !unsent) this.agent.steer('Go on from where you stopped.')
    } else if (!this.busy && !turn && (always || (awaitsReply && lastTurn?.reason === 'completed'))) {
      // A turn that asked nothing, as for a slash command, may have come after the one that was cut short.
      this.journal.append('turn/start', { turn: counts.turns + 1 })
    }
    this.wake()
  }

  stop(outcome: TurnOutcome): void {
    const { turn } = this.journal.state
    if (outcome.reason !== 'completed' && outcome.reason !== 'rejected') this.#awake = false
    if (!turn || turn.stop) return
    try {
      this.journal.append('turn/stop', outcome)
    } finally {
      this.#controller.abort(new RepriseError('ABORTED', 'the turn was stopped.'))
    }
  }

  /** Cancels what is running, for good: input that comes later is logged, and waits for the next resume. */
  async retire(): Promise<void> {
    this.#retired = true
    if (this.busy) this.stop({ reason: 'cancelled' })
    await this.idle()
  }

  notify(event: LiveEvent): void {
    const safe = event.type === 'delta' ? event : { ...event, text: this.secrets.redact(event.text) }
    for (const watch of this.watchers) watch(safe)
    this.#runtime.hooks.emit('agent/live', Object.assign({}, safe, { agent: this.agent }))
  }

  /** What the actions of the current turn work with. */
  #context(): TurnContext {
    return Object.assign({ signal: this.#controller.signal }, this.#lasting)
  }

  /** A new prompt replaces what was left undone: a turn that a crash left open, and a prompt that was never sent. */
  #supersede(): void {
    this.stop({ reason: 'superseded' })
    const { inbox, prompt } = this.journal.state
    const ids = inbox.flatMap(({ id }) => (id === prompt ? id : []))
    if (ids.length > 0) this.journal.append('inbox/removed', { ids, by: 'user', reason: 'superseded' })
  }

  #log(settings: Settings): void {
    const same = JSON.stringify(settings) === JSON.stringify(this.journal.state.settings)
    if (!same) this.journal.append('session/settings', settings)
  }

  /** Has it do what the log owes, and no more. */
  wake(): void {
    if (this.#retired) return
    this.#awake = true
    if (this.#running) return
    this.#running = this.#drive()
    // Whoever awaits `idle` sees the failure; a plugin that woke the agent does not.
    this.#running.catch(() => {})
  }

  async #drive(): Promise<void> {
    try {
      // Lets the caller finish queueing before the first action.
      await Promise.resolve()
      for (let action = owed(this.journal.state); action.kind !== 'nothing'; action = owed(this.journal.state)) {
        if (action.kind === 'start-turn' && !this.#awake) break
        if (this.#controller.signal.aborted && !this.journal.state.turn?.stop) this.#controller = sharedController()
        const { seq } = this.journal.state
        await perform(this.#context(), action).catch((error) => this.#fail(error, seq))
      }
    } finally {
      this.#running = undefined
    }
  }

  /** Turns a failed action into a stop, which the loop then carries out like any other. */
  #fail(error: unknown, seqBefore: number): void {
    const { turn, seq } = this.journal.state
    const stuck = turn?.stop && seq === seqBefore
    if (!turn || stuck || codeOf(error) === 'LOG_WRITE_FAILED') throw error
    const code = (error instanceof RepriseError && error.code) || 'INTERNAL'
    if (!turn.stop) this.stop({ reason: 'failed', code, message: messageOf(error) })
  }
}
