import { resolve } from 'node:path'
import { type Command, InvalidArgumentError, Option } from 'commander'
import type { HarnessOptions } from '../app/harness.ts'
import { realFolder } from '../app/places.ts'
import { MODES, type Mode, PRESENTATIONS, type Presentation } from '../protocol/settings.ts'
import { warn } from './terminal.ts'

/** The flags of every command. */
export interface PlaceFlags {
  cwd?: string
  json?: boolean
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
  plugin?: string[]
  patch?: string[]
  profile?: string[]
}

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value]

export function wholeNumber(value: string): number {
  if (/^\d{1,15}$/.test(value)) return Number(value)
  throw new InvalidArgumentError('It must be a whole number.')
}

export function withPlaceFlags(command: Command, json: string | undefined): Command {
  command.option('-C, --cwd <dir>', 'the workspace (default: this folder)')
  return json ? command.option('--json', json) : command
}

export function withHarnessFlags(command: Command): Command {
  return command
    .option('-m, --model <provider/model>', "the model (default: the session's, the config's, or the first with a key)")
    .option('--effort <level>', 'how hard the model thinks, such as off, low, high or max')
    .addOption(new Option('--mode <mode>', 'what the agent may do without asking (default: auto)').choices(MODES))
    .option('--allow <rule>', 'run matching calls without asking, such as "bash(npm test *)"', repeated)
    .option('--ask <rule>', 'ask before matching calls, in any mode', repeated)
    .option('--deny <rule>', 'refuse matching calls, in any mode', repeated)
    .addOption(
      new Option('--sandbox <state>', 'confine commands (default: on where available, off in full)').choices([
        'on',
        'off',
      ]),
    )
    .addOption(
      new Option('--tools <how>', 'as function definitions, as an SDK for programs, or both (default: native)').choices(
        PRESENTATIONS,
      ),
    )
    .option('--add-dir <dir>', 'one more folder that counts as part of the workspace', repeated)
    .option('--plugin <file-or-package>', 'load a plugin', repeated)
    .option('--patch <file>', 'lay a YAML list of plugin rows over the config', repeated)
    .option('--profile <name>', 'the patch $REPRISE_HOME/profiles/NAME.yml', repeated)
}

export function workspaceOfFlags({ cwd = '.' }: PlaceFlags): string {
  return realFolder(cwd, 'Name the workspace with -C DIR.')
}

/** Files named by flags are relative to where the command was typed, whatever the workspace is. */
export function harnessOptions(flags: HarnessFlags, cwd: string): HarnessOptions {
  const { model, effort, mode, allow, ask, deny, sandbox, tools, addDir, plugin, patch, profile } = flags
  return {
    cwd,
    model,
    effort,
    mode,
    rules: { allow, ask, deny },
    sandbox,
    tools,
    addDirs: addDir,
    plugins: plugin?.map((file) => resolve(file)),
    patches: patch?.map((file) => resolve(file)),
    profiles: profile,
    onWarning: warn,
  }
}
