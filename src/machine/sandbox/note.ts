import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { displayPath } from '../../core/protocol/paths.ts'
import { realPath } from '../paths.ts'
import type { Outcome } from './sandbox.ts'

const READ_ONLY = /read-only file ?system|EROFS|resource busy|EBUSY/i
const REFUSED =
  /no such file|not found|permission denied|not permitted|ENOENT|EACCES|cannot (connect|find|open)|does not (exist|appear)/i
const NEEDS_KEYS =
  /could not read (Username|Password)|Permission denied \(publickey|failed to sign|gh auth login|ENEEDAUTH|unable to locate credentials/i
const PRIVILEGED = /no new privileges|operation not permitted/i
const ENDED_OTHERS = 'What it left running ended with it. To keep a process running, start it as a background job.'
const MAX_WORDS = 200

/** What was found once a command had ended. */
interface Findings extends Outcome {
  /** What there is to say of its connections. */
  connections: string | undefined
  /** What it made at the top of the sandbox's home, other than dot files. */
  strays: readonly string[]
}

interface Surroundings {
  cwd: string
  readOnly: boolean
  sparesGit: boolean
  sharesGit?: boolean
  /** It cannot ask for more. */
  isGuest?: boolean
  hides(path: string): boolean
}

/** What to tell the model if the sandbox undid or refused something, or probably made the command fail. */
export function sandboxNote(found: Findings, output: string, around: Surroundings): string | undefined {
  const { exit, undone, unchecked, connections, strays } = found
  const list = (paths: string[]): string => paths.map((path) => displayPath(around.cwd, path)).join(', ')
  const cause = exit.code === 0 || connections ? undefined : probableCause(output, around)
  const facts = [
    undone.length > 0 && `The sandbox set aside changes to ${list(undone)}, which could run outside it.`,
    unchecked.length > 0 && `The sandbox could not check ${list(unchecked)}, which could run outside it.`,
    strays.length > 0 && `~/${strays.join(', ~/')} is in the sandbox's own home, where the user will not find it.`,
    cause && `The sandbox probably caused this: ${cause}.`,
  ].filter(Boolean)
  if (facts.length > 0 && !around.readOnly && !around.isGuest)
    facts.push('If it is needed, call again with unsandboxed: true, which asks the user.')
  return [connections, found.endedOthers && ENDED_OTHERS, ...facts].filter(Boolean).join(' ') || undefined
}

function probableCause(
  output: string,
  { cwd, readOnly, sparesGit, sharesGit, isGuest, hides }: Surroundings,
): string | undefined {
  if (output.startsWith('bwrap: Exceeded maximum number of arguments'))
    return 'deny rules cover some 3,000 single files or hard links to them, and it can guard no more. The user can deny their whole folder instead'
  if (/^(bwrap|nsenter): /.test(output)) return 'it failed to start'
  if (READ_ONLY.test(output)) {
    if (readOnly) return 'this command may not change the workspace'
    if (sparesGit && output.includes('.git'))
      return 'a background job can change .git only if its command line runs git'
    if (sharesGit && /\.git\b|\bref\b/.test(output))
      return "in a worktree, git may change only the branches reprise/*, and not the user's branches, tags, stash or config"
    return 'it lets commands write only in the workspace, /tmp and caches, and not in toolchains'
  }
  if (NEEDS_KEYS.test(output)) return "it does not have the user's credentials"
  const hidden = output
    .split('\n')
    .filter((line) => REFUSED.test(line))
    .flatMap((line) => line.split(/[\s'"`‘’:,()]+/))
    .slice(0, MAX_WORDS)
    .find((word) => word.length > 1 && existsSync(resolve(cwd, word)) && hides(realPath(resolve(cwd, word))))
  if (hidden && isGuest) return `it hides ${hidden}`
  if (hidden) return `it hides ${hidden}. A command that names a path outside the workspace asks to read it`
  return PRIVILEGED.test(output) ? 'it gives commands no privileges' : undefined
}
