import type { Command } from 'commander'
import { VERSION } from '../../core/protocol/version.ts'
import { run } from './commands/run.ts'
import { withHarnessFlags, withPlaceFlags } from './flags.ts'
import { GuidingCommand } from './usage.ts'

const EXITS = `
Exit status:
  0 completed    1 failed    2 usage or configuration    3 stopped at a limit
  4 completed, but a call was refused with nobody there to approve it    130, 143 interrupted`

export const WORKTREE = 'work in a copy of the project, on the git branch reprise/NAME'

/** The command line with `run` alone, which spares a run the setting up of some sixty other commands. */
export function runProgram(done: (status: number) => void): Command {
  const root = new GuidingCommand('reprise')
    .description('A coding agent whose every run is a durable log.')
    .version(VERSION)
    .enablePositionalOptions()
    .helpCommand(true)
    .exitOverride()
  const runner = root.command('run').description('run one turn: the answer goes to stdout, progress to stderr')
  asRunner(runner.addHelpText('after', EXITS), done)
  return root
}

/** Gives a command the arguments, the flags and the action of `run`. `root` is given for `reprise` itself. */
export function asRunner(command: Command, done: (status: number) => void, root?: Command): void {
  withHarnessFlags(withPlaceFlags(command, 'write the events to stdout, one a line'))
    .argument('[prompt...]', 'the task; piped input is added to it')
    .option('-c, --continue', "go on in this folder's last session; with no prompt, finish what it owes")
    .option('-r, --resume <id>', 'the same, in the session given')
    .option('--worktree <name>', WORKTREE)
    .option('--stay', 'after the answer, keep the servers that the model started until Ctrl+C')
    .action(async (words, flags) => done(await run(words, flags, root)))
}
