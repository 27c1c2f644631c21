import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { displayPath, realPath } from '../../machine/paths.ts'
import { shellWord } from '../../machine/process/shell.ts'
import { repositoryRoot } from '../../machine/repository.ts'
import type { Outcome } from '../../machine/sandbox/sandbox.ts'

const READ_ONLY = /read-only file ?system|EROFS|resource busy|EBUSY|could not write config file|\.mcp\.json.*directory/i
const OFFLINE =
  /network is unreachable|ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED|connection refused|(could not|couldn't|failed to|unable to) (resolve|connect)|failure (in name resolution|resolving)|name or service not known/i
const REFUSED = /no such file|permission denied|not permitted|ENOENT|EACCES|cannot connect/i
const PRIVILEGED = /no new privileges|operation not permitted/i
const UNTRACKABLE = /^error: (.+): (?:unsupported file type|can only add regular files)/m
const MAX_WORDS = 200

interface Surroundings {
  cwd: string
  network: boolean
  hides(path: string): boolean
}

/** What to tell the model if the sandbox undid something, or probably made the command fail. */
export function sandboxNote(
  { exit, undone, unchecked }: Outcome,
  output: string,
  around: Surroundings,
): string | undefined {
  const list = (paths: string[]): string => paths.map((path) => displayPath(around.cwd, path)).join(', ')
  const masked = maskedFromGit(output, around)
  const cause = exit.code === 0 || masked ? undefined : probableCause(output, around)
  const facts = [
    undone.length > 0 && `The sandbox set aside changes to ${list(undone)}, which could run outside it.`,
    unchecked.length > 0 && `The sandbox could not check ${list(unchecked)}, which could run outside it.`,
    cause && `The sandbox probably caused this: ${cause}.`,
  ].filter(Boolean)
  if (facts.length > 0) facts.push('If it is needed, call again with unsandboxed: true, which asks the user.')
  return [...facts, masked].filter(Boolean).join(' ') || undefined
}

/** Git takes a hidden file that it tracks for a changed one, and then gives up on the whole command. */
function maskedFromGit(output: string, { cwd, hides }: Surroundings): string | undefined {
  const name = UNTRACKABLE.exec(output)?.[1]
  if (!name || !hides(realPath(resolve(repositoryRoot(cwd) ?? cwd, name)))) return undefined
  const pathspec = shellWord(`:(top,literal,exclude)${name}`)
  return (
    `The sandbox hides ${name}, so git takes it for changed and cannot read it. ` +
    `Name the files that you mean, or leave it out, as in: git add -A -- ${pathspec}`
  )
}

function probableCause(output: string, { cwd, network, hides }: Surroundings): string | undefined {
  if (/^(bwrap|nsenter): /.test(output)) return 'it failed to start'
  if (READ_ONLY.test(output))
    return "it lets commands write only in the workspace and $TMPDIR, and not to git's or Reprise's config and hooks"
  const words = output
    .split('\n')
    .filter((line) => REFUSED.test(line))
    .flatMap((line) => line.split(/[\s'"`‘’:,]+/))
    .slice(0, MAX_WORDS)
  const hidden = words.find((word) => {
    const path = resolve(cwd, word)
    return existsSync(path) && hides(realPath(path))
  })
  if (hidden) return `it hides ${hidden}`
  if (!network && OFFLINE.test(output))
    return 'it has no network, and reaches only servers that the same command or a sandboxed job runs'
  return PRIVILEGED.test(output) ? 'it gives commands no privileges' : undefined
}
