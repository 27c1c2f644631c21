import { createInterface } from 'node:readline/promises'
import { type ApprovalAnswer, codeOf, RepriseError } from 'reprise-harness'
import { userName, visible, visibleLines } from 'reprise-harness/kit'
import { answer, unwoken, type Waiting, waiting } from '../approvals.ts'
import { findTasks } from '../ledger.ts'
import { withEngine } from '../temporal.ts'
import { type Flags, print, say, withFleet } from './output.ts'

interface ApproveFlags extends Flags {
  yes?: boolean
  reject?: boolean
  feedback?: string
}

type Choice = Pick<ApprovalAnswer, 'answer' | 'feedback'>

/** `reprise-fleet approve`: the questions of one task, or of a whole batch. */
export function approve(name: string, flags: ApproveFlags): Promise<number> {
  const { yes, reject, feedback } = flags
  const given: Choice | undefined =
    reject || feedback ? { answer: 'reject', feedback } : yes ? { answer: 'once' } : undefined
  return withFleet(flags, async (db, settings) => {
    const tasks = (await findTasks(db, name)).map(({ id }) => id)
    const questions = await waiting(db, tasks)
    return withEngine(settings, async (engine) => {
      for (const task of await unwoken(db, tasks)) await engine.wake(db, task)
      if (questions.length === 0) say('No approval waits there.')
      for (const question of questions) {
        print(...linesOf(question))
        const choice = given ?? (await choose())
        if (choice === 'quit') return 130
        if (!choice) continue
        const said = { ...choice, channel: 'reprise-fleet', user: userName() }
        const isTaken = await answer(db, question, said, () => engine.wake(db, question.task))
        print(isTaken ? `${choice.answer === 'once' ? 'Allowed' : 'Rejected'}.` : 'Someone else has answered it.', '')
      }
      return questions.length > 0 ? 0 : 1
    })
  })
}

function linesOf({ task, prompt: { name, preview, facts, reason, subagent } }: Waiting): string[] {
  return [
    `${task}${subagent ? `, in its subagent ${subagent}` : ''}: ${visible(name)} needs approval`,
    ...visibleLines(preview.text).map((line) => `  │ ${line}`),
    ...facts.map((fact) => `  ${visible(fact)}`),
    `  Why: ${visible(reason)}`,
  ]
}

/** Nothing leaves it waiting. Ctrl+C and Ctrl+D leave them all. */
async function choose(): Promise<Choice | 'quit' | undefined> {
  if (!process.stdin.isTTY)
    throw new RepriseError('USAGE', 'there is no terminal to ask on. Add --yes, --reject or --feedback TEXT.')
  const lines = createInterface({ input: process.stdin, output: process.stderr })
  try {
    const typed = (await lines.question('Allow? [y, n, or Enter to leave it] ')).trim().toLowerCase()
    if (/^y(es)?$/.test(typed)) return { answer: 'once' }
    if (!/^no?$/.test(typed)) return undefined
    return { answer: 'reject', feedback: (await lines.question('Tell the model, if you like: ')).trim() || undefined }
  } catch (error) {
    if (codeOf(error) !== 'ABORT_ERR') throw error
    say('')
    return 'quit'
  } finally {
    lines.close()
  }
}
