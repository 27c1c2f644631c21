import type { SessionConfigOption, SessionUpdate } from '@agentclientprotocol/sdk'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { oneLine } from '../../core/protocol/text.ts'
import type { Conversation } from '../conversation/conversation.ts'
import { configOptionsOf } from './choices.ts'

const TITLE_LENGTH = 80

/** Keeps up to date what an editor shows around the conversation: title, mode, model, commands and usage. */
export class Status {
  readonly #conversation: Conversation
  /** What the editor was last told. */
  readonly #told: { settings: Settings; title: boolean; spends: number; commands?: string }

  constructor(conversation: Conversation) {
    const { settings, counts } = conversation.link.session.state
    this.#conversation = conversation
    this.#told = { settings, title: counts.turns > 0, spends: conversation.transcript.tally.spends.length }
  }

  configOptions(): Promise<SessionConfigOption[]> {
    const { session, harness } = this.#conversation.link
    return configOptionsOf(session.state.settings, harness.runtime.providers)
  }

  /** What the response that opens a session has no room for. */
  async opening(): Promise<SessionUpdate[]> {
    return [...this.#newCommands(), ...(await this.#newUsage())]
  }

  /** What an event of the top session has changed. */
  async after(event: SessionEvent): Promise<SessionUpdate[]> {
    const hasSpent = this.#conversation.transcript.tally.spends.length > this.#told.spends
    return [...(await this.#changedBy(event)), ...(hasSpent ? await this.#newUsage() : [])]
  }

  async #changedBy({ type, data }: SessionEvent): Promise<SessionUpdate[]> {
    if (type === 'session/settings') return this.#newSettings(data)
    // Skills and commands are looked for anew in each turn.
    if (type === 'turn/end') return this.#newCommands()
    if (type !== 'inbox/queued' || data.source !== 'user' || this.#told.title) return []
    this.#told.title = true
    return [{ sessionUpdate: 'session_info_update', title: oneLine(data.content, TITLE_LENGTH) || undefined }]
  }

  async #newUsage(): Promise<SessionUpdate[]> {
    const { meter, transcript } = this.#conversation.link
    const { tally } = transcript
    this.#told.spends = tally.spends.length
    await meter.update(tally)
    const { window: size, cost: amount } = meter
    const cost = amount === undefined ? undefined : { amount, currency: 'USD' }
    return size ? [{ sessionUpdate: 'usage_update', used: tally.context, size, cost }] : []
  }

  async #newSettings(settings: Settings): Promise<SessionUpdate[]> {
    const { mode, model } = this.#told.settings
    this.#told.settings = settings
    if (settings.mode === mode && settings.model === model) return []
    const pickers: SessionUpdate = { sessionUpdate: 'config_option_update', configOptions: await this.configOptions() }
    if (settings.mode === mode) return [pickers]
    return [{ sessionUpdate: 'current_mode_update', currentModeId: settings.mode }, pickers]
  }

  #newCommands(): SessionUpdate[] {
    const availableCommands = this.#conversation.commands.map(({ name, description, usage = 'arguments, if any' }) => ({
      name,
      description,
      input: { hint: usage },
    }))
    const listed = JSON.stringify(availableCommands)
    if (listed === this.#told.commands) return []
    this.#told.commands = listed
    return [{ sessionUpdate: 'available_commands_update', availableCommands }]
  }
}
