import { Argument, type Command, Option } from 'commander'
import { MEASURE_IDS } from '../../measure/probe/measure-ids.ts'
import {
  age,
  choice,
  fewSeconds,
  filled,
  measure,
  port,
  repeated,
  seconds,
  wholeNumber,
  withCodecFlag,
  withEvalFlags,
  withHarnessFlags,
  withPlaceFlags,
  withRaceFlags,
  withSetUpFlags,
  withStoreFlag,
} from './flags.ts'
import { asRunner, runProgram, WORKTREE } from './run-program.ts'

const SESSION_ID = 'a session\'s id, a unique prefix of it, its name, or "last"'
const FORMATS = ['bundle', 'markdown', 'html', 'atif']
const PLUGIN_CHANGES = {
  enable: 'turn a plugin on',
  disable: 'turn a plugin off, and keep its config',
  remove: 'forget a plugin and its config, and delete it if add installed it',
}

const EXAMPLES = `
Examples:
  reprise                           the terminal UI; -c goes on in the last session
  reprise run "fix the failing test"
  git diff | reprise run "review this"
  reprise run -c                    finish a run that was interrupted
  reprise request last 1            the exact first request of the last session`

const MCP_EXAMPLES = `
Examples:
  reprise mcp add files -- npx -y @modelcontextprotocol/server-filesystem .
  reprise mcp add docs --header 'Authorization: Bearer $\{DOCS_TOKEN}' https://example.org/mcp`

const COMPLETION = `
To turn it on:
  bash   in ~/.bashrc:                    eval "$(reprise completion bash)"
  zsh    in ~/.zshrc:                     eval "$(reprise completion zsh)"
  fish   in ~/.config/fish/config.fish:   reprise completion fish | source`

/** A command's code loads only when it runs. */
const MODULES = {
  acp: () => import('./commands/acp.ts'),
  bisect: () => import('./commands/bisect.ts'),
  blame: () => import('./commands/blame.ts'),
  checks: () => import('./commands/checks.ts'),
  demo: () => import('./commands/demo.ts'),
  eval: () => import('./commands/eval.ts'),
  evalAdd: () => import('./commands/eval-add.ts'),
  export: () => import('./commands/export.ts'),
  grants: () => import('./commands/grants.ts'),
  login: () => import('./commands/login.ts'),
  mcp: () => import('./commands/mcp.ts'),
  mcpLogin: () => import('./commands/mcp-login.ts'),
  plugin: () => import('./commands/plugin.ts'),
  probe: () => import('./commands/probe.ts'),
  prune: () => import('./commands/prune.ts'),
  race: () => import('./commands/race.ts'),
  replay: () => import('./commands/replay.ts'),
  reports: () => import('./commands/reports.ts'),
  sessions: () => import('./commands/sessions.ts'),
  setup: () => import('./commands/setup.ts'),
  show: () => import('./commands/show.ts'),
  trace: () => import('./commands/trace.ts'),
  trust: () => import('./commands/trust.ts'),
  undo: () => import('./commands/undo.ts'),
  web: () => import('./commands/web.ts'),
  worktree: () => import('./commands/worktree.ts'),
}
type Modules = { [Name in keyof typeof MODULES]: Awaited<ReturnType<(typeof MODULES)[Name]>> }

/** It gets the command's arguments, its flags and the command itself, and gives the exit status, or nothing for 0. */
type Action = (...given: unknown[]) => Promise<number | void>
type Lazy = <Name extends keyof Modules>(module: Name, action: keyof Modules[Name]) => () => Promise<void>

/** The whole command line. A command's exit status goes to `done`. */
export function program(done: (status: number) => void): Command {
  const root = runProgram(done).addHelpText('after', EXAMPLES)
  asRunner(root, done, root)
  const lazy: Lazy =
    (module, action) =>
    async (...given: unknown[]) => {
      const loaded = (await MODULES[module]()) as Modules[typeof module]
      done((await (loaded[action] as Action)(...given)) ?? 0)
    }

  root
    .command('demo')
    .description('take a tour with a scripted model and real tools; needs no key')
    .action(lazy('demo', 'demo'))
  withRaceFlags(command(root, 'race', 'make several attempts at a task, and apply the first that passes a check'))
    .argument('[prompt...]', 'the task; piped input is added to it')
    .action(lazy('race', 'race'))
  for (const add of [addStored, addReports, addChanges, addWorktrees, addPermissions, addConnections, addSetUp])
    add(root, lazy)
  root
    .command('completion')
    .description('print a script that makes a shell complete commands and flags')
    .addArgument(new Argument('<shell>', 'the shell').choices(['bash', 'zsh', 'fish']))
    .addHelpText('after', COMPLETION)
    .action(async (shell) => done((await import('./commands/completion.ts')).completion(shell, root)))
  return handingDown(root)
}

/** Flags before a subcommand's name are the subcommand's too: `reprise -C app run "task"`. */
function handingDown(parent: Command): Command {
  return parent.hook('preSubcommand', (_, chosen) => {
    for (const [key, value] of Object.entries(parent.opts())) chosen.setOptionValue(key, value)
  })
}

/** `json` describes its `--json`. If that is empty, it has no such flag. */
function command(parent: Command, name: string, description: string, json = 'report as JSON'): Command {
  return withPlaceFlags(parent.command(name, { isDefault: name === 'list' }).description(description), json)
}

function addStored(root: Command, lazy: Lazy): void {
  withStoreFlag(command(root, 'sessions', "list this folder's sessions, newest first"))
    .option('--all', 'list those of every workspace')
    .option('--search <text>', 'only those whose prompts or answers hold this text')
    .action(lazy('sessions', 'sessions'))
  withStoreFlag(command(root, 'export', 'write a session as a bundle, Markdown, HTML or ATIF', ''))
    .argument('<id>', SESSION_ID)
    .option('-o, --output <file>', 'a new file (default: stdout)')
    .addOption(choice('--format <format>', "what to write (default: by the file's extension, else bundle)", FORMATS))
    .option('--redact', 'mask secrets and leave out blobs; the result can no longer be verified')
    .option('--force', 'replace the file if it exists')
    .action(lazy('export', 'exportTo'))
  withCodecFlag(command(root, 'import', "check a bundle, store it as this folder's session, and print its id"))
    .argument('<file>', 'a bundle made by "reprise export"')
    .action(lazy('export', 'importFrom'))
  command(root, 'prune', 'delete sessions, with their subagents')
    .argument('[id...]', 'the sessions to delete')
    .option('--older-than <age>', "this folder's sessions that were last written longer ago, such as 30d", age)
    .option('--all', 'with --older-than, look in every workspace')
    .option('--dry-run', 'only show what would go')
    .option('-y, --yes', 'do not ask first')
    .action(lazy('prune', 'prune'))
}

function reading(root: Command, name: string, description: string, json?: string): Command {
  return withStoreFlag(command(root, name, description, json)).argument('<id>', SESSION_ID)
}

function addReports(root: Command, lazy: Lazy): void {
  reading(root, 'show', "print a session's transcript")
    .option('--full', 'include context, reasoning and whole results')
    .action(lazy('show', 'show'))
  reading(root, 'log', "print a session's events, one JSON a line", 'the default')
    .option('--path', "print the log file's path instead")
    .action(lazy('show', 'log'))
  withCodecFlag(reading(root, 'request', 'print the exact body of a request that was sent', 'the default'))
    .argument('<n>', 'which request, counted from 1')
    .action(lazy('show', 'request'))
  withCodecFlag(reading(root, 'why', 'list every part of a request, with who put it there'))
    .argument('<n>', 'which request, counted from 1', wholeNumber)
    .option('--grep <text>', 'only the parts that hold this text')
    .action(lazy('reports', 'why'))
  reading(root, 'stats', "report each request's tokens, cache hits, cost and time").action(lazy('reports', 'stats'))
  const verify = reading(root, 'verify', 'check the checksums and the order of a log, and rebuild every request')
  withCodecFlag(verify).action(lazy('checks', 'verify'))
  withCodecFlag(reading(root, 'repair', 'salvage a damaged log into a new session')).action(lazy('checks', 'repair'))
}

function addChanges(root: Command, lazy: Lazy): void {
  const number = (flags: string, description: string, ...rivals: string[]): Option =>
    new Option(flags, description).argParser(wholeNumber).conflicts(rivals)
  const onSpan = (name: string, description: string): Command =>
    command(root, name, description)
      .argument('<id>', SESSION_ID)
      .addOption(number('--turn <t>', 'this turn, counted from 1', 'step'))
      .addOption(number('--step <s>', 'this step, counted from 1 through the session'))
  const reversal = (name: string, description: string): Command =>
    onSpan(name, description)
      .option('--dry-run', 'say what would change, and change nothing')
      .option('--force', 'overwrite later changes that cannot be merged')
      .action(lazy('undo', 'reverse'))

  command(root, 'fork', "copy a session's past into a new session, and print its id")
    .argument('<id>', SESSION_ID)
    .addOption(number('--turn <t>', 'up to the end of this turn', 'seq', 'step'))
    .addOption(number('--step <s>', 'up to the end of this step', 'seq'))
    .addOption(number('--seq <s>', 'up to this event'))
    .option('--worktree [dir]', 'give it a worktree, with the files as they were then')
    .action(lazy('undo', 'fork'))
  const undo = reversal('undo', 'take back the file changes of the last turn that made any')
  undo.option('--keep <path>', 'leave this file or folder as it is (repeatable)', repeated)
  reversal('redo', 'take back the last undo')
  onSpan('diff', 'print the file changes of the last turn that made any').action(lazy('undo', 'diff'))
  command(root, 'bisect', 'find the step after which a check fails, in a scratch copy; exit 1 if there is none')
    .argument('<id>', SESSION_ID)
    .requiredOption('--check <command>', 'the test: exit 0 passes', filled)
    .option(
      '--timeout <seconds>',
      'a run that takes longer fails (default: 600, or less if the first is quick)',
      fewSeconds,
    )
    .addOption(choice('--sandbox <state>', 'confine the check (default: on)', ['on', 'off']))
    .action(lazy('bisect', 'bisect'))
  command(root, 'blame', 'name the session, step, model and prompt behind each line that an agent wrote')
    .argument('<file>', 'a text file')
    .action(lazy('blame', 'blame'))
}

function addWorktrees(root: Command, lazy: Lazy): void {
  const group = handingDown(root.command('worktree').description("list, apply or remove this project's worktrees"))
  const named = (name: 'add' | 'diff' | 'apply', description: string): Command =>
    command(group, name, description).argument('<name>', "the worktree's name").action(lazy('worktree', name))
  command(group, 'list', 'list them, with what each has to apply').action(lazy('worktree', 'list'))
  named('add', 'make one, and print its path')
  named('diff', 'print the changes that it has to apply')
  named('apply', 'merge its changes into the project, as one step that undo takes back')
    .option('--dry-run', 'say what would change, and change nothing')
    .option('--force', 'overwrite changes of yours that cannot be merged')
  command(group, 'remove', 'delete worktrees that have nothing to apply')
    .argument('<name...>', "the worktrees' names")
    .option('--force', 'discard their changes')
    .action(lazy('worktree', 'remove'))
}

function addPermissions(root: Command, lazy: Lazy): void {
  reading(root, 'audit', 'list every call, with its intents, its verdict and who decided').action(
    lazy('reports', 'audit'),
  )
  command(
    root,
    'trust',
    "show what this project's config would do, and trust it",
    'report the status; record only with --yes',
  )
    .addOption(new Option('-y, --yes', 'do not ask first').conflicts('revoke'))
    .option('--revoke', 'withdraw the trust')
    .action(lazy('trust', 'trust'))
  const grants = command(root, 'grants', 'list the rules that "always" has saved for this project')
    .option('--all', 'list those of every project')
    .action(lazy('grants', 'list'))
  command(handingDown(grants), 'revoke', 'forget saved rules')
    .argument('[grant...]', 'a rule, or its number in the list')
    .option('--all', 'revoke all of this project')
    .action(lazy('grants', 'revoke'))
}

function addConnections(root: Command, lazy: Lazy): void {
  command(root, 'trace', 'send a session to an OpenTelemetry collector', 'print the spans as OTLP, and send nothing')
    .argument('<id>', SESSION_ID)
    .option('--endpoint <url>', "an OTLP/HTTP collector (default: the telemetry plugin's)")
    .option('--content', 'include prompts, answers, arguments, results and error messages')
    .action(lazy('trace', 'trace'))
  withHarnessFlags(
    withStoreFlag(command(root, 'replay', "run a session again offline, under today's prompt and policy")),
  )
    .argument('[id]', 'a session: its id, a prefix of that, "last", or an exported file (default: last)')
    .option('--live-tools [dir]', 'also run the tools, in a scratch copy of the workspace as it was, or of this folder')
    .option('--mask <regex>', 'with --live-tools: text that may differ, beside durations', repeated)
    .action(lazy('replay', 'replay'))
  withHarnessFlags(
    withStoreFlag(command(root, 'web', 'serve the browser workbench on 127.0.0.1, and print its URL', '')),
  )
    .option('--worktree <name>', WORKTREE)
    .option('--port <n>', 'the port (default: any that is free)', port)
    .option('--no-open', 'do not open a browser')
    .action(lazy('web', 'web'))

  const mcp = root
    .command('mcp')
    .description('add, list, remove or log in to MCP servers')
    .addHelpText('after', MCP_EXAMPLES)
  command(handingDown(mcp), 'add', "add a server to the home's config")
    .argument('<name>', 'its tools are named mcp__NAME__TOOL')
    .argument('<command...>', 'after "--", the command that starts it; or its URL')
    .option('--project', "add it to the workspace's .mcp.json instead")
    .option('-e, --env <name=value>', 'a variable for the command', repeated)
    .option('-H, --header <name:value>', 'a header for the URL', repeated)
    .option('--deferred', "put only its tools' names in the prompt")
    .addHelpText('after', MCP_EXAMPLES)
    .action(lazy('mcp', 'add'))
  withHarnessFlags(command(mcp, 'list', 'connect to each server, and report its state and tools')).action(
    lazy('mcp', 'list'),
  )
  command(mcp, 'remove', "remove a server from the home's config, or else from the project's")
    .argument('<name>', 'as "reprise mcp list" shows it')
    .option('--project', "look only in the project's files")
    .action(lazy('mcp', 'remove'))
  command(mcp, 'login', 'log in to a server in the browser, and store its tokens')
    .argument('<name>', 'as "reprise mcp list" shows it')
    .option('--no-open', 'only print the address to visit')
    .action(lazy('mcpLogin', 'login'))
  command(mcp, 'logout', "forget a server's tokens")
    .argument('<name>', 'as "reprise mcp list" shows it')
    .action(lazy('mcp', 'logout'))

  withHarnessFlags(command(root, 'acp', 'serve an editor over the Agent Client Protocol, on stdio', ''))
    .option('--login', 'do what "reprise login" does instead; an editor adds this to ask for a key')
    .action(lazy('acp', 'acp'))
}

function addSetUp(root: Command, lazy: Lazy): void {
  const plugin = root.command('plugin').description("add, list, enable, disable or remove the home's plugins")
  command(handingDown(plugin), 'add', 'install a plugin if need be, check that it loads, and add it')
    .argument('<plugin>', "a module, a folder, a tarball, or a package of npm's as NAME or NAME@VERSION")
    .option('--id <id>', "its id (default: the plugin's name)")
    .option('--config <json>', 'its config, as a JSON object')
    .action(lazy('plugin', 'change'))
  command(plugin, 'list', "show each plugin's state, and where it comes from").action(lazy('plugin', 'list'))
  for (const [name, description] of Object.entries(PLUGIN_CHANGES))
    command(plugin, name, description).argument('<plugin>', 'its id, path or package').action(lazy('plugin', 'change'))

  const evaluate = withEvalFlags(
    command(root, 'eval', 'give each task of a suite to the model, and score it by its tests'),
  )
    .argument(
      '<dir>',
      'a folder of tasks, each with instruction.md, workspace/ and tests/test.sh; or the polyglot benchmark',
    )
    .action(lazy('eval', 'evalSuite'))
  command(handingDown(evaluate), 'add', 'make a task from a session, and print its folder')
    .argument('<id>', SESSION_ID)
    .requiredOption('--check <command>', 'the test: exit 0 passes', filled)
    .option('--test <path>', 'a file or folder of tests whose name does not say so; repeat for more', repeated)
    .option('-o, --output <dir>', "a new folder (default: tasks/ID in Reprise's home)")
    .action(lazy('evalAdd', 'add'))
  command(root, 'probe', 'test any command-line harness as a black box, with a scripted model')
    .argument('[descriptor...]', 'a YAML file, or reprise (the default), pi, codex, dsh or opencode')
    .addOption(new Option('--markdown', 'report as Markdown').conflicts('json'))
    .option('--only <id>', `take only this measure: ${MEASURE_IDS.join(', ')}`, measure)
    .option('--timeout <seconds>', 'the longest that one run of a harness may take', seconds, 60)
    .action(lazy('probe', 'probe'))
  withHarnessFlags(command(root, 'config', 'print the settings in force, the plugins and their order'))
    .option('--cost', 'print the size of the prompt in each presentation')
    .action(lazy('setup', 'config'))
  command(root, 'login', "check a provider's key and store it; the key is asked for, or read from stdin")
    .argument('[provider]', 'such as deepseek, and never the key; on a terminal, leave it out to pick from a list')
    .option('--no-check', 'store the key without asking the provider')
    .option('--remove', 'forget the stored key')
    .action(lazy('login', 'login'))
  withSetUpFlags(command(root, 'doctor', 'check that all a run needs is in place'))
    .option('--offline', 'do not ask the provider about the key')
    .action(lazy('setup', 'doctor'))
  withSetUpFlags(command(root, 'models', 'list models, with their context windows and prices'))
    .argument('[filter]', 'a part of PROVIDER/MODEL')
    .option('--all', 'include the providers that are not set up')
    .action(lazy('setup', 'models'))
}
