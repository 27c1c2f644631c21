import { dirname, join, resolve } from 'node:path'
import { restrictingRules } from '../../../app/config/index.ts'
import { homeOf } from '../../../app/places.ts'
import type { Ran } from '../../../core/protocol/machine.ts'
import { tail } from '../../../core/protocol/text.ts'
import { workspaceOf } from '../../../history/lookup.ts'
import { realPath } from '../../../machine/paths.ts'
import { shellWord } from '../../../machine/process/shell.ts'
import { addTask, listing } from '../../../measure/eval/from-session.ts'
import { configOf, knownSecrets } from '../config.ts'
import { harnessOptions, type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { abortOnInterrupt } from '../interrupts.ts'
import { namedSession } from '../named-session.ts'
import { jsonLine, print, say, warn } from '../terminal.ts'

interface AddFlags extends PlaceFlags {
  check: string
  test?: string[]
  output?: string
}

const OUTPUT_CHARS = 1000

/** `reprise eval add`. Only the task's folder goes to stdout. */
export async function add(name: string, flags: AddFlags): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const { check, test: tests = [], output = join(homeOf(process.env), 'tasks', id) } = flags
  const cwd = (await workspaceOf(store, id)) ?? workspaceOfFlags(flags)
  const rules = restrictingRules(await configOf(cwd))
  const { signal, interrupted } = abortOnInterrupt()
  const order = { store, id, check, tests, rules, signal, folder: realPath(resolve(output)) }
  try {
    const { folder, hidden, notes, before, after } = await addTask({
      ...order,
      keys: await knownSecrets(cwd),
      options: harnessOptions(flags),
    })
    const [passesAtStart, passesAtEnd] = [before.exitCode === 0, after.exitCode === 0]
    const scoring = listing("The session's tests, which score an attempt but are not shown to it", hidden)
    for (const line of [...scoring, ...notes]) say(line)
    if (passesAtStart) warn('The check already passes at the start, so a model that does nothing solves this task.')
    if (!passesAtEnd) warn(`The check fails at the session's end, so perhaps no model can pass it. ${failureOf(after)}`)
    if (passesAtEnd && !passesAtStart) say("The check fails at the start, and passes at the session's end.")
    say(`To try it: reprise eval ${shellWord(flags.output ? folder : dirname(folder))}`)
    await print(flags.json ? jsonLine({ folder, passesAtStart, passesAtEnd, hidden, notes }) : `${folder}\n`)
    return 0
  } catch (error) {
    if (!signal.aborted) throw error
    return interrupted() ?? 130
  }
}

function failureOf({ ending, text, note }: Ran): string {
  const lead = `It ${ending}, in a sandbox that has no ignored files but installed dependencies.`
  return [lead, tail(text.trim(), OUTPUT_CHARS), note].filter(Boolean).join('\n')
}
