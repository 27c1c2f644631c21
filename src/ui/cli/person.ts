import { Keyboard } from './keyboard.ts'
import type { Progress } from './progress.ts'

/** Several sessions may ask at once, and there is one terminal. */
let lastQuestion: Promise<unknown> = Promise.resolve()

/** Gives `converse` the terminal once it is free. There is no answer with nobody there, or after `signal` has fired. */
export function withPerson<T>(
  signal: AbortSignal,
  progress: Progress,
  converse: (keyboard: Keyboard) => Promise<T>,
): Promise<T | undefined> {
  const answer = lastQuestion.then(async () => {
    const keyboard = Keyboard.open(signal)
    if (!keyboard) return undefined
    const said = await progress.pause(() => converse(keyboard)).finally(() => keyboard.close())
    return signal.aborted ? undefined : said
  })
  lastQuestion = answer.catch(() => {})
  return answer
}
