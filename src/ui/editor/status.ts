import type { SessionConfigOption, SessionUpdate } from '@agentclientprotocol/sdk'
import type { CommandsService } from '../../core/agent/plugin.ts'
import type { Runtime } from '../../core/agent/runtime.ts'
import type { Agent } from '../../core/protocol/agent.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { oneLine } from '../../core/protocol/text.ts'
import type { ProviderDirectory } from '../../core/wire/directory.ts'
import { Meter } from '../conversation/meter.ts'
import { Tally } from '../view/tally.ts'
import { configOptionsOf } from './choices.ts'

const TITLE_LENGTH = 80

/** Keeps up to date what an editor shows around the conversation: title, mode, model, commands and usage. */
export class Status {
  readonly tally = new Tally()
  readonly #meter: Meter
  readonly #agent: Agent
  readonly #providers: ProviderDirectory
  readonly #commands: CommandsService
  /** What the editor was last told. */
  readonly #told: { settings: Settings; title: boolean; commands?: string }

  constructor(runtime: Runtime, agent: Agent) {
    this.#meter = new Meter(runtime.providers)
    this.tally.settings = agent.state.settings
    this.#agent = agent
    this.#providers = runtime.providers
    this.#commands = runtime.contextFor({ plugin: 'app', order: {}, hold: (dispose) => () => void dispose() }).commands
    this.#told = { settings: agent.state.settings, title: agent.state.counts.turns > 0 }
  }

  configOptions(): Promise<SessionConfigOption[]> {
    return configOptionsOf(this.#agent.state.settings, this.#providers)
  }

  /** What the response that opens a session has no room for. */
  async opening(): Promise<SessionUpdate[]> {
    return [...this.#newCommands(), ...(await this.#newUsage())]
  }

  /** What an event of the top session has changed. */
  async after(event: SessionEvent): Promise<SessionUpdate[]> {
    const { type, data } = event
    const { length } = this.tally.spends
    this.tally.take(event)
    if (this.tally.spends.length > length) return this.#newUsage()
    if (type === 'session/settings') return this.#newSettings(data)
    // Skills and commands are looked for anew in each turn.
    if (type === 'turn/end') return this.#newCommands()
    if (type !== 'inbox/queued' || data.source !== 'user' || this.#told.title) return []
    this.#told.title = true
    return [{ sessionUpdate: 'session_info_update', title: oneLine(data.content, TITLE_LENGTH) || undefined }]
  }

  async #newUsage(): Promise<SessionUpdate[]> {
    await this.#meter.update(this.tally)
    const { window: size, cost: amount } = this.#meter
    const cost = amount === undefined ? undefined : { amount, currency: 'USD' }
    return size ? [{ sessionUpdate: 'usage_update', used: this.tally.context, size, cost }] : []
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
    const availableCommands = this.#commands
      .list(this.#agent)
      .map(({ name, description = '' }) => ({ name, description, input: { hint: 'arguments, if any' } }))
    const listed = JSON.stringify(availableCommands)
    if (listed === this.#told.commands) return []
    this.#told.commands = listed
    return [{ sessionUpdate: 'available_commands_update', availableCommands }]
  }
}
