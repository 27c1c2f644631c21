import { codeOf, messageOf, RepriseError } from '../core/protocol/errors.ts'
import { canonicalProvider } from '../core/protocol/requests.ts'
import { checkKey } from '../core/wire/key-check.ts'
import { PRESETS } from '../core/wire/presets.ts'
import { writePrivateJson } from '../machine/private-file.ts'
import { credentialsFile, storedKeys } from './credentials.ts'
import type { Harness } from './harness.ts'

const LONGEST_KEY = 8192

export interface LoginOptions {
  /** False stores the key without asking the provider. */
  check?: boolean
  signal?: AbortSignal
}

/** Where a key was stored, and what the user should know. */
export interface Login {
  file: string
  warnings: string[]
}

/** Checks a key and stores it, for harnesses created from now on. If it throws, nothing has changed. */
export async function logIn(harness: Harness, name: string, text: string, options: LoginOptions = {}): Promise<Login> {
  const { home, config, runtime } = harness
  const provider = knownProvider(harness, name)
  const access = runtime.providers.access(provider)
  const key = keyIn(text)
  const warnings: string[] = []
  if (options.check !== false) {
    const model = config.model?.startsWith(`${provider}/`) ? config.model.slice(provider.length + 1) : undefined
    const result = await checkKey({ provider, access, key, model, env: access.env, signal: options.signal })
    if (result.verdict === 'refused') throw new RepriseError('AUTH', `the key was not stored. ${result.reason}`)
    if (result.verdict === 'unknown') {
      const way = `To store it unchecked, run "reprise login ${provider} --no-check".`
      throw new RepriseError(
        'KEY_UNCHECKED',
        `the key could not be checked, and was not stored: ${result.reason} ${way}`,
      )
    }
    if (result.verdict === 'no-credit') warnings.push(`The key is valid, but has no credit: ${result.reason}`)
  }
  save(home, { ...(await storedKeys(home)), [access.account]: key })
  if (access.keySource === 'config' || access.keySource === 'variable') {
    warnings.push(`${access.keyHint} is set, and overrides the stored key. Remove it to use the stored one.`)
  }
  return { file: credentialsFile(home), warnings }
}

/** Forgets a provider's stored key, and says whether there was one. */
export async function logOut(home: string, name: string): Promise<boolean> {
  const provider = canonicalProvider(name)
  const keys = Object.entries(await storedKeys(home))
  const kept = keys.filter(([id]) => id !== provider && id !== PRESETS[provider]?.account)
  if (kept.length < keys.length) save(home, Object.fromEntries(kept))
  return kept.length < keys.length
}

/** The id of the provider `name`. An unknown name is not repeated: it may be a key, typed in the wrong place. */
export function knownProvider({ runtime }: Harness, name: string): string {
  const provider = canonicalProvider(name)
  const ids = runtime.providers.ids()
  if (ids.includes(provider)) return provider
  throw new RepriseError('USAGE', `that is no known provider. Name one of ${ids.join(', ')}.`)
}

/** A key is often copied with its quotes, or as the line of a `.env` file. */
function keyIn(text: string): string {
  const key = text
    .trim()
    .replace(/^(export )?[A-Z_]+_KEY=/, '')
    .replace(/^(["'])(.*)\1$/, '$2')
  if (!key) throw new RepriseError('USAGE', 'no key was given. Paste it at the prompt, or pipe it to stdin.')
  if (key.length <= LONGEST_KEY && /^[!-~]+$/.test(key)) return key
  throw new RepriseError('USAGE', 'that is not a key: a key is one word of plain ASCII. Copy it again.')
}

function save(home: string, keys: Record<string, string>): void {
  const file = credentialsFile(home)
  try {
    writePrivateJson(file, keys)
  } catch (error) {
    const way = 'Check the disk and the folder, or set REPRISE_HOME to another.'
    throw new RepriseError('WRITE_FAILED', `${file} cannot be written (${codeOf(error) ?? messageOf(error)}). ${way}`)
  }
}
