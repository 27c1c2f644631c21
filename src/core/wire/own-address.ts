import type { ProviderConfig } from '../protocol/requests.ts'
import { FURTHER } from './hosted.ts'
import type { Preset } from './preset.ts'

/**
 * What of `preset` lies below the config's `fields`. With a `baseUrl` they may describe any server that happens to have
 * the name, which must not be sent the vendor's key, or a request of another form.
 */
export function presetBelow(
  id: string,
  preset: Partial<Preset>,
  fields: Partial<ProviderConfig>,
  env: Readonly<Record<string, string | undefined>>,
): Partial<Preset> {
  if (preset !== FURTHER[id] || !fields.baseUrl) return preset
  const { baseUrl, protocol, dialect, catalog, apiKeyEnv } = preset
  // A gateway to Mistral's models needs its ids and its order of roles too, and other servers take them.
  const form = protocol === (fields.protocol ?? 'openai-chat') && dialect ? { dialect } : {}
  const isVendor = !baseUrl || URL.parse(fields.baseUrl)?.host === URL.parse(baseUrl)?.host
  if (!isVendor) return dialect === 'mistral' ? form : {}
  // Headers may hold a key of their own.
  const hasKey = apiKeyEnv && env[apiKeyEnv] && !fields.headers
  return { ...form, catalog, ...(hasKey && { apiKeyEnv }) }
}
