import { type Command, Option } from 'commander'
import { SESSION_ID, wholeNumber, withPlaceFlags } from '../flags.ts'

/** Adds `fork`, `undo`, `redo` and `diff` to the command line. Their code loads only when they run. */
export function registerUndoCommands(root: Command, done: (status: number) => void): void {
  const actions = (): Promise<typeof import('./undo.ts')> => import('./undo.ts')
  const number = (flags: string, description: string, ...rivals: string[]): Option =>
    new Option(flags, description).argParser(wholeNumber).conflicts(rivals)
  const onSession = (name: string, description: string): Command =>
    withPlaceFlags(root.command(name).description(description), 'report as JSON').argument('<id>', SESSION_ID)
  const onSpan = (name: string, description: string): Command =>
    onSession(name, description)
      .addOption(number('--turn <t>', 'this turn, counted from 1', 'step'))
      .addOption(number('--step <s>', 'this step, counted from 1 through the session'))

  onSession('fork', "copy a session's past into a new session, and print its id")
    .addOption(number('--turn <t>', 'up to the end of this turn', 'seq', 'step'))
    .addOption(number('--step <s>', 'up to the end of this step', 'seq'))
    .addOption(number('--seq <s>', 'up to this event'))
    .option('--worktree [dir]', 'give it a new folder, with the files as they were then')
    .action(async (id, flags) => done(await (await actions()).fork(id, flags)))
  for (const [name, description] of [
    ['undo', 'take back the file changes of the last turn that made any'],
    ['redo', 'take back the last undo'],
  ] as const) {
    const command = onSpan(name, description)
      .option('--dry-run', 'say what would change, and change nothing')
      .option('--force', 'overwrite later changes that cannot be merged')
      .action(async (id, flags) => done(await (await actions()).reverse(name, id, flags)))
    if (name === 'undo')
      command.option('--keep <path>', 'leave this file or folder as it is (repeatable)', (path, all: string[] = []) => [
        ...all,
        path,
      ])
  }
  onSpan('diff', 'print the file changes of the last turn that made any').action(async (id, flags) =>
    done(await (await actions()).diff(id, flags)),
  )
}
