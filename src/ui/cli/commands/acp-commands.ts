import type { Command } from 'commander'
import { withHarnessFlags, withPlaceFlags } from '../flags.ts'

/** Adds `reprise acp` to the command line. Its code, and the protocol's SDK, load only when it runs. */
export function registerAcpCommand(root: Command, done: (status: number) => void): void {
  const acp = root.command('acp').description('serve an editor over the Agent Client Protocol, on stdio')
  withHarnessFlags(withPlaceFlags(acp, undefined))
    .option('--login', 'do what "reprise login" does instead; an editor adds this to ask for a key')
    .action(async (flags) => done(await (await import('./acp.ts')).acp(flags)))
}
