import { createInterface } from 'node:readline'

/** Shows `prompt` and reads a line from the terminal on stdin. It gives nothing after Ctrl+C or Ctrl+D. */
export function promptFor(prompt: string, { echo }: { echo: boolean }): Promise<string | undefined> {
  // Made before the prompt shows, so that the terminal's own echo is already off.
  const lines = createInterface({
    input: process.stdin,
    output: echo ? process.stderr : undefined,
    terminal: true,
    historySize: 0,
    prompt,
  })
  if (echo) lines.prompt()
  else process.stderr.write(prompt)
  return new Promise((resolve) => {
    let answer: string | undefined
    lines.on('SIGCONT', () => lines.resume())
    lines.once('line', (line) => {
      answer = line.trim()
      lines.close()
    })
    lines.once('close', () => {
      if (!echo || answer === undefined) process.stderr.write('\n')
      resolve(answer)
    })
  })
}
