// A session goes on under the flags that it had. They are kept in the home, and its log holds only their key: so no
// log, wherever it came from, can name a command or a file.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Runtime } from '../core/agent/runtime.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import type { SessionEvent } from '../core/protocol/events.ts'
import { sha256 } from '../core/protocol/hash.ts'
import { isWithin } from '../core/protocol/intents.ts'
import { type Json, parseJson } from '../core/protocol/json.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { fileStore } from '../core/session/file-store.ts'
import type { SessionStore } from '../core/session/store.ts'
import { textAt } from '../machine/inspect.ts'
import { writePrivate } from '../machine/private-file.ts'
import { shellWord } from '../machine/process/shell.ts'
import { BUILT_INS } from './built-ins.ts'
import { BUILT_IN_PROFILES } from './config/profiles.ts'
import { type Guarded, type HarnessOptions, siteOf } from './harness-options.ts'
import type { Loaded } from './safeguard-files.ts'

/** The flags that set one value, each with the plugin and the key that it sets. */
const GOALS = {
  until: ['until', 'command'],
  'max-steps': ['limits', 'maxSteps'],
  'max-cost': ['limits', 'maxCost'],
  'output-schema': ['output-schema', 'file'],
} as const

/** One flag, as it was given. */
interface Safeguard extends Partial<Loaded> {
  flag: keyof typeof GOALS | 'plugin' | 'patch' | 'profile'
  value: Json
}

/** A plugin is imported once in a process, so what it was then is what the user has accepted. */
const firstSeen = new Map<string, Safeguard>()

/** `options` for a new session, or with the safeguards of session `id` that they neither give again nor drop. */
export async function withSafeguards<Options extends HarnessOptions>(options: Options, id?: string): Promise<Options> {
  const { drop = [], onWarning } = options
  const site = siteOf(options)
  const { home, cwd } = site
  const folder = join(home, 'safeguards')
  const examined = async (one: Safeguard): Promise<Safeguard> => ({
    ...one,
    ...(await (await import('./safeguard-files.ts')).loadedBy(one.flag, String(one.module ?? one.value), site)),
  })

  const given: Safeguard[] = []
  for (const one of safeguardsIn(options)) {
    const now = await examined(one)
    const key = `${home} ${cwd} ${spelt(one)}`
    const first = firstSeen.get(key) ?? now
    const changed = changedFile(first, now)
    if (one.flag === 'patch' && changed && isWithin(changed, cwd)) {
      throw missing(
        `${changed} has changed since Reprise started with ${spelt(one)}. Read it, and start Reprise again.`,
      )
    }
    firstSeen.set(key, first)
    given.push(one.flag === 'plugin' ? first : now)
  }

  const logged =
    id !== undefined && existsSync(folder) ? await loggedKey(options.store ?? fileStore(home), id) : undefined
  const record = recordOf(home, logged)
  const had = record ?? []
  const isDropped = ({ flag }: Safeguard): boolean => drop.includes(flag) || drop.includes('all')
  const isGiven = ({ flag, value }: Safeguard): boolean =>
    given.some((one) => one.flag === flag && (flag in GOALS || one.value === value))
  const kept = had.filter((one) => !isDropped(one) && !isGiven(one))
  for (const one of kept) {
    const changed = changedFile(one, await examined(one))
    if (!changed) continue
    throw missing(
      `this session ran with ${spelt(one)}, and ${changed} has changed or gone since. ` +
        `Read it and give ${spelt(one)} again, or go on without it: --drop ${one.flag}`,
    )
  }
  if (kept.length > 0) {
    onWarning?.(`This session goes on with ${kept.map(spelt).join(' ')}. To end one: --drop ${kept[0]?.flag}`)
  }

  const all = [...kept, ...given]
  const text = JSON.stringify(all)
  const key = all.length > 0 ? sha256(text).slice(0, 32) : undefined
  const guarded: Guarded = {
    key,
    restored: record ? logged : undefined,
    mayLoseGates: had.some((one) => isDropped(one) && !(one.flag in GOALS)),
    save: () => key && writePrivate(join(folder, `${key}.json`), text, { flush: true }),
  }
  return { ...options, ...optionsWith(kept, options), guarded }
}

/** The built-in profiles among the safeguards with this key. They load no file, so a replay may take them from its log. */
export function builtInProfilesOf(home: string, key: string | undefined): string[] {
  const names = (recordOf(home, key) ?? []).flatMap(({ flag, value }) => (flag === 'profile' ? String(value) : []))
  return names.filter((name) => BUILT_IN_PROFILES.has(name) && !existsSync(join(home, 'profiles', `${name}.yml`)))
}

function recordOf(home: string, key: string | undefined): Safeguard[] | undefined {
  const record = key && /^\w+$/.test(key) && parseJson(textAt(join(home, 'safeguards', `${key}.json`)) ?? '')
  return Array.isArray(record) ? (record as unknown as Safeguard[]) : undefined
}

/** Whether `options` ask for an answer that fits a schema. */
export function hasOutputSchema(options: HarnessOptions): boolean {
  return safeguardsIn(options).some(({ flag }) => flag === 'output-schema')
}

function safeguardsIn({ config, plugins = [], patches = [], profiles = [] }: HarnessOptions): Safeguard[] {
  const goals = Object.entries(GOALS).flatMap(([flag, [id, key]]) => {
    const value = config?.plugins?.findLast((row) => row.id === id && row.config?.[key] !== undefined)?.config?.[key]
    return value === undefined ? [] : ({ flag, value } as Safeguard)
  })
  return [
    ...goals,
    ...plugins.flatMap((value) => (typeof value === 'string' ? ({ flag: 'plugin', value } as const) : [])),
    ...profiles.map((value) => ({ flag: 'profile', value }) as const),
    ...patches.map((value) => ({ flag: 'patch', value }) as const),
  ]
}

/** What was given now comes last, and so overrides. */
function optionsWith(kept: readonly Safeguard[], given: HarnessOptions): HarnessOptions {
  if (kept.length === 0) return {}
  const values = (flag: string): string[] =>
    kept.flatMap((one) => (one.flag === flag ? String(one.module ?? one.value) : []))
  const rows = Object.entries(GOALS).flatMap(([flag, [id, key]]) =>
    kept.flatMap((one) => (one.flag === flag ? { id, disabled: false, config: { [key]: one.value } } : [])),
  )
  return {
    plugins: [...values('plugin'), ...(given.plugins ?? [])],
    profiles: [...values('profile'), ...(given.profiles ?? [])],
    patches: [...values('patch'), ...(given.patches ?? [])],
    config: { ...given.config, plugins: [...rows, ...(given.config?.plugins ?? [])] },
  }
}

/** A log that cannot be read is for the resume to report. */
async function loggedKey(store: SessionStore, id: string): Promise<string | undefined> {
  let key: string | undefined
  const visit = ({ type, data }: SessionEvent): undefined => {
    if (type === 'session/settings') key = data.safeguards
  }
  try {
    if (store.skim?.(id, { wants: (type) => type === 'session/settings', visit })) return key
    key = undefined
    for await (const batch of store.read(id)) batch.forEach(visit)
  } catch {}
  return key
}

function changedFile({ files: before = {} }: Safeguard, { files: now = {} }: Safeguard): string | undefined {
  return Object.keys({ ...before, ...now }).find((file) => before[file] !== now[file])
}

function spelt({ flag, value }: Safeguard): string {
  return `--${flag} ${shellWord(String(value))}`
}

function missing(message: string): RepriseError {
  return new RepriseError('SAFEGUARD_MISSING', message)
}

/** `settings` with a harness's safeguards. It throws if the session had one that is now missing. */
export function guardedSettings(
  settings: Settings,
  id: string,
  runtime: Runtime,
  { guarded, drop = [] }: HarnessOptions,
): Settings {
  if (!guarded) {
    if (settings.safeguards)
      runtime.warn('This session ran with flags, such as --until, that only the command restores.')
    return settings
  }
  const stop = (fault: string, name: string): void => {
    if (drop.includes(name) || drop.includes('all')) return
    throw missing(`this session ran with ${fault}, or go on without: --drop ${name}`)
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
