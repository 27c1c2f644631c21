import type { Runtime } from '../core/agent/runtime.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { BUILT_INS } from './built-ins.ts'

/** @internal The flags that a harness's one session keeps. */
export interface Guarded {
  key: string | undefined
  /** The key of those that it had, if they were found. */
  restored: string | undefined
  /** The user has given up plugins, so that a missing gate is only a warning. */
  mayLoseGates: boolean
  save(): unknown
}

/** `settings` with a harness's safeguards. It throws if the session had one that is now missing. */
export function guardedSettings(
  settings: Settings,
  id: string,
  runtime: Runtime,
  { guarded, drop = [] }: { guarded?: Guarded; drop?: readonly string[] },
): Settings {
  if (!guarded) {
    if (settings.safeguards)
      runtime.warn('This session ran with flags, such as --until, that only the command restores.')
    return settings
  }
  const stop = (fault: string, name: string): void => {
    if (drop.includes(name) || drop.includes('all')) return
    throw new RepriseError('SAFEGUARD_MISSING', `this session ran with ${fault}, or go on without: --drop ${name}`)
  }
  if (settings.safeguards !== undefined && settings.safeguards !== guarded.restored) {
    stop(
      `flags, such as --until or --plugin, that ${runtime.home} has no record of. Use the home that it ran in`,
      'all',
    )
  }
  for (const name of guarded.mayLoseGates ? [] : settings.gates) {
    if (name === 'hooks' && !runtime.gates(id).includes(name)) {
      stop('PreToolUse hooks, and has none now. Put them back, or trust the project again', name)
    }
    if (!runtime.kernel.loaded.includes(name) && !BUILT_INS.some((plugin) => plugin.name === name)) {
      stop(`the plugin "${name}", which could deny calls and is not loaded now. Load it as before`, name)
    }
  }
  guarded.save()
  return { ...settings, safeguards: guarded.key }
}
