import type { ContentBlock, LoadSessionResponse, SessionConfigOption, StopReason } from '@agentclientprotocol/sdk'
import type { Harness } from '../../app/harness.ts'
import type { Session } from '../../app/session.ts'
import type { SessionOptions } from '../../app/settings.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { TurnOutcome } from '../../core/protocol/events.ts'
import { follow, sharedController } from '../../core/protocol/signals.ts'
import { eventsOf } from '../../history/lookup.ts'
import { seekPermission } from './approvals.ts'
import { Channel, type Editor } from './channel.ts'
import { modesOf } from './choices.ts'
import { Narrator } from './narrator.ts'
import { promptOf } from './prompt.ts'
import { askInEditor, deferredToChat } from './questions.ts'
import { Status } from './status.ts'
import { stopReasonOf } from './stop-reasons.ts'

/** A session that is open in an editor. It has a harness of its own, since its folder and its servers are its own. */
export class Thread {
  readonly session: Session
  readonly channel: Channel
  readonly #harness: Harness
  readonly #agent: Agent
  readonly #narrator = new Narrator()
  readonly #status: Status
  #prompts: Promise<unknown> = Promise.resolve()
  #cancelled = sharedController()
  #closed = false

  constructor(editor: Editor, harness: Harness, session: Session, agent: Agent) {
    const channel = new Channel(editor, session.id)
    this.session = session
    this.channel = channel
    this.#harness = harness
    this.#agent = agent
    this.#status = new Status(harness.runtime, agent)
    harness.on('session/event', (event) => {
      channel.post(() => this.#narrator.live(event, event.agent))
      if (event.agent.id === agent.id) channel.post(() => this.#status.after(event))
    })
    harness.on('agent/live', (event) => {
      if (event.type === 'notice') channel.notice(event)
      if (event.type === 'progress') channel.post(() => this.#narrator.progress(event.callId, event.text, event.agent))
    })
    harness.on('approval/request', (request) => seekPermission(request, channel, () => this.cancel()))
    harness.on('question/request', (question) => askInEditor(question, channel))
    harness.on('tools/post-execute', async (call, next) => deferredToChat(call, await next(), channel))
  }

  /** Reads the log so far, for what it has cost and, if `replay` is set, to send it to the editor. */
  async recall(replay: boolean): Promise<void> {
    const { id, seq } = this.session.state
    await this.session.journal.sync()
    for await (const event of eventsOf(this.#harness.store, id)) {
      if (event.seq >= seq || this.#closed) break
      this.#status.tally.take(event)
      if (replay) this.channel.post(() => this.#narrator.replayed(event, this.#agent))
      await this.channel.flushed()
    }
    this.channel.post(() => this.#narrator.cutOff())
    await this.channel.flushed()
  }

  /** The modes and the pickers, as they stand. */
  async choices(): Promise<LoadSessionResponse> {
    return { modes: modesOf(this.session.state.settings), configOptions: await this.#status.configOptions() }
  }

  announce(): void {
    this.channel.post(() => this.#status.opening())
  }

  async configure(options: SessionOptions): Promise<SessionConfigOption[]> {
    this.session.configure(options)
    await this.channel.flushed()
    return this.#status.configOptions()
  }

  /** Runs a prompt, after any that came before it. All of its updates are sent before it resolves. */
  prompt(blocks: readonly ContentBlock[], withdrawn: AbortSignal): Promise<StopReason> {
    const own = new AbortController()
    const unfollow = [follow(this.#cancelled.signal, own), follow(withdrawn, own)]
    const answered = this.#prompts.then(async (): Promise<StopReason> => {
      try {
        const outcome = await this.#run(blocks, own.signal)
        return own.signal.aborted ? 'cancelled' : (stopReasonOf(outcome) ?? fail(outcome))
      } catch (error) {
        // The protocol wants a cancel confirmed as such, whatever it broke on its way.
        if (own.signal.aborted) return 'cancelled'
        throw error
      } finally {
        for (const stop of unfollow) stop()
        await this.channel.flushed()
      }
    })
    this.#prompts = answered.catch(() => {})
    return answered
  }

  /** Stops the running turn, and the prompts that wait for it. */
  cancel(): void {
    this.#cancelled.abort()
    this.#cancelled = sharedController()
    // A plugin may have started a turn that no prompt waits for. If the log has failed, the next prompt says so.
    this.session.cancel().catch(() => {})
  }

  /** Closes the turn in the log, ends the session's commands and servers, and answers its prompts. */
  async close(): Promise<void> {
    this.#closed = true
    this.cancel()
    await this.#harness.close()
    await this.#prompts
  }

  async #run(blocks: readonly ContentBlock[], signal: AbortSignal): Promise<TurnOutcome> {
    const { session } = this
    signal.throwIfAborted()
    const { text, images, context } = await promptOf(blocks, this.#agent)
    signal.throwIfAborted()
    const earlier = session.state.counts.inputs
    try {
      // All is queued before the turn starts, and the words first, since they are the session's title.
      const [own] = await Promise.all([
        session.run(text, { signal, images: images.length > 0 ? images : undefined }),
        ...context.map((content) => session.inject(content)),
      ])
      // A plugin's follow-up may have run more turns; the last has the last word.
      return own.reason === 'completed' ? (session.state.lastTurn ?? own) : own
    } finally {
      // An attachment that the model never got must not join the next prompt.
      for (const { id, kind, source } of this.#closed ? [] : session.state.inbox) {
        if (id > earlier && kind === 'context' && source === 'user') session.withdraw(id)
      }
    }
  }
}

function fail({ code = 'INTERNAL', message = 'a plugin stopped the turn.' }: TurnOutcome): never {
  // A harness reads the stored keys once.
  throw new RepriseError(code, code === 'AUTH' ? `${message} With a new key, open this session again.` : message)
}
