// The command's side of `reprise eval --fleet`. A worker cannot see the suite, so each job takes its task's files along.

import { randomUUID } from 'node:crypto'
import { cp } from 'node:fs/promises'
import { join } from 'node:path'
import type { HarnessOptions } from '../../app/harness.ts'
import { codeOf, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import type { Result } from '../../core/protocol/eval.ts'
import type { Terms } from './attempt.ts'
import type { Examined } from './examine.ts'
import { copyFiles } from './exercises.ts'
import type { EvalFleet, EvalJob, JobAnswer } from './job.ts'
import type { Ledger } from './ledger.ts'
import { unscored } from './report.ts'
import type { Task } from './suite.ts'
import { ANYWHERE, copyWorkspace } from './workspace.ts'

/** Examines the agent that the workers make of `options`. */
export async function examineOnFleet(
  fleet: EvalFleet,
  { options }: { options: HarnessOptions },
  scope: unknown,
  limit: number | undefined,
  signal: AbortSignal,
): Promise<Examined> {
  if (options.patches?.length) {
    const way = "Put it in the workers' home as profiles/NAME.yml, and give --variant NAME."
    throw new RepriseError('USAGE', `a fleet's workers cannot read ${options.patches[0]}. ${way}`)
  }
  const job = { id: randomUUID(), account: '', options, scope: [fleet.name, scope], budget: { limit, accounts: [] } }
  return taken(await fleet.run(job, signal), 'examined', options)
}

/** Has a worker make an attempt. One that went on after an earlier run was killed is taken up, and not paid for twice. */
export async function attemptOnFleet(
  fleet: EvalFleet,
  task: Task,
  number: number,
  { options, timeoutMs, secret, signal }: Terms,
  ledger: Ledger,
  budget: EvalJob['budget'],
): Promise<Result> {
  const { name, instruction } = task
  const exercise = task.exercise && { ...task.exercise, language: task.exercise.language.name }
  const attempt = { name, instruction, number, timeoutMs, secret, exercise }
  const { account = '', jobs } = ledger.entries
  const slot = `${number} ${name}`
  const run = async (id: string): Promise<JobAnswer> => {
    ledger.save({ jobs: { ...ledger.entries.jobs, [slot]: id } })
    return fleet.run({ id, account, options, budget, attempt }, signal, (folder) => pack(task, folder))
  }
  try {
    const earlier = jobs?.[slot] ? await run(jobs[slot]) : undefined
    const isScored = earlier?.result && earlier.result.status !== 'error'
    return taken(isScored ? earlier : await run(randomUUID()), 'result', options)
  } catch (error) {
    return { ...unscored(name, number), code: codeOf(error) ?? 'INTERNAL', message: messageOf(error) }
  }
}

async function pack(task: Task, folder: string): Promise<void> {
  const { exercise } = task
  if (exercise) return copyFiles(exercise.folder, [...exercise.given, ...exercise.tests], folder)
  await copyWorkspace(task, join(folder, 'workspace'), ANYWHERE)
  await cp(task.tests, join(folder, 'tests'), { recursive: true, dereference: true })
}

function taken<Part extends 'examined' | 'result'>(
  answer: JobAnswer,
  part: Part,
  { onWarning }: HarnessOptions,
): NonNullable<JobAnswer[Part]> {
  for (const text of answer.warnings) onWarning?.(text)
  const value = answer[part]
  if (value) return value
  throw new RepriseError(answer.fault?.code ?? 'INTERNAL', `on a worker: ${answer.fault?.message}`)
}
