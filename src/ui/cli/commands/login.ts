import { createInterface } from 'node:readline'
import { storedKeys } from '../../../app/credentials.ts'
import { withHarness } from '../../../app/harness.ts'
import { knownProvider, logIn, logOut } from '../../../app/login.ts'
import { homeOf } from '../../../app/places.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { visible } from '../../view/visible.ts'
import { type HarnessFlags, harnessOptions } from '../flags.ts'
import { pipedInput } from '../piped-input.ts'
import { jsonLine, print, warn } from '../terminal.ts'

/** Shows `prompt` and reads a line from the terminal on stdin. It gives nothing after Ctrl+C or Ctrl+D. */
function promptFor(prompt: string, { echo }: { echo: boolean }): Promise<string | undefined> {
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

interface LoginFlags extends HarnessFlags {
  check: boolean
  remove?: boolean
}

const CANCELLED = 130

/** `reprise login`. */
export async function login(named: string | undefined, flags: LoginFlags): Promise<number> {
  if (flags.remove) return remove(named, flags)
  return withHarness(harnessOptions(flags), async (harness) => {
    const provider = named ?? (await pick(harness.runtime.providers.ids()))
    if (provider === undefined) return CANCELLED
    const name = visible(knownProvider(harness, provider))
    const key = process.stdin.isTTY
      ? await promptFor(`Paste the key for ${name} (it stays hidden): `, { echo: false })
      : await pipedInput(false)
    if (key === undefined) return CANCELLED
    const { file, warnings } = await logIn(harness, provider, key, { check: flags.check })
    await print(
      flags.json
        ? jsonLine({ provider, file, checked: flags.check, warnings })
        : `The key for ${name} is ${flags.check ? 'valid, and stored' : 'stored, unchecked,'} in ${visible(file)}.\n`,
    )
    for (const warning of warnings) warn(warning)
    return 0
  })
}

/** It reads no config, so that a broken one, or a provider that is gone from it, cannot keep a key stored. */
async function remove(named: string | undefined, { json }: LoginFlags): Promise<number> {
  const home = homeOf(process.env)
  const ids = Object.keys(await storedKeys(home))
  const provider = named ?? (ids.length > 0 ? await pick(ids) : '')
  if (provider === undefined) return CANCELLED
  const removed = await logOut(home, provider)
  if (json) await print(jsonLine({ provider, removed }))
  else if (removed) await print(`The stored key for ${visible(provider)} is forgotten.\n`)
  else await print(ids.length > 0 ? `Keys are stored only for ${visible(ids.join(', '))}.\n` : 'No key is stored.\n')
  return 0
}

async function pick(ids: readonly string[]): Promise<string | undefined> {
  if (!process.stdin.isTTY) {
    throw new RepriseError('USAGE', `name the provider, as in "reprise login PROVIDER": one of ${ids.join(', ')}.`)
  }
  process.stderr.write(ids.map((id, index) => `${String(index + 1).padStart(3)}  ${visible(id)}\n`).join(''))
  for (;;) {
    const answer = await promptFor('Provider, by number or name: ', { echo: true })
    if (answer === undefined || ids.includes(answer)) return answer
    const numbered = ids[Number(answer) - 1]
    if (numbered) return numbered
  }
}
