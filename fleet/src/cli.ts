#!/usr/bin/env node
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander'
import { codeOf, messageOf, RepriseError, USAGE_CODES } from 'reprise-harness'
import { say } from './commands/output.ts'
import { settingsOf } from './settings.ts'

const require = createRequire(import.meta.url)
const BATCH = 'a batch\'s id, a unique prefix of it, or "last"'
const WHICH = `a task, as BATCH-N, or a whole batch: ${BATCH}`
/** The commands of `reprise` that take a store. */
const READERS = ['sessions', 'show', 'log', 'request', 'why', 'stats', 'audit', 'verify', 'replay', 'export', 'web']

const whole =
  (most: number) =>
  (value: string): number => {
    if (/^\d+$/.test(value) && Number(value) >= 1 && Number(value) <= most) return Number(value)
    throw new InvalidArgumentError(`It must be a whole number from 1 to ${most}.`)
  }

function amount(value: string): number {
  if (/^\d{0,15}\.?\d{1,15}$/.test(value) && Number(value) > 0) return Number(value)
  throw new InvalidArgumentError('It must be an amount of USD above 0, such as 25.')
}

function program(done: (status: number) => void): Command {
  const root = new Command('reprise-fleet')
    .description('Runs thousands of Reprise sessions on Temporal and Postgres.')
    .version(require('../package.json').version)
    .showHelpAfterError('Run "reprise-fleet --help", or "reprise-fleet COMMAND --help", for the usage.')
    .addHelpText('after', `\nThese are the commands of "reprise", on the fleet's sessions:\n  ${READERS.join(', ')}`)
    .exitOverride()
  const command = (name: string, description: string): Command =>
    root
      .command(name)
      .description(description)
      .option('--store <url>', "the postgres:// URL (default: $REPRISE_FLEET_STORE, else dev's)")
  const slots = new Option('--slots <n>', 'how many tasks a worker runs at once').argParser(whole(10_000)).default(8)
  const json = new Option('--json', 'report as JSON')
  const watch = new Option(
    '--watch',
    'show progress until the batch ends or is paused; exit 1 unless every task completed',
  )

  root
    .command('dev')
    .description('start a local Postgres, a Temporal server and a worker, on loopback')
    .addOption(slots)
    .option('--data <dir>', "the folder for Postgres's files (default: as at the last start)")
    .action(async (flags) => done(await (await import('./commands/dev.ts')).dev(flags)))
  command('worker', 'run tasks; SIGTERM or Ctrl+C drains it')
    .addOption(slots)
    .option('--volume <dir>', 'the folder for clones, which all workers share (default: $REPRISE_FLEET_VOLUME)')
    .action(async (flags) => done(await (await import('./commands/worker.ts')).worker(flags)))
  command('submit', "start a file's tasks as a batch, and print its id")
    .argument('<file>', 'one JSON task a line: {"prompt": "…", "repository": "…"}')
    .option('--name <name>', 'a label; the same tasks under another name are another batch')
    .option('--concurrency <n>', 'how many of its tasks run at once', whole(10_000), 20)
    .option('--budget <usd>', 'stop its tasks once they have cost this much together', amount)
    .option(
      '--heartbeat <seconds>',
      'how long a worker may be silent before its tasks are taken over',
      whole(86_400),
      30,
    )
    .addOption(watch)
    .addOption(json)
    .action(async (file, flags) => done(await (await import('./commands/submit.ts')).submit(file, flags)))
  command('status', "show a batch's progress, and the tasks that need a person")
    .argument('[batch]', BATCH, 'last')
    .addOption(new Option('--all', 'list every batch').conflicts('watch'))
    .addOption(watch)
    .addOption(json)
    .action(async (name, flags) => done(await (await import('./commands/status.ts')).status(name, flags)))
  command('approve', 'show the calls that wait for a person, and answer them')
    .argument('[which]', WHICH, 'last')
    .addOption(new Option('-y, --yes', 'allow them without asking').conflicts(['reject', 'feedback']))
    .option('--reject', 'reject them')
    .option('--feedback <text>', 'reject them, and tell the model what to do instead')
    .action(async (name, flags) => done(await (await import('./commands/approve.ts')).approve(name, flags)))
  const budget = new Option('--budget <usd>', "the batch's new budget, with what it has spent so far").argParser(amount)
  command('retry', 'go on with the tasks that are paused, stranded, failed, at a limit or skipped')
    .argument('[which]', WHICH, 'last')
    .addOption(budget)
    .addOption(watch)
    .addOption(json)
    .action(async (name, flags) => done(await (await import('./commands/retry.ts')).retry(name, flags)))
  command('follow-up', 'give tasks that have ended one more prompt, in the same session and workspace')
    .argument('<which>', WHICH)
    .argument('<prompt>', 'what to do next')
    .option('--failed', 'only those that failed or met a limit')
    .addOption(budget)
    .addOption(watch)
    .addOption(json)
    .action(async (name, prompt, flags) =>
      done(await (await import('./commands/retry.ts')).followUp(name, prompt, flags)),
    )
  command('cancel', 'stop a task, or all of a batch; what they have done is kept')
    .argument('<which>', WHICH)
    .addOption(json)
    .action(async (name, flags) => done(await (await import('./commands/cancel.ts')).cancel(name, flags)))
  command('results', "list each task's outcome and cost, and save its patch")
    .argument('[which]', WHICH, 'last')
    .option(
      '-o, --out <dir>',
      "write manifest.json there, each completed task's TASK.patch, and the others' in incomplete/",
    )
    .option('--json', 'one JSON object a line, with the patch')
    .action(async (name, flags) => done(await (await import('./commands/results.ts')).results(name, flags)))
  command('push', 'make each completed task a branch of its repository, once, with your own git credentials')
    .argument('[which]', WHICH, 'last')
    .option('--branch <name>', "the branch's name; {id} and {name} stand for the task's", 'reprise/{id}')
    .addOption(json)
    .action(async (name, flags) => done(await (await import('./commands/push.ts')).push(name, flags)))
  return root
}

async function main(): Promise<number | undefined> {
  const [, , name = '', ...rest] = process.argv
  if (READERS.includes(name)) {
    // In this very process, so that the URL's password is on no command line.
    const needsNone = rest.some((word) => /^(--store(=|$)|--help$|-h$)/.test(word))
    if (!needsNone) process.argv.splice(3, 0, '--store', settingsOf({}).store)
    const manifest = require.resolve('reprise-harness/package.json')
    require(join(dirname(manifest), require(manifest).bin.reprise))
    return undefined
  }
  let status = 0
  await program((result) => {
    status = result
  }).parseAsync()
  return status
}

function failure(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2
  const code = error instanceof RepriseError ? error.code : 'INTERNAL'
  say(`${code}: ${(code === 'INTERNAL' && error instanceof Error && error.stack) || messageOf(error)}`)
  return (USAGE_CODES as readonly string[]).includes(code) ? 2 : 1
}

process.stderr.on('error', () => {})
process.stdout.on('error', (error) => codeOf(error) === 'EPIPE' || process.exit(failure(error)))
const status = await main().catch(failure)
// A tool that was abandoned may still hold the event loop.
if (status !== undefined) process.stdout.write('', () => process.stderr.write('', () => process.exit(status)))
