/** Where the servers' tokens are kept, in the home of Reprise. */
export const LOGINS_FILE = 'mcp-credentials.json'

/** For an authorization server that does not register clients by itself. */
export interface OAuthConfig {
  /** Your app's id, or its metadata document's URL. */
  clientId?: string
  /** Its secret. */
  clientSecret?: string
  /** Default: any free port. */
  callbackPort?: number
  /** Separated by spaces. Default: the server's. */
  scopes?: string
  /** The flow. */
  grant?: 'authorization_code' | 'client_credentials'
  /** A PKCS #8 key, for `client_credentials`. */
  privateKey?: string
  /** That key's algorithm. Default: `RS256`. */
  algorithm?: string
}

/** One entry of `mcpServers`, with its variables expanded. */
export interface ServerConfig {
  command?: string
  args?: readonly string[]
  env?: Record<string, string>
  cwd?: string
  url?: string
  headers?: Record<string, string>
  oauth?: OAuthConfig
  type?: 'stdio' | 'http' | 'streamable-http' | 'sse'
  deferred?: boolean
  disabled?: boolean
  startupMs?: number
  timeoutMs?: number
}

/** How a server stands. `tools` holds the names under which its tools are registered. */
export interface ServerStatus {
  name: string
  state: 'connected' | 'connecting' | 'failed' | 'disabled'
  tools: string[]
  deferred: boolean
  error?: string
}

/** The service `mcp`. */
export interface McpService {
  /** Every configured server, by name. */
  status(): ServerStatus[]
}
