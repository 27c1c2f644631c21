import type { SessionConfigOption, SessionConfigSelectGroup, SessionModeState } from '@agentclientprotocol/sdk'
import type { SessionOptions } from '../../app/settings.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { MODES, type Mode, type Settings } from '../../core/protocol/settings.ts'
import type { ProviderDirectory } from '../../core/wire/directory.ts'
import { MODE_MEANINGS } from '../view/wording.ts'

export function modesOf({ mode }: Settings): SessionModeState {
  return { currentModeId: mode, availableModes: MODES.map((id) => ({ id, ...wordsFor(id) })) }
}

/** The editor's pickers. The mode is among them, since an editor that shows these ignores `modes`. */
export async function configOptionsOf(
  settings: Settings,
  providers: ProviderDirectory,
): Promise<SessionConfigOption[]> {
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
