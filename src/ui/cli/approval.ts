import type { ApprovalAnswer, ApprovalRequest } from '../../core/protocol/tools.ts'
import { userName } from '../../machine/user.ts'
import type { Keyboard } from './keyboard.ts'
import { withPerson } from './person.ts'
import type { Progress } from './progress.ts'
import { questionText } from './question.ts'
import { paintFor } from './terminal.ts'

const CHOICES = new Map<string, ApprovalAnswer['answer'] | 'feedback'>([
  ...['', 'y', 'yes', 'once'].map((word) => [word, 'once'] as const),
  ...['a', 'always'].map((word) => [word, 'always'] as const),
  ...['n', 'no', 'reject'].map((word) => [word, 'reject'] as const),
  ...['f', 'feedback'].map((word) => [word, 'feedback'] as const),
])

/** Puts a request to the person at the terminal. With none there, it gives no answer. */
export async function askOnTerminal(request: ApprovalRequest, progress: Progress): Promise<ApprovalAnswer | undefined> {
  const said = await withPerson(request.call.signal, progress, async (keyboard) =>
    converse((await request.inFull?.()) ?? request, keyboard),
  )
  return said && { ...said, channel: 'terminal', user: userName() }
}

async function converse(request: ApprovalRequest, keyboard: Keyboard): Promise<ApprovalAnswer> {
  const paint = paintFor(process.stderr)
  const canSave = request.grants.length > 0
  const prompt = paint.bold(`Allow? [Y/${canSave ? 'a/' : ''}n/f] `)
  let text = questionText(request, paint, process.stderr)
  for (;;) {
    const typed = await keyboard.ask(text, prompt)
    const choice = typed === undefined ? 'reject' : CHOICES.get(typed.toLowerCase())
    if (choice === 'feedback') {
      return { answer: 'reject', feedback: (await keyboard.line(paint.bold('Tell the model: '))) || undefined }
    }
    if (choice && (choice !== 'always' || canSave)) return { answer: choice }
    text = 'Type one of the letters, and then Enter.\n'
  }
}
