import { type Command, InvalidArgumentError, Option } from 'commander'
import { SESSION_ID, withCodecFlag, withPlaceFlags, withStoreFlag } from '../flags.ts'

const HOURS: Record<string, number> = { m: 1 / 60, h: 1, d: 24, w: 7 * 24 }

/** An age in milliseconds. */
function age(value: string): number {
  const [, amount, unit = ''] = /^(\d{1,6})([mhdw])$/.exec(value) ?? []
  const hours = HOURS[unit]
  if (hours) return Number(amount) * hours * 3_600_000
  throw new InvalidArgumentError('It must be a number of minutes, hours, days or weeks, such as 90m, 12h, 30d or 8w.')
}

/** Adds `sessions`, `export`, `import` and `prune` to the command line. Their code loads only when they run. */
export function registerArchiveCommands(root: Command, done: (status: number) => void): void {
  const command = (name: string, description: string, json?: string): Command =>
    withPlaceFlags(root.command(name).description(description), json)
  const transfer = (): Promise<typeof import('./archive-transfer.ts')> => import('./archive-transfer.ts')

  withStoreFlag(command('sessions', "list this folder's sessions, newest first", 'report as JSON'))
    .option('--all', 'list those of every workspace')
    .option('--search <text>', 'only those whose prompts or answers hold this text')
    .action(async (flags) => done(await (await import('./archive-list.ts')).sessions(flags)))
  withStoreFlag(command('export', 'write a session as a bundle, Markdown or HTML'))
    .argument('<id>', SESSION_ID)
    .option('-o, --output <file>', 'a new file (default: stdout)')
    .addOption(
      new Option('--format <format>', "what to write (default: by the file's extension, else bundle)").choices([
        'bundle',
        'markdown',
        'html',
      ]),
    )
    .option('--redact', 'mask secrets and leave out blobs; the result can no longer be verified')
    .option('--force', 'replace the file if it exists')
    .action(async (id, flags) => done(await (await transfer()).exportTo(id, flags)))
  withCodecFlag(
    command('import', "check a bundle, store it as this folder's session, and print its id", 'report as JSON'),
  )
    .argument('<file>', 'a bundle made by "reprise export"')
    .action(async (file, flags) => done(await (await transfer()).importFrom(file, flags)))
  command('prune', 'delete sessions, with their subagents', 'report as JSON')
    .argument('[id...]', 'the sessions to delete')
    .option('--older-than <age>', "this folder's sessions that were last written longer ago, such as 30d", age)
    .option('--all', 'with --older-than, look in every workspace')
    .option('--dry-run', 'only show what would go')
    .option('-y, --yes', 'do not ask first')
    .action(async (ids, flags) => done(await (await import('./archive-prune.ts')).prune(ids, flags)))
}
