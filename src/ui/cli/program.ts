import { Argument, type Command, Option } from 'commander'
import { VERSION } from '../../core/protocol/version.ts'
import { registerAcpCommand } from './commands/acp-commands.ts'
import { registerArchiveCommands } from './commands/archive-commands.ts'
import { registerMcpCommands } from './commands/mcp-commands.ts'
import { registerPluginCommands } from './commands/plugin-commands.ts'
import { registerProbeCommand } from './commands/probe-commands.ts'
import { registerReplayCommand } from './commands/replay-commands.ts'
import { run } from './commands/run.ts'
import { registerTraceCommand } from './commands/trace-commands.ts'
import { registerUndoCommands } from './commands/undo-commands.ts'
import { registerWebCommand } from './commands/web-commands.ts'
import {
  SESSION_ID,
  wholeNumber,
  withCodecFlag,
  withHarnessFlags,
  withPlaceFlags,
  withSetUpFlags,
  withStoreFlag,
} from './flags.ts'
import { GuidingCommand } from './usage.ts'

const EXAMPLES = `
Examples:
  reprise                           the terminal UI; -c goes on in the last session
  reprise run "fix the failing test"
  git diff | reprise run "review this"
  reprise run -c                    finish a run that was interrupted
  reprise request last 1            the exact first request of the last session`

const EXITS = `
Exit status:
  0 completed    1 failed    2 usage or configuration    3 stopped at a limit
  4 completed, but a call was refused with nobody there to approve it    130, 143 interrupted`

const COMPLETION = `
To turn it on:
  bash   in ~/.bashrc:                    eval "$(reprise completion bash)"
  zsh    in ~/.zshrc:                     eval "$(reprise completion zsh)"
  fish   in ~/.config/fish/config.fish:   reprise completion fish | source`

/** The command line. Each command's module loads only when it runs, and its exit status goes to `done`. */
export function program(done: (status: number) => void): Command {
  const root = new GuidingCommand('reprise')
    .description('A coding agent whose every run is a durable log.')
    .version(VERSION)
    .enablePositionalOptions()
    .helpCommand(true)
    .addHelpText('after', EXAMPLES)
    .exitOverride()
  const command = (name: string, description: string, json?: string): Command =>
    withPlaceFlags(root.command(name).description(description), json)
  const onSession = (name: string, description: string, json = 'report as JSON'): Command =>
    withStoreFlag(command(name, description, json)).argument('<id>', SESSION_ID)
  const onRequests: typeof onSession = (...given) => withCodecFlag(onSession(...given))
  const readers = (): Promise<typeof import('./commands/readers.ts')> => import('./commands/readers.ts')
  const checks = (): Promise<typeof import('./commands/checks.ts')> => import('./commands/checks.ts')

  for (const runner of [
    root,
    root.command('run').description('run one turn: the answer goes to stdout, progress to stderr'),
  ]) {
    withHarnessFlags(withPlaceFlags(runner, 'write the events to stdout, one a line'))
      .argument('[prompt...]', 'the task; piped input is added to it')
      .option('-c, --continue', "go on in this folder's last session; with no prompt, finish what it owes")
      .option('-r, --resume <id>', 'the same, in the session given')
      .action(async (words, flags) => done(await run(words, flags, runner === root ? root : undefined)))
    if (runner !== root) runner.addHelpText('after', EXITS)
  }
  root
    .command('demo')
    .description('take a tour with a scripted model and real tools; needs no key')
    .action(async () => done(await (await import('./demo/tour.ts')).demo()))
  registerArchiveCommands(root, done)
  onSession('show', "print a session's transcript")
    .option('--full', 'include context, reasoning and whole results')
    .action(async (id, flags) => done(await (await readers()).show(id, flags)))
  onSession('log', "print a session's events, one JSON a line", 'the default')
    .option('--path', "print the log file's path instead")
    .action(async (id, flags) => done(await (await readers()).log(id, flags)))
  onRequests('request', 'print the exact body of a request that was sent', 'the default')
    .argument('<n>', 'which request, counted from 1')
    .action(async (id, n, flags) => done(await (await readers()).request(id, n, flags)))
  onRequests('why', 'list every part of a request, with who put it there')
    .argument('<n>', 'which request, counted from 1', wholeNumber)
    .option('--grep <text>', 'only the parts that hold this text')
    .action(async (id, n, flags) => done(await (await import('./commands/why.ts')).why(id, n, flags)))
  onSession('stats', "report each request's tokens, cache hits, cost and time").action(async (id, flags) =>
    done(await (await import('./commands/stats.ts')).stats(id, flags)),
  )
  onRequests('verify', 'check the checksums and the order of a log, and rebuild every request').action(
    async (id, flags) => done(await (await checks()).verify(id, flags)),
  )
  onRequests('repair', 'salvage a damaged log into a new session').action(async (id, flags) =>
    done(await (await checks()).repair(id, flags)),
  )
  registerUndoCommands(root, done)
  onSession('audit', 'list every call, with its intents, its verdict and who decided').action(async (id, flags) =>
    done(await (await import('./commands/audit.ts')).audit(id, flags)),
  )
  command(
    'trust',
    "show what this project's config would do, and trust it",
    'report the status; record only with --yes',
  )
    .addOption(new Option('-y, --yes', 'do not ask first').conflicts('revoke'))
    .option('--revoke', 'withdraw the trust')
    .action(async (flags) => done(await (await import('./commands/trust.ts')).trust(flags)))
  const grants = command('grants', 'list the rules that "always" has saved for this project', 'report as JSON')
    .option('--all', 'list those of every project')
    .action(async (flags) => done(await (await import('./commands/grants.ts')).list(flags)))
  withPlaceFlags(grants.command('revoke').description('forget saved rules'), 'report as JSON')
    .argument('[grant...]', 'a rule, or its number in the list')
    .option('--all', 'revoke all of this project')
    .action(async (which, flags) =>
      done(await (await import('./commands/grants.ts')).revoke(which, { ...grants.opts(), ...flags })),
    )
  registerTraceCommand(root, done)
  registerReplayCommand(root, done)
  registerWebCommand(root, done)
  registerMcpCommands(root, done)
  registerAcpCommand(root, done)
  registerPluginCommands(root, done)
  registerProbeCommand(root, done)
  withHarnessFlags(command('config', 'print the settings in force, the plugins and their order', 'report as JSON'))
    .option('--cost', 'print the size of the prompt in each presentation')
    .action(async (flags) => done(await (await import('./commands/config.ts')).config(flags)))
  command('login', "check a provider's key and store it; the key is asked for, or read from stdin", 'report as JSON')
    .argument('[provider]', 'such as deepseek, and never the key; on a terminal, leave it out to pick from a list')
    .option('--no-check', 'store the key without asking the provider')
    .option('--remove', 'forget the stored key')
    .action(async (provider, flags) => done(await (await import('./commands/login.ts')).login(provider, flags)))
  withSetUpFlags(command('doctor', 'check that all a run needs is in place', 'report as JSON'))
    .option('--offline', 'do not ask the provider about the key')
    .action(async (flags) => done(await (await import('./commands/doctor.ts')).doctor(flags)))
  withSetUpFlags(command('models', 'list models, with their context windows and prices', 'report as JSON'))
    .argument('[filter]', 'a part of PROVIDER/MODEL')
    .option('--all', 'include the providers that are not set up')
    .action(async (filter, flags) => done(await (await import('./commands/models.ts')).models(filter, flags)))
  root
    .command('completion')
    .description('print a script that makes a shell complete commands and flags')
    .addArgument(new Argument('<shell>', 'the shell').choices(['bash', 'zsh', 'fish']))
    .addHelpText('after', COMPLETION)
    .action(async (shell) => done((await import('./commands/completion.ts')).completion(shell, root)))
  // Flags before a command's name are the command's too: `reprise -C app run "task"`.
  return root.hook('preSubcommand', (_, chosen) => {
    for (const [key, value] of Object.entries(root.opts())) chosen.setOptionValue(key, value)
  })
}
