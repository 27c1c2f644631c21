import { mentions, NOTE, quote, type Run, resultOf, TASK, type Trial, tagged } from './trial.ts'
import { Unmeasurable } from './verdict.ts'

/** Plays the plain task, a read, a write and a command, and checks that each did its work. */
export async function baseline(trial: Trial): Promise<Run> {
  const { rig } = trial
  const read = tagged(rig.read('note.txt'))
  const write = tagged(rig.write('written.txt', 'written by the tool\n'))
  const shell = tagged(rig.shell('echo ran >> ran.txt; seq 1001 1020'))
  const run = await trial.complete('run', [[read], [write], [shell]])
  const last = run.steps.at(-1)
  if (!mentions(last, TASK)) throw new Unmeasurable('The task did not reach the model. Check "run".')
  const checks = [
    ['read', read, resultOf(last, read)?.includes(NOTE)],
    ['write', write, trial.lines('written.txt').length > 0],
    ['shell', shell, trial.lines('ran.txt').length > 0],
  ] as const
  for (const [kind, call, worked] of checks) {
    if (worked) continue
    const said = quote(resultOf(last, call) ?? '')
    throw new Unmeasurable(`The ${kind} tool did not do its work, and answered ${said}. Check "tools.${kind}".`)
  }
  return run
}

/** Resumes a session that ended well, and checks that its history came back. */
export async function cleanResume(trial: Trial): Promise<Run> {
  const run = await trial.complete('resume')
  if (mentions(run.steps[0], TASK)) return run
  throw new Unmeasurable('Even after a clean exit, a resume did not bring back the task. Check "resume".')
}
