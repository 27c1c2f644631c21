import type { Command } from 'commander'
import { repeated, withHarnessFlags, withPlaceFlags, withStoreFlag } from '../flags.ts'

/** Adds `reprise replay` to the command line. Its code loads only when it runs. */
export function registerReplayCommand(root: Command, done: (status: number) => void): void {
  const command = root.command('replay').description("run a session again offline, under today's prompt and policy")
  withHarnessFlags(withStoreFlag(withPlaceFlags(command, 'report as JSON')))
    .argument('[id]', 'a session: its id, a prefix of that, "last", or an exported file (default: last)')
    .option('--live-tools [dir]', 'also run the tools, in a scratch copy of the workspace as it was, or of this folder')
    .option('--mask <regex>', 'with --live-tools: text that may differ, beside durations', repeated)
    .action(async (id, flags) => done(await (await import('./replay.ts')).replay(id, flags)))
}
