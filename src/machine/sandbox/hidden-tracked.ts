import { rmSync, writeFileSync } from 'node:fs'
import { type GitOptions, git, gitArgv } from '../git.ts'
import { textAt } from '../inspect.ts'

/** More would not fit a command line. Git only warns of a hidden folder, whatever it holds. */
const MAX_FILES = 2000

/**
 * Git takes a tracked file that the sandbox hides for a changed one, and gives up on the whole command. So while commands
 * run, the index says to skip those files. `record` lists them, so that the marks go even after a crash.
 */
export class HiddenTracked {
  readonly #options: GitOptions
  readonly #record: string
  #holders = 0
  #work: Promise<unknown> = Promise.resolve()

  constructor(options: GitOptions, record: string) {
    this.#options = options
    this.#record = record
  }

  /** Marks what git tracks of `hidden`. Gives the command that takes the marks away, for a watchdog. */
  async hold(hidden: readonly string[]): Promise<readonly [string, ...string[]] | undefined> {
    this.#holders++
    await this.#inTurn(async () => {
      const files = await this.#listed('H', hidden)
      if (files.length === 0) return
      writeFileSync(this.#record, [...this.#marked(), ...files].join('\0'))
      await git(['update-index', '--skip-worktree', '--', ...files], this.#options)
    })
    const marked = this.#marked()
    return marked.length > 0
      ? gitArgv(['update-index', '--no-skip-worktree', '--', ...marked], this.#options)
      : undefined
  }

  release(): Promise<unknown> {
    this.#holders--
    return this.#inTurn(async () => {
      if (this.#holders > 0 || this.#marked().length === 0) return
      const files = await this.#listed('S', this.#marked())
      const done = await git(['update-index', '--no-skip-worktree', '--', ...files], this.#options)
      if (done !== undefined) rmSync(this.#record, { force: true })
    })
  }

  #marked(): string[] {
    return textAt(this.#record)?.split('\0') ?? []
  }

  async #listed(tag: string, paths: readonly string[]): Promise<string[]> {
    if (paths.length === 0) return []
    const listed = await git(
      ['--literal-pathspecs', 'ls-files', '-tz', '--', ...paths.slice(0, MAX_FILES)],
      this.#options,
    )
    return (listed ?? '')
      .split('\0')
      .flatMap((line) => (line[0] === tag ? line.slice(2) : []))
      .slice(0, MAX_FILES)
  }

  #inTurn(work: () => Promise<void>): Promise<unknown> {
    this.#work = this.#work.then(work, work)
    return this.#work
  }
}
