import { type ExecFileOptions, execFile, spawn } from 'node:child_process'
import { isAbsolute, join } from 'node:path'
import { Readable } from 'node:stream'
import { commonDirOf, gitDirOf } from './git-dirs.ts'
import { lineage, textAt, visibleEntry } from './inspect.ts'
import { findProgram } from './process/find-program.ts'

/** A repository's config can name programs. The harness's own calls run outside the sandbox, so they run none. */
const INERT = ['core.fsmonitor=false', 'core.hooksPath=/dev/null', 'status.submoduleSummary=false']
const INERT_FLAGS = ['--no-optional-locks', ...INERT.flatMap((setting) => ['-c', setting])]
/** A partial clone fetches what it lacks, through a program that its config may choose. */
export const OFFLINE = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: 'none' }
const NO_FILTER = ['clean=', 'smudge=', 'process=', 'required=false']

export interface GitOptions {
  /** A real path. */
  cwd: string
  env: Record<string, string>
  signal?: AbortSignal
  timeoutMs: number
}

/**
 * The output of a git command, or nothing if git is missing, fails or takes too long. A submodule has a config of its
 * own, so a command that would enter one needs `--ignore-submodules=all`.
 */
export async function git(args: readonly string[], options: GitOptions): Promise<string | undefined> {
  const filters = mayDefineFilters(options) ? await repositoryFilters(options) : []
  // `-c` cannot spell a name that holds `=` or is not UTF-8.
  if (!filters || filters.some((name) => /[=\uFFFD]/.test(name))) return undefined
  const disabled = filters.flatMap((name) => NO_FILTER.map((setting) => `filter.${name}.${setting}`))
  return run([...disabled.flatMap((setting) => ['-c', setting]), ...args], options)
}

/** The entries of git's config in `cwd`, in order: all, or those of the user's own. A key with no value is true. */
export async function gitConfig(options: GitOptions, scope?: 'global'): Promise<[key: string, value: string][]> {
  if (scope && !mayHaveGlobalConfig(options.env)) return []
  const listed = (await run(['config', ...(scope ? ['--global', '--includes'] : []), '--list', '-z'], options)) ?? ''
  return [...listed.matchAll(/([^\n\0]+)(?:\n([^\0]*))?\0/g)].map(([, key = '', value = 'true']) => [key, value])
}

/** A git command that reads no file of the work tree, to be run from anywhere. Nothing if git is missing. */
export function gitArgv(args: readonly string[], { cwd, env }: GitOptions): [string, ...string[]] | undefined {
  const program = findProgram('git', env.PATH, [cwd])
  return program ? [program, '-C', cwd, ...INERT_FLAGS, ...args] : undefined
}

/** The output, as it comes, of a command that reads only objects and so runs no filter. It ends early if git fails. */
export function startGit(
  args: readonly string[],
  input: readonly string[],
  options: GitOptions,
): { output: Readable; wasKilled: Promise<boolean> } {
  const { timeoutMs, env, signal } = options
  const [program, ...argv] = gitArgv(args, options) ?? []
  if (!program) return { output: Readable.from([]), wasKilled: Promise.resolve(false) }
  const child = spawn(program, argv, { env: { ...env, ...OFFLINE }, signal, stdio: ['pipe', 'pipe', 'ignore'] })
  const timer = setTimeout(() => child.kill(), timeoutMs).unref()
  const wasKilled = new Promise<boolean>((resolve) => {
    child.on('error', () => resolve(true)).on('close', (code) => resolve(code === null || child.killed))
  }).finally(() => clearTimeout(timer))
  child.stdin.on('error', () => {}).end(input.map((line) => `${line}\n`).join(''))
  return { output: child.stdout, wasKilled }
}

async function run(args: readonly string[], options: GitOptions): Promise<string | undefined> {
  const { timeoutMs: timeout, cwd, env, signal } = options
  const [program, ...argv] = gitArgv(args, options) ?? []
  if (!program) return undefined
  const output = outputOf(program, argv, { cwd, env: { ...env, ...OFFLINE }, signal, timeout, maxBuffer: 2 ** 24 })
  return output.then(String, () => undefined)
}

/** What a program writes to stdout. If it fails, the error has its `code`, and for a message what it wrote to stderr. */
export function outputOf(
  program: string,
  args: readonly string[],
  { input, ...options }: ExecFileOptions & { input?: string },
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const child = execFile(
      program,
      args,
      { maxBuffer: 2 ** 30, ...options, encoding: 'buffer' },
      (error, stdout, stderr) =>
        error ? reject(Object.assign(error, { message: stderr.toString().trim() || error.message })) : resolve(stdout),
    )
    child.stdin?.on('error', () => {}).end(input)
  })
}

/** A look at where git would find it, to spare a process. */
function mayHaveGlobalConfig({ GIT_CONFIG_GLOBAL, HOME = '', XDG_CONFIG_HOME }: GitOptions['env']): boolean {
  const files = [`${HOME}/.gitconfig`, `${XDG_CONFIG_HOME || `${HOME}/.config`}/git/config`]
  return GIT_CONFIG_GLOBAL !== undefined || files.some((file) => !isAbsolute(file) || visibleEntry(file))
}

/** Reads every config that git could settle on, to spare a process: it passes over a damaged `.git` to the next. */
function mayDefineFilters({ cwd, env }: GitOptions): boolean {
  if (env.GIT_DIR || env.GIT_COMMON_DIR) return true
  return lineage(cwd).some((folder) => {
    const bare = visibleEntry(join(folder, 'HEAD')) ? [folder] : []
    if (!visibleEntry(join(folder, '.git'))) return bare.some(mentionsFilters)
    const gitDir = gitDirOf(folder)
    return !gitDir || [gitDir, ...bare].some(mentionsFilters)
  })
}

function mentionsFilters(gitDir: string): boolean {
  const config = textAt(join(commonDirOf(gitDir), 'config'))
  if (config === undefined || visibleEntry(join(gitDir, 'config.worktree'))) return true
  return /\[\s*(filter|include)/i.test(config)
}

/** The filters that the repository's own config defines. The user's, such as Git LFS, are left to work. */
async function repositoryFilters(options: GitOptions): Promise<string[] | undefined> {
  // With GIT_CONFIG set, `git config` alone would read another file.
  const { GIT_CONFIG: _, ...env } = options.env
  const listed = await run(['config', '--list', '--name-only', '--show-scope', '-z'], { ...options, env })
  if (listed === undefined) return undefined
  const names = [...listed.matchAll(/([^\0]*)\0([^\0]*)\0/g)]
    .filter(([, scope]) => scope !== 'system' && scope !== 'global')
    .flatMap(([, , key = '']) => /^filter\.(.*)\.[^.]*$/s.exec(key)?.[1] ?? [])
  return [...new Set(names)]
}
