import { execFile } from 'node:child_process'

/** A repository's config can name programs. The harness's own calls run outside the sandbox, so they run none. */
const INERT = ['--no-optional-locks', '-c', 'core.fsmonitor=false', '-c', 'core.hooksPath=/dev/null']

export interface GitOptions {
  cwd: string
  env: Record<string, string>
  signal?: AbortSignal
  timeoutMs: number
}

/** The output of a git command, or nothing if git is missing, fails or takes too long. */
export function git(args: readonly string[], { timeoutMs, ...options }: GitOptions): Promise<string | undefined> {
  return new Promise((resolve) => {
    const limits = { timeout: timeoutMs, maxBuffer: 16 * 1024 * 1024 }
    execFile('git', [...INERT, ...args], { ...options, ...limits }, (error, stdout) =>
      resolve(error ? undefined : stdout),
    )
  })
}
