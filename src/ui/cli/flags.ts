import { resolve } from 'node:path'
import { type Command, InvalidArgumentError, Option } from 'commander'
import type { ConfigRow } from '../../app/config/index.ts'
import type { HarnessOptions } from '../../app/harness.ts'
import { realFolder } from '../../app/places.ts'
import { MODES, type Mode, PRESENTATIONS, type Presentation } from '../../core/protocol/settings.ts'
import { MEASURE_IDS, type MeasureId } from '../../measure/probe/measure-ids.ts'
import { warn } from './terminal.ts'

/** The flags of every command. */
export interface PlaceFlags {
  cwd?: string
  json?: boolean
  /** Only commands that read sessions have it. */
  store?: string
}

/** The flags that shape a harness. */
export interface HarnessFlags extends PlaceFlags {
  model?: string
  effort?: string
  addDir?: string[]
  mode?: Mode
  allow?: string[]
  ask?: string[]
  deny?: string[]
  sandbox?: 'on' | 'off'
  tools?: Presentation
  allowedTools?: string[]
  plugin?: string[]
  patch?: string[]
  profile?: string[]
  maxSteps?: number
  maxCost?: number
  until?: string
  outputSchema?: string
  drop?: string[]
}

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value]

/** Reads a flag's number, which must be written as `pattern` says, and lie between `least` and `most`. */
function numberFlag(what: string, least = 0, most = Infinity, pattern = /^\d{1,15}$/): (value: string) => number {
  return (value) => {
    if (pattern.test(value) && Number(value) >= least && Number(value) <= most) return Number(value)
    throw new InvalidArgumentError(`It must be ${what}.`)
  }
}

export const wholeNumber = numberFlag('a whole number')
export const port = numberFlag('a whole number up to 65535', 0, 65_535)
export const seconds = numberFlag('a whole number of seconds, from 10 to 99999', 10, 99_999)
export const fewSeconds = numberFlag('a whole number of seconds, from 1 to 99999', 1, 99_999)
const steps = numberFlag('a whole number, 1 or more', 1)
const dollars = numberFlag(
  'an amount of USD above 0, such as 2.50',
  Number.MIN_VALUE,
  Infinity,
  /^\d{0,15}\.?\d{1,15}$/,
)

const HOURS: Record<string, number> = { m: 1 / 60, h: 1, d: 24, w: 7 * 24 }

/** An age in milliseconds. */
export function age(value: string): number {
  const [, amount, unit = ''] = /^(\d{1,6})([mhdw])$/.exec(value) ?? []
  const hours = HOURS[unit]
  if (hours) return Number(amount) * hours * 3_600_000
  throw new InvalidArgumentError('It must be a number of minutes, hours, days or weeks, such as 90m, 12h, 30d or 8w.')
}

export function measure(value: string, earlier: MeasureId[] = []): MeasureId[] {
  const id = MEASURE_IDS.find((each) => each === value)
  if (id) return [...earlier, id]
  throw new InvalidArgumentError(`It must be one of ${MEASURE_IDS.join(', ')}.`)
}

/** An unset shell variable must not turn into a check that always passes. */
export function filled(value: string): string {
  if (value.trim() !== '') return value
  throw new InvalidArgumentError('It must not be empty.')
}

/** A pattern in brackets stays with its name, so that the error can show it whole. */
function toolNames(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...(value.match(/(?:\([^)]*\)|[^\s,])+/g) ?? [])]
}

export function choice(flags: string, description: string, choices: readonly string[]): Option {
  return new Option(flags, description).choices(choices)
}

export function withPlaceFlags(command: Command, json: string): Command {
  command.option('-C, --cwd <dir>', 'the workspace (default: this folder)')
  return json ? command.option('--json', json) : command
}

export function withStoreFlag(command: Command): Command {
  return command.option('--store <url>', "read a fleet's sessions from this postgres:// URL, in place of the home's")
}

/** For a command that rebuilds requests, which takes the codec that made them. */
export function withCodecFlag(command: Command): Command {
  return command.option('--plugin <file-or-package>', "load a plugin that has the session's codec", repeated)
}

export function withHarnessFlags(command: Command): Command {
  return command
    .option('-m, --model <provider/model>', "the model (default: the session's, the config's, or the first with a key)")
    .option('--effort <level>', 'how hard the model thinks, such as off, low, high or max; default takes a choice back')
    .addOption(choice('--mode <mode>', 'what the agent may do without asking (default: auto)', MODES))
    .option('--allow <rule>', 'run matching calls without asking, such as "bash(npm test *)"', repeated)
    .option('--ask <rule>', 'ask before matching calls, in any mode', repeated)
    .option('--deny <rule>', 'refuse matching calls, in any mode', repeated)
    .addOption(
      choice('--sandbox <state>', 'confine commands (default: on where available, off in full)', ['on', 'off']),
    )
    .addOption(
      choice(
        '--tools <how>',
        'offer tools as functions, as an SDK for programs, or both (default: native)',
        PRESENTATIONS,
      ),
    )
    .option('--allowed-tools <names>', 'offer only these tools, such as read,grep, and refuse the rest', toolNames)
    .option('--add-dir <dir>', 'one more folder that counts as part of the workspace', repeated)
    .option('--max-steps <n>', 'stop a turn after this many steps', steps)
    .option('--max-cost <usd>', 'stop a turn once it has cost this much', dollars)
    .option('--until <command>', 'keep the turn going until this command succeeds', filled)
    .option('--output-schema <file>', 'answer with JSON that fits this JSON Schema', filled)
    .option('--plugin <file-or-package>', 'load a plugin', repeated)
    .option('--patch <file>', 'lay a YAML list of plugin rows over the config', repeated)
    .option('--profile <name>', 'the built-in minimal, or the patch $REPRISE_HOME/profiles/NAME.yml', repeated)
    .option('--drop <name>', 'resume without a flag that the session had, such as until or plugin; or all', repeated)
}

/** For a command that runs no turn. It takes any run's flags, and its help names only those that bear on it. */
export function withSetUpFlags(command: Command): Command {
  for (const option of withHarnessFlags(command).options) {
    if (/^--(max-|until|output-schema|drop)/.test(option.long ?? '')) option.hideHelp()
  }
  return command
}

/** A run's flags, which hold for each attempt, and those of the whole evaluation. */
export function withEvalFlags(command: Command): Command {
  const upTo = (most: number): ((value: string) => number) => numberFlag(`a whole number from 1 to ${most}`, 1, most)
  command
    .option('--attempts <n>', 'how often each task is tried', upTo(1000), 1)
    .option('--jobs <n>', 'how many attempts run at once', upTo(64), 4)
    .option('--timeout <seconds>', 'the longest that an attempt may work, and then its tests', upTo(99_999), 1800)
    .option('--budget <usd>', 'stop once all attempts together have cost this much', dollars)
    .option('--fresh', 'start over, and keep no result of an earlier run')
    .addOption(
      new Option('--fleet', "have a fleet's workers make the attempts, with their config and keys")
        // These name files and programs of this machine.
        .conflicts(['harness', 'plugin', 'patch', 'addDir', 'outputSchema']),
    )
    .option(
      '--variant <name>',
      'repeat to compare: default, a profile, or a patch FILE.yml',
      (value, earlier?: string[]) => repeated(filled(value), earlier),
    )
    .option(
      '--harness <name>',
      'compare with another harness: pi, codex, dsh, opencode or a descriptor; repeatable',
      (value, earlier?: string[]) => repeated(filled(value), earlier),
    )
  for (const option of withHarnessFlags(command).options) {
    if (option.long === '--drop' || option.long === '--sandbox') option.hideHelp()
    if (option.long === '--model') option.argParser(repeated).description = 'the model; repeat it to compare models'
  }
  return command
}

/** A run's flags, which hold for each attempt, and those of the whole race. */
export function withRaceFlags(command: Command): Command {
  const said: Record<string, string> = {
    '--model': 'the model; repeat it to race models',
    '--until': 'the check: the first attempt after which it succeeds wins',
    '--max-cost': 'stop once all attempts together have cost this much',
  }
  const attempts = numberFlag('a whole number from 1 to 32', 1, 32)
  command
    .option('--attempts <n>', 'how many run side by side (default: 3, or one for each model)', attempts)
    .option('--pick', 'let all finish, and choose among them')
    .option('-c, --continue', "go on with this folder's last race")
    .option('-r, --resume <id>', 'the same, with the race given')
    .addOption(new Option('--diff <n>', "print an attempt's changes").argParser(steps).conflicts(['apply', 'discard']))
    .addOption(new Option('--apply <n>', 'apply this attempt, and end the race').argParser(steps).conflicts('discard'))
    .option('--force', 'with --apply, overwrite your edits that cannot be merged')
    .option('--discard', 'end the race, and apply nothing')
  for (const option of withHarnessFlags(command).options) {
    option.description = said[option.long ?? ''] ?? option.description
    if (option.long === '--model') option.argParser(repeated)
  }
  return command.option('--no-max-cost', 'with -c, go on without the budget')
}

export function workspaceOfFlags({ cwd = '.' }: PlaceFlags): string {
  return realFolder(cwd, 'Name the workspace with -C DIR.')
}

/** Files named by flags are relative to where the command was typed, whatever the workspace is. */
export function harnessOptions(flags: HarnessFlags, cwd = workspaceOfFlags(flags)): HarnessOptions & { cwd: string } {
  const { model, effort, mode, allow, ask, deny, sandbox, tools, addDir, plugin, patch, profile } = flags
  const rows = goalRows(flags)
  return {
    cwd,
    model,
    effort,
    mode,
    rules: { allow, ask, deny },
    sandbox,
    tools,
    allowedTools: flags.allowedTools,
    addDirs: addDir,
    plugins: plugin?.map((file) => resolve(file)),
    patches: patch?.map((file) => resolve(file)),
    profiles: profile,
    config: rows.length > 0 ? { plugins: rows } : undefined,
    drop: flags.drop,
    onWarning: warn,
  }
}

/** A flag turns its plugin on, whatever the config says: a limit must never be ignored. */
function goalRows({ maxSteps, maxCost, until, outputSchema }: HarnessFlags): ConfigRow[] {
  const configs = {
    limits: { maxSteps, maxCost },
    until: { command: until },
    'output-schema': { file: outputSchema && resolve(outputSchema) },
  }
  return Object.entries(configs).flatMap(([id, config]) => {
    const given = Object.entries(config).filter(([, value]) => value !== undefined)
    return given.length > 0 ? [{ id, disabled: false, config: Object.fromEntries(given) }] : []
  })
}
