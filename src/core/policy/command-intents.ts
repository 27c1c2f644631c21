import type { Agent } from '../protocol/agent.ts'
import { RepriseError, ToolError } from '../protocol/errors.ts'
import type { Intent } from '../protocol/intents.ts'
import type { Machine, Placing } from '../protocol/machine.ts'
import type { PermissionsService } from '../protocol/services.ts'
import type { Awaitable } from '../protocol/tools.ts'
import { boundedGlob } from './shell/glob.ts'
import { analyseCommand, type ShellContext } from './shell/index.ts'

/** How often another machine is asked about one command, and about how many paths in all. */
const MAX_ROUNDS = 12
const MAX_QUESTIONS = 500

/** What a command is read against. */
export interface CommandSite {
  machine: Placing
  permissions: PermissionsService | undefined
}

/** All that a declared command would run, read and write. Only one that `usesMachine` can be put in the sandbox. */
export async function commandIntents(
  declared: Intent,
  agent: Agent,
  { machine, permissions }: CommandSite,
  usesMachine: boolean,
): Promise<readonly Intent[]> {
  const { resource: command, unsandboxed = false } = declared
  const isSandboxed = usesMachine && (await machine.isSandboxed().catch(refuse))
  const cwd = declared.cwd === undefined ? machine.cwd : await machine.realPath(declared.cwd)
  const env: Record<string, string> = { ...machine.environment(isSandboxed && !unsandboxed), PWD: cwd }
  const shell = { cwd, env, inherits: declared.inherits, home: env.HOME || machine.home }
  const analysed = await (declared.typed
    ? analyseTyped(machine, command, declared.typed, shell)
    : analyseOn(machine, command, shell))
  if (declared.typed?.mayDiffer) analysed.push({ action: 'bash', resource: command, opaque: true })
  // Starting in a folder is judged like `cd` there.
  if (cwd !== machine.cwd && !declared.typed) analysed.push({ action: 'read', resource: cwd, operand: 'known' })
  const intents = isSandboxed ? await machine.place(command, analysed, unsandboxed) : analysed

  const guarded = await Promise.all(
    intents.map(
      async ({ recursive, scratch, resource }) =>
        (recursive &&
          !scratch &&
          permissions?.guardedBelow(agent, machine, await machine.realPath(resource), recursive)) ||
        [],
    ),
  )
  return [
    ...(declared.opaque ? [{ action: 'bash', resource: command, opaque: true }] : []),
    ...intents,
    ...[...new Set(guarded.flat())].map((resource): Intent => ({ action: 'read', resource, operand: 'known' })),
  ]
}

/** Typed text may go on with an earlier quote or here-document, so what it adds to the whole counts too. */
async function analyseTyped(
  machine: Machine,
  text: string,
  { earlier, intoShell }: NonNullable<Intent['typed']>,
  shell: Omit<ShellContext, 'glob' | 'exists'>,
): Promise<Intent[]> {
  const [alone, before, whole] = await Promise.all([
    analyseOn(machine, text, { ...shell, earlier }),
    intoShell ? analyseOn(machine, earlier, shell) : [],
    intoShell ? analyseOn(machine, earlier + text, shell) : [],
  ])
  // A program may take the line that opens a quote, and leave the next to the shell.
  const lines = text.trim().includes('\n') ? text.split('\n').filter((line) => line.trim()) : []
  const apart = await Promise.all(lines.map((line) => analyseOn(machine, line, shell)))
  const commands = apart.flat().filter(({ action, opaque }) => action === 'bash' && !opaque)
  const known = new Set(before.map((intent) => JSON.stringify(intent)))
  const added = whole.filter((intent) => !known.has(JSON.stringify(intent)))
  const all = new Map([...alone, ...added, ...commands].map((intent) => [JSON.stringify(intent), intent]))
  // No answer is sure to change nothing. And what another program is told need not parse, as with `python -c`.
  return [...all.values()].map(({ readOnly: _, opaque, ...intent }) => ({
    ...intent,
    resource: intent.resource.trim() ? intent.resource : '(a key)',
    ...(opaque && intoShell && { opaque }),
  }))
}

/** The analysis cannot wait. So where a machine answers later, it goes on with a guess, and is made again with the answers. */
async function analyseOn(
  machine: Machine,
  command: string,
  shell: Omit<ShellContext, 'glob' | 'exists'>,
): Promise<Intent[]> {
  const answers = new Map<string, unknown>()
  let awaited: Promise<unknown>[] = []
  let questions = 0
  function known<T>(key: string, guess: T, ask: () => Awaitable<T>): T {
    if (answers.has(key)) return answers.get(key) as T
    if (questions >= MAX_QUESTIONS) throw new Error('The analysis takes this for a command that it cannot follow.')
    const answer = ask()
    if (!(answer instanceof Promise)) return answer
    questions++
    answers.set(key, guess)
    awaited.push(answer.then((value) => answers.set(key, value)))
    return guess
  }
  const exists = (path: string): boolean => known(`exists ${path}`, false, () => machine.exists(path))
  const namesIn = (folder: string): string[] =>
    known(`list ${folder}`, [], () => machine.list(folder)).map(({ name }) => name)
  const isThere = (path: string): boolean => {
    // A dangling symlink matches too, and a redirect would write where it leads.
    const cut = path.lastIndexOf('/') + 1
    return exists(path) || namesIn(path.slice(0, cut)).includes(path.slice(cut))
  }
  for (let round = 1; ; round++) {
    const intents = analyseCommand(command, { ...shell, exists, glob: boundedGlob(namesIn, isThere) })
    if (awaited.length === 0) return intents
    await Promise.all(awaited)
    awaited = []
    if (round === MAX_ROUNDS) return [...intents, { action: 'bash', resource: command, opaque: true }]
  }
}

function refuse(error: unknown): never {
  throw error instanceof RepriseError ? new ToolError(error.message, { code: error.code, cause: error }) : error
}
