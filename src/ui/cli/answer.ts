import type { Answer, Question } from '../../core/protocol/agent.ts'
import { visible, visibleLines } from '../view/visible.ts'
import type { Keyboard } from './keyboard.ts'
import { withPerson } from './person.ts'
import type { Progress } from './progress.ts'
import { type Paint, paintFor } from './terminal.ts'

/** Puts the model's question to the person at the terminal. With none there, or after Ctrl+D, it gives no answer. */
export async function answerOnTerminal(request: Question, progress: Progress): Promise<Answer | undefined> {
  const answer = await withPerson(request.signal, progress, (keyboard) => converse(request, keyboard))
  return answer === undefined ? undefined : { answer, channel: 'terminal' }
}

async function converse(request: Question, keyboard: Keyboard): Promise<string | undefined> {
  const { choices } = request
  const paint = paintFor(process.stderr)
  const how = choices.length > 0 ? `Type a number up to ${choices.length}, or your own answer` : 'Type your answer'
  const hint = `${how}, and then Enter. Ctrl+D lets the model decide.\n`
  let text = `\n${questionLines(request, paint).join('\n')}\n  ${paint.dim(hint)}`
  for (;;) {
    const typed = await keyboard.ask(text, paint.bold('Answer: '))
    if (typed === undefined) return undefined
    const answer = meaningOf(typed, choices)
    if (answer) return answer
    text = hint
  }
}

/** A number picks a choice by its place. One beyond the list is the person's own answer, such as a port. */
function meaningOf(typed: string, choices: readonly string[]): string {
  return (/^\d+$/.test(typed) ? choices[Number(typed) - 1] : undefined) ?? typed
}

function questionLines({ question, choices }: Question, paint: Paint): string[] {
  return [
    `${paint.yellow('?')} ${paint.bold('The model asks')}`,
    // The margin keeps the model's text from passing for our own.
    ...visibleLines(question).map((line) => `  ${paint.dim('│')} ${line}`),
    '',
    ...choices.map((choice, index) => `  ${paint.bold(String(index + 1))}  ${visible(choice)}`),
  ]
}
