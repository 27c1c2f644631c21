// A mask is `[secret:NAME:TAG]`. Its tag is a keyed hash of the text that it stands for, so it is stable and tells
// nothing, and then a check of that hash, so that any process can tell a mask from text that only looks like one.
import type { Agent } from './agent.ts'
import { ToolError } from './errors.ts'
import { sha256 } from './hash.ts'
import type { Intent } from './intents.ts'
import type { MachineDriver } from './machine.ts'
import type { PermissionsService } from './services.ts'

const OPENING = '[secret:'
const SHAPE = /\[secret:[\w.-]{1,40}:([\da-f]{12})([\da-f]{4})\]/g

/** A mask in some text. Two with the same `tag` stand for the same thing. */
export interface Mask {
  text: string
  tag: string
  start: number
}

/** What a session and its subagents must not be shown. The machine finds it, and the core masks the log with it. */
export interface Secrets extends Pick<Agent, 'redact' | 'redactOutput' | 'unmask'> {
  /** Masks the providers' keys alone. */
  redactKeys(text: string): string
  /** Masks what has been found so far, without another look. */
  redactKnown(text: string): string
  /** What stands in for a result while a file of secrets is too large to mask. With `file`, only if it is that one. */
  refusal(file?: string): string | undefined
  /** Takes note of what a person or the model has said, which is no secret from them. */
  hear(text: string, byModel?: boolean): void
  /** The same for a stored history. `tell` is called only once a secret turns up, since most runs meet none. */
  hearLater(tell: () => void): void
  // What is about to be logged says when and where it is worth looking.
  beforePrompt(text: string): void
  beforeCall(): void
  beforeDispatch(intents: readonly Intent[]): void
  /** Searches one more folder, in which a subagent works. */
  include(folder: string): void
  /** The search on a plugin's machine. What it finds is masked from then on, as that machine's environment is. */
  elsewhere(driver: MachineDriver): Promise<SecretSearch>
  /** Starts the search again, since the config's credentials or rules have changed. What was found stays masked. */
  renew(): void
  /** Files are looked at only between `open` and `close`. */
  open(): void
  close(): void
}

/** Masking cannot wait for another machine, so that machine has its secrets looked for before it gives out any text. */
export interface SecretSearch {
  /** Takes in what has changed. Unless it must be `thorough`, a look of a moment ago will do. */
  look(thorough: boolean): Promise<void>
  /** The same, and `path` itself, which may hold secrets and lie outside the workspace. */
  beforeRead(path: string): Promise<void>
}

/** What the search for a session's secrets may know of the harness. */
export interface SecretScope {
  agent: Agent
  /** When the session began, in milliseconds since the epoch. */
  startTime(): number
  /** The providers' keys. It is the same array until they change. */
  keys(): readonly string[]
  childEnvironment(): Record<string, string>
  permissions(): PermissionsService | undefined
  warn(text: string): void
}

/** The masks in `text`. */
export function masksIn(text: string): Mask[] {
  if (!text.includes(OPENING)) return []
  return [...text.matchAll(SHAPE)].flatMap(({ 0: mask, 1: tag = '', 2: check, index }) =>
    check === checkOf(tag) ? { text: mask, tag, start: index } : [],
  )
}

/** Fails a call that would use a mask as if it were the value. Restoring it there would let the model encode the value. */
export function refuseMasks(text: string): void {
  const [mask] = masksIn(text)
  if (!mask) return
  const message =
    `${mask.text} is a mask: it stands for a secret that you are not shown, so this call did nothing. ` +
    'A mask works only in write, edit and a patch, in a file that already holds its value. Elsewhere, have the program take ' +
    'the value from its variable or file, copy it with a command that does not print it, or ask the user to put it there.'
  throw new ToolError(message, { code: 'MASKED_SECRET' })
}

export function maskOf(name: string, tag: string): string {
  return `${OPENING}${name.replace(/[^\w.-]+/g, '_').slice(-40) || 'value'}:${tag}${checkOf(tag)}]`
}

function checkOf(tag: string): string {
  return sha256(tag).slice(0, 4)
}
