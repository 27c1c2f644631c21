import { isAbsolute } from 'node:path'
import type { McpServer } from '@agentclientprotocol/sdk'
import type { McpServerConfig } from '../../app/config/types.ts'
import type { HarnessOptions } from '../../app/harness.ts'
import { realFolder } from '../../app/places.ts'
import { RepriseError } from '../../core/protocol/errors.ts'

/** What an editor gives with each session that it opens. */
export interface Workspace {
  cwd: string
  additionalDirectories?: readonly string[]
  mcpServers?: readonly McpServer[]
}

/** The command's options, with the editor's folders and servers. A server replaces one of its name in the config. */
export function optionsIn(workspace: Workspace, base: HarnessOptions): HarnessOptions {
  const { cwd, additionalDirectories = [], mcpServers = [] } = workspace
  const servers = Object.fromEntries(mcpServers.map((server) => [server.name, serverOf(server)]))
  return {
    ...base,
    cwd: folderOf(cwd),
    addDirs: [...(base.addDirs ?? []), ...additionalDirectories.map(folderOf)],
    config: mcpServers.length > 0 ? { ...base.config, mcpServers: servers } : base.config,
  }
}

function folderOf(path: string): string {
  if (!isAbsolute(path))
    throw new RepriseError('USAGE', `"${path}" is a relative path. Give the folder's absolute one.`)
  return realFolder(path, 'Open a folder in the editor.')
}

function serverOf(server: McpServer): McpServerConfig {
  if ('url' in server) return { type: server.type, url: server.url, headers: recordOf(server.headers) }
  return { command: server.command, args: server.args, env: recordOf(server.env) }
}

function recordOf(pairs: readonly { name: string; value: string }[]): Record<string, string> {
  return Object.fromEntries(pairs.map(({ name, value }) => [name, value]))
}
