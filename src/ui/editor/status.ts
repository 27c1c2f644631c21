import type {
  SessionConfigOption,
  SessionConfigSelectGroup,
  SessionModeState,
  SessionUpdate,
} from '@agentclientprotocol/sdk'
import type { SessionOptions } from '../../app/settings.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { SessionEvent } from '../../core/protocol/events.ts'
import { MODES, type Mode, type Settings } from '../../core/protocol/settings.ts'
import { oneLine } from '../../core/protocol/text.ts'
import type { ProviderDirectory } from '../../core/wire/directory.ts'
import type { Conversation } from '../conversation/conversation.ts'
import { MODE_MEANINGS } from '../view/wording.ts'

export function modesOf({ mode }: Settings): SessionModeState {
  return { currentModeId: mode, availableModes: MODES.map((id) => ({ id, ...wordsFor(id) })) }
}

/** The editor's pickers. The mode is among them, since an editor that shows these ignores `modes`. */
async function configOptionsOf(settings: Settings, providers: ProviderDirectory): Promise<SessionConfigOption[]> {
  const { mode, model } = settings
  const modes = MODES.map((value) => ({ value, ...wordsFor(value) }))
  const models = await modelGroups(model, providers)
  return [
    { type: 'select', id: 'mode', name: 'Mode', category: 'mode', currentValue: mode, options: modes },
    { type: 'select', id: 'model', name: 'Model', category: 'model', currentValue: model, options: models },
  ]
}

/** The change of settings that a pick stands for. */
export function optionsFor(id: string, value: string | boolean): SessionOptions {
  if (id === 'model' && typeof value === 'string') return { model: value }
  if (id !== 'mode')
    throw new RepriseError('USAGE', `"${id}" cannot be set to ${value}. The options are mode and model.`)
  const mode = MODES.find((known) => known === value)
  if (!mode) throw new RepriseError('USAGE', `"${value}" is no mode. Use one of ${MODES.join(', ')}.`)
  return { mode }
}

function wordsFor(mode: Mode): { name: string; description: string } {
  return { name: mode.charAt(0).toUpperCase() + mode.slice(1), description: MODE_MEANINGS[mode] }
}

/** The known models of each provider that is set up, and the one in use even if it is not known. */
async function modelGroups(current: string, providers: ProviderDirectory): Promise<SessionConfigSelectGroup[]> {
  const groups: SessionConfigSelectGroup[] = []
  for (const provider of providers.ids()) {
    const own = current.startsWith(`${provider}/`) ? [current.slice(provider.length + 1)] : []
    if (own.length === 0 && !providers.isSetUp(provider)) continue
    const names = new Set([...(await providers.models(provider)), ...own])
    const options = [...names].map((name) => ({ value: `${provider}/${name}`, name }))
    if (options.length > 0) groups.push({ group: provider, name: provider, options })
  }
  return groups
}

const TITLE_LENGTH = 80

/** Keeps up to date what an editor shows around the conversation: title, mode, model, commands and usage. */
export class Status {
  readonly #conversation: Conversation
  /** What the editor was last told. */
  readonly #told: { settings: Settings; title: boolean; spends: number; commands?: string }

  constructor(conversation: Conversation) {
    const { settings, counts } = conversation.opened.session.state
    this.#conversation = conversation
    this.#told = { settings, title: counts.turns > 0, spends: conversation.transcript.tally.spends.length }
  }

  configOptions(): Promise<SessionConfigOption[]> {
    const { session, harness } = this.#conversation.opened
    return configOptionsOf(session.state.settings, harness.runtime.providers)
  }

  /** What the response that opens a session has no room for, or what differs in one that a command opened. */
  async opening(): Promise<SessionUpdate[]> {
    const { settings } = this.#conversation.opened.session.state
    return [...(await this.#newSettings(settings)), ...this.#newCommands(), ...(await this.#newUsage())]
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
    const isFirst = type === 'inbox/queued' && data.source === 'user' && !this.#told.title
    if (!isFirst && type !== 'plugin:console/named') return []
    this.#told.title = true
    const title = this.#conversation.transcript.tally.name ?? (isFirst ? oneLine(data.content, TITLE_LENGTH) : '')
    return [{ sessionUpdate: 'session_info_update', title: title || undefined }]
  }

  async #newUsage(): Promise<SessionUpdate[]> {
    const { meter, transcript } = this.#conversation.opened
    const { tally } = transcript
    this.#told.spends = tally.spends.length
    await meter.update(tally)
    const { window: size, cost: amount, atLeast } = meter.figures
    const cost = amount === undefined ? undefined : { amount, currency: 'USD' }
    // The protocol cannot say "at least", but one cancel must not end the figure for the whole session.
    const _meta = atLeast && { reprise: { atLeast } }
    return size ? [{ sessionUpdate: 'usage_update', used: tally.context, size, cost, _meta }] : []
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
