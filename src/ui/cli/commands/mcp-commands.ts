import type { Command } from 'commander'
import { repeated, withHarnessFlags, withPlaceFlags } from '../flags.ts'

const EXAMPLES = `
Examples:
  reprise mcp add files -- npx -y @modelcontextprotocol/server-filesystem .
  reprise mcp add docs --header 'Authorization: Bearer $\{DOCS_TOKEN}' https://example.org/mcp`

/** Adds `reprise mcp` to the command line. Its code loads only when it runs. */
export function registerMcpCommands(root: Command, done: (status: number) => void): void {
  const mcp = root.command('mcp').description('add, list or remove MCP servers').addHelpText('after', EXAMPLES)
  const command = (name: string, description: string): Command =>
    withPlaceFlags(mcp.command(name, { isDefault: name === 'list' }).description(description), 'report as JSON')
  const actions = (): Promise<typeof import('./mcp.ts')> => import('./mcp.ts')

  command('add', "add a server to the home's config")
    .argument('<name>', 'its tools are named mcp__NAME__TOOL')
    .argument('<command...>', 'after "--", the command that starts it; or its URL')
    .option('--project', "add it to the workspace's .mcp.json instead")
    .option('-e, --env <name=value>', 'a variable for the command', repeated)
    .option('-H, --header <name:value>', 'a header for the URL', repeated)
    .option('--deferred', "put only its tools' names in the prompt")
    .addHelpText('after', EXAMPLES)
    .action(async (name, words, flags) => done(await (await actions()).add(name, words, { ...mcp.opts(), ...flags })))
  withHarnessFlags(command('list', 'connect to each server, and report its state and tools')).action(async (flags) =>
    done(await (await actions()).list({ ...mcp.opts(), ...flags })),
  )
  command('remove', "remove a server from the home's config, or else from the project's")
    .argument('<name>', 'as "reprise mcp list" shows it')
    .option('--project', "look only in the project's files")
    .action(async (name, flags) => done(await (await actions()).remove(name, { ...mcp.opts(), ...flags })))
}
