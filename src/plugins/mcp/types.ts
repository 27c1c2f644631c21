/** One entry of `mcpServers`, with its variables expanded. */
export interface ServerConfig {
  command?: string
  args?: string[]
  env?: Record<string, string>
  cwd?: string
  url?: string
  headers?: Record<string, string>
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
