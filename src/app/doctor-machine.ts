import { execFile } from 'node:child_process'
import { accessSync, constants, existsSync, rmdirSync, statSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { codeOf, messageOf } from '../core/protocol/errors.ts'
import { findProgram } from '../machine/process/find-program.ts'
import { probe } from '../machine/sandbox/probe.ts'
import { makeTempFolder } from '../machine/temp-folder.ts'
import { credentialsFile } from './credentials.ts'

/** How one thing stands. Unless it is `ok`, `detail` ends with the way out. */
export interface Outcome {
  status: 'ok' | 'warning' | 'failed'
  detail: string
}

const OLDEST_NODE = '20.19'
const PROGRAM_MS = 10_000

export const ok = (detail: string): Outcome => ({ status: 'ok', detail })
export const warning = (detail: string): Outcome => ({ status: 'warning', detail })
export const failed = (detail: string): Outcome => ({ status: 'failed', detail })

export function checkNode(): Outcome {
  const { node } = process.versions
  const recent = node.localeCompare(OLDEST_NODE, 'en', { numeric: true }) >= 0
  return recent ? ok(node) : failed(`${node} is too old. Install Node ${OLDEST_NODE} or later.`)
}

export function checkHome(home: string): Outcome {
  let nearest = home
  while (!existsSync(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest)
  const way = 'Mend that, or set REPRISE_HOME to another folder.'
  if (!statSync(nearest).isDirectory()) return failed(`${nearest} is not a folder. ${way}`)
  try {
    accessSync(nearest, constants.W_OK | constants.X_OK)
  } catch (error) {
    return failed(`${nearest} cannot be written (${codeOf(error)}). ${way}`)
  }
  if (nearest !== home) return ok(`${home} will be made when it is needed`)
  const open = [credentialsFile(home), join(home, 'sessions'), home].filter(
    (path) => (statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o077,
  )
  if (open.length === 0) return ok(home)
  return warning(`other users have access to ${open.join(', ')}. Take it away with "chmod go-rwx".`)
}

export async function checkGit(path: string | undefined, cwd: string): Promise<Outcome> {
  const git = findProgram('git', path, [cwd])
  if (git) return versionOf(git)
  return (
    inWorkspace('git', path, cwd) ?? warning('git is not on PATH, so the agent cannot use a repository. Install it.')
  )
}

export async function checkBash(path: string | undefined, cwd: string): Promise<Outcome> {
  const wider = [path, '/usr/bin', '/bin'].join(delimiter)
  const bash = findProgram('bash', wider, [cwd])
  if (bash) return versionOf(bash)
  return inWorkspace('bash', wider, cwd) ?? warning('bash was not found, so commands run in /bin/sh. Install it.')
}

export async function checkRipgrep(): Promise<Outcome> {
  const found = await import('@vscode/ripgrep').catch(() => undefined)
  if (found) return versionOf(found.rgPath)
  return failed('it is missing, so search cannot work. Install Reprise again, with its optional dependencies.')
}

/** `required`: the user has asked for the sandbox, so that no command runs without it. */
export async function checkSandbox(
  path: string | undefined,
  cwd: string,
  { network, required }: { network: boolean; required: boolean },
): Promise<Outcome> {
  try {
    rmdirSync(makeTempFolder('reprise-doctor-'))
  } catch (error) {
    return failed(messageOf(error))
  }
  const found = await probe(path, [cwd], network)
  if ('kind' in found) return ok(`${found.kind} (${found.program})`)
  return (required ? failed : warning)(`commands cannot be confined: ${found.cause}. ${found.remedy}.`)
}

/** As when the workspace is `/`, where a container starts. */
function inWorkspace(name: string, path: string | undefined, cwd: string): Outcome | undefined {
  const found = findProgram(name, path)
  if (!found) return undefined
  return warning(
    `${found} is not used, since the agent could replace it: the workspace is ${cwd}. Name your project with -C DIR.`,
  )
}

async function versionOf(program: string): Promise<Outcome> {
  try {
    const { stdout } = await promisify(execFile)(program, ['--version'], { cwd: '/', env: {}, timeout: PROGRAM_MS })
    return ok(`${/\d+(\.\d+)+/.exec(stdout)?.[0] ?? 'unknown version'} (${program})`)
  } catch (error) {
    return failed(`${program} does not run (${codeOf(error) ?? 'it failed'}). Install it again.`)
  }
}
