import type { JsonObject } from '../protocol/json.ts'
import type { ProviderConfig } from '../protocol/requests.ts'

/** A provider that needs no config. */
export interface Preset extends ProviderConfig {
  /** A server that the user runs: its key is optional, and its address may be as short as `HOST`. */
  local?: true
  /** Where else a local server is looked for, unless the user has given its address. */
  otherUrl?: string
  /** For a provider whose `baseUrl` is empty, since each user has their own: what it looks like. */
  exampleUrl?: string
  /** The provider whose stored key it uses. */
  account?: string
  /** The fields of a request that turn thinking off, where they are not the protocol's. */
  thinkingOff?: JsonObject
  /** A variable with a token to send as `Authorization: Bearer`, in place of a key. */
  bearerEnv?: string
}
