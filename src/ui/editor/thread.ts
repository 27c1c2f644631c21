import type { ContentBlock, LoadSessionResponse, SessionConfigOption, StopReason } from '@agentclientprotocol/sdk'
import type { Session } from '../../app/session.ts'
import type { SessionOptions } from '../../app/settings.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { TurnOutcome } from '../../core/protocol/events.ts'
import { follow, sharedController } from '../../core/protocol/signals.ts'
import { Slots } from '../../core/tools/slots.ts'
import { eventsOf } from '../../history/lookup.ts'
import type { Conversation, SubmitOptions } from '../conversation/conversation.ts'
import { askInEditor, deferredToChat, seekPermission } from './asking.ts'
import { Attempts } from './attempts.ts'
import { Channel, type Editor } from './channel.ts'
import { remark, repliesOf } from './content.ts'
import { promptOf } from './prompt.ts'
import { modesOf, Status } from './status.ts'
import { stopReasonOf, Updates } from './updates.ts'

/** A conversation that is open in an editor. The editor knows it by one id, whichever session a command takes it to. */
export class Thread {
  readonly #channel: Channel
  readonly #conversation: Conversation
  readonly #status: Status
  readonly #prompts = new Slots(1)
  /** The conversation takes no input while it answers a side question. */
  readonly #inputs = new Slots(1)
  #updates: Updates
  #cancelled = sharedController()
  #closed = false

  constructor(editor: Editor, conversation: Conversation, chat: string) {
    this.#conversation = conversation
    this.#channel = new Channel(editor, chat)
    this.#status = new Status(conversation)
    this.#updates = this.#follow()
    conversation.askThrough(new Attempts(this.#channel, () => this.cancel()))
  }

  get session(): Session {
    return this.#conversation.opened.session
  }

  /** Shows what happens in the session that is open now, and answers for it. */
  #follow(): Updates {
    const { harness, agent } = this.#conversation.opened
    const channel = this.#channel
    const updates = new Updates(agent.id)
    harness.on('session/event', (event) => {
      channel.post(() => updates.live(event, event.agent))
      if (event.agent.id === agent.id) channel.post(() => this.#status.after(event))
    })
    harness.on('agent/live', (event) => {
      if (event.type === 'progress') channel.post(() => updates.progress(event.callId, event.text, event.agent))
    })
    harness.on('approval/request', (request) => seekPermission(request, channel, () => this.cancel()))
    harness.on('question/request', (question) => askInEditor(question, channel))
    harness.on('tools/post-execute', async (call, next) => deferredToChat(call, await next()))
    return updates
  }

  /** Sends the editor the log so far. */
  async replay(): Promise<void> {
    const { harness, agent } = this.#conversation.opened
    const { id, seq } = this.session.state
    await this.session.journal.sync()
    for await (const event of eventsOf(harness.store, id)) {
      if (event.seq >= seq) break
      this.#channel.post(() => this.#updates.replayed(event, agent))
      await this.#channel.flushed()
    }
    this.#channel.post(() => this.#updates.cutOff())
    await this.#channel.flushed()
  }

  /** The modes and the pickers, as they stand. */
  async choices(): Promise<LoadSessionResponse> {
    return { modes: modesOf(this.session.state.settings), configOptions: await this.#status.configOptions() }
  }

  /** Sends what had to wait until the editor knew the chat's id. `onMove` hears of each other session that it goes to. */
  announce(onMove: (session: string) => void): void {
    let { id } = this.session
    this.#introduce()
    this.#conversation.subscribe((update) => {
      if (update.type === 'live' && update.event.type === 'notice') this.#channel.notice(update.event)
      if (update.type === 'reloaded') this.#channel.post(() => this.#status.opening())
      if (update.type !== 'switched') return
      this.#updates = this.#follow()
      this.#introduce()
      if (this.session.id === id) return
      id = this.session.id
      let text = `This chat goes on in session ${id}.`
      try {
        onMove(id)
      } catch (error) {
        text += ` That could not be saved (${messageOf(error)}), so to come back to it later, open that one.`
      }
      this.#channel.post(() => [remark(text)])
    })
  }

  #introduce(): void {
    this.#channel.post(() => this.#status.opening())
    for (const { text, level } of this.#conversation.transcript.notices)
      this.#channel.notice({ text, level: level === 'info' ? level : 'warning' })
  }

  async configure(options: SessionOptions): Promise<SessionConfigOption[]> {
    this.#conversation.configure(options)
    await this.#channel.flushed()
    return this.#status.configOptions()
  }

  /** Runs a prompt, after any that came before it, or a side question at once. All of its updates are sent before it resolves. */
  prompt(blocks: readonly ContentBlock[], withdrawn: AbortSignal): Promise<StopReason> {
    const own = new AbortController()
    const unfollow = [follow(this.#cancelled.signal, own), follow(withdrawn, own)]
    const texts = blocks.flatMap((block) => (block.type === 'text' ? block.text : []))
    const isAside = this.session.busy && texts.some((text) => this.#conversation.isSideQuestion(text))
    const answer = async (): Promise<StopReason> => {
      try {
        const outcome = await (isAside ? this.#askAside(blocks, own.signal) : this.#run(blocks, own.signal))
        return own.signal.aborted ? 'cancelled' : (stopReasonOf(outcome) ?? fail(outcome))
      } catch (error) {
        // The protocol wants a cancel confirmed as such, whatever it broke on its way.
        if (own.signal.aborted) return 'cancelled'
        throw error
      } finally {
        for (const stop of unfollow) stop()
        await this.#channel.flushed()
      }
    }
    return isAside ? answer() : this.#prompts.run(answer)
  }

  /** Stops the running turn, and the prompts that wait for it. */
  cancel(): void {
    this.#cancelled.abort()
    this.#cancelled = sharedController()
    // A plugin may have started a turn that no prompt waits for.
    this.#stop()
  }

  /** Closes the turn in the log, ends the session's commands and servers, and answers its prompts. */
  async close(): Promise<void> {
    this.cancel()
    this.#closed = true
    await this.#conversation.close()
    await this.#prompts.run(async () => {})
  }

  #stop(): void {
    if (!this.#closed) this.#conversation.stop()
  }

  #send(text: string, input: SubmitOptions, signal: AbortSignal): Promise<void> {
    return this.#inputs.run(async () => {
      signal.throwIfAborted()
      const replies = await this.#conversation.send(text, input)
      this.#channel.post(() => repliesOf(replies))
    })
  }

  async #askAside(blocks: readonly ContentBlock[], signal: AbortSignal): Promise<TurnOutcome> {
    const { text } = await promptOf(blocks, this.#conversation.opened)
    await this.#send(text, { followUp: true }, signal)
    return { reason: 'completed' }
  }

  async #run(blocks: readonly ContentBlock[], signal: AbortSignal): Promise<TurnOutcome> {
    const { session } = this
    signal.throwIfAborted()
    const { text, images, context } = await promptOf(blocks, this.#conversation.opened)
    signal.throwIfAborted()
    const earlier = session.state.counts.inputs
    const before = session.state.lastTurn
    const stop = (): void => this.#stop()
    signal.addEventListener('abort', stop)
    try {
      const input = { followUp: true, images: images.length > 0 ? images : undefined, context }
      await this.#send(text, input, signal)
      if (signal.aborted) stop()
      await this.session.idle()
      // A plugin's follow-up may have run more turns; the last has the last word. A command may have run none.
      const { lastTurn } = session.state
      return lastTurn && lastTurn !== before ? lastTurn : { reason: 'completed' }
    } finally {
      signal.removeEventListener('abort', stop)
      // An attachment that the model never got must not join the next prompt.
      for (const { id, kind, source } of this.#closed || session !== this.session ? [] : session.state.inbox) {
        if (id > earlier && kind === 'context' && source === 'user') session.withdraw(id)
      }
    }
  }
}

function fail({ code = 'INTERNAL', message = 'a plugin stopped the turn.' }: TurnOutcome): never {
  // A harness reads the stored keys once.
  throw new RepriseError(code, code === 'AUTH' ? `${message} With a new key, open this session again.` : message)
}
