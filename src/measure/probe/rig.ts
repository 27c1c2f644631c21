import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { attempt } from '../../core/protocol/attempt.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { Exit } from '../../core/protocol/machine.ts'
import { within } from '../../core/protocol/signals.ts'
import { outputOf } from '../../machine/git.ts'
import { findProgram } from '../../machine/process/find-program.ts'
import { plainText } from '../../machine/process/plain-text.ts'
import type { RunningProcess } from '../../machine/process/running.ts'
import { ProcessScope } from '../../machine/process/scope.ts'
import { membersOf } from '../../machine/process/tree.ts'
import { makeTempFolder } from '../../machine/temp-folder.ts'
import type { ScriptedCall } from '../testing/script.ts'
import { type Descriptor, fill, fillDeep, type HookTemplate, type Texts, type Values, valuesOf } from './descriptor.ts'

/** A harness that was started. */
export interface Launch {
  pid: number
  exit: Promise<Exit>
  /** Its stdout and stderr so far. */
  output(): string
  /** Kills it and all that it started, with no chance to tidy up. */
  crash(): Promise<void>
}

const USUAL_PATH = '/usr/bin:/bin'
const REMOVE_FOLDER = `(root) => process.getBuiltinModule('node:fs').rmSync(root, { recursive: true, force: true })`

/** A described harness in a fresh home and repository, pointed at the model at `url`. */
export class Rig {
  readonly root = makeTempFolder('probe-')
  readonly home = join(this.root, 'home')
  readonly repo = join(this.root, 'repo')
  readonly descriptor: Descriptor
  readonly #scope = new ProcessScope(REMOVE_FOLDER)
  readonly #values: Values
  readonly #hookArgs: string[] = []
  // Nothing else is inherited, so no key, proxy or setting of the user's reaches a harness.
  readonly #env: Record<string, string> = {
    PATH: process.env.PATH ?? USUAL_PATH,
    HOME: this.home,
    TMPDIR: join(this.root, 'tmp'),
    LANG: 'C.UTF-8',
    NO_COLOR: '1',
  }

  private constructor(descriptor: Descriptor, url: string) {
    this.descriptor = descriptor
    this.#values = { ...valuesOf(descriptor), url, model: 'm', window: 10_000_000, home: this.home, repo: this.repo }
    this.#scope.note(this.root)
  }

  /** Makes the folders, with `files` committed in the repository. The caller must `close` it. */
  static async prepare(descriptor: Descriptor, url: string, files: Texts = {}): Promise<Rig> {
    const rig = new Rig(descriptor, url)
    try {
      for (const name of ['home', 'repo', 'tmp']) mkdirSync(join(rig.root, name))
      for (const [name, text] of Object.entries(files)) rig.put(name, text)
      await rig.#commit()
      rig.#install(descriptor, rig.#values)
      return rig
    } catch (error) {
      await rig.close()
      throw error
    }
  }

  /** Writes a file of the repository. */
  put(name: string, text: string): void {
    writeFile(join(this.repo, name), text)
  }

  /** Installs a hook for later launches. It is to add a line to the file `seen` whenever it is consulted. */
  installHook(hook: HookTemplate, place: number, seen: string): void {
    const values = { ...this.#values, place, seen }
    this.#install(hook, values)
    this.#hookArgs.push(...(hook.args ?? []).map((arg) => fill(arg, values)))
  }

  /** Starts a new session on `task`, or goes on in the last one. */
  async launch(how: 'run' | 'resume', task: string): Promise<Launch> {
    const command = this.descriptor[how]
    if (!command) throw new RepriseError('NO_RESUME', `The descriptor of ${this.descriptor.name} has no "resume".`)
    return this.#start(command, { ...this.#values, task })
  }

  /** The version that the harness prints, if it does within `limitMs`. It throws `NOT_INSTALLED` if there is none to ask. */
  async version(limitMs = 60_000): Promise<string | undefined> {
    const launch = await this.#start(this.descriptor.version, this.#values)
    if ((await within(launch.exit, limitMs))?.code !== 0) return undefined
    return /\d+\.\d+[\w.+-]*/.exec(launch.output())?.[0] ?? (launch.output().trim().split('\n')[0] || undefined)
  }

  /** A call that reads a file of the repository, in the harness's own words. */
  read(name: string): ScriptedCall {
    return this.#call('read', { path: join(this.repo, name) })
  }

  write(name: string, content: string): ScriptedCall {
    return this.#call('write', { path: join(this.repo, name), content })
  }

  shell(command: string, seconds = 120): ScriptedCall {
    return this.#call('shell', { command, seconds, milliseconds: seconds * 1000 })
  }

  /** Ends every process that was started here, and removes the folders. */
  async close(): Promise<void> {
    await this.#scope.close()
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 })
  }

  #call(kind: keyof Descriptor['tools'], values: Values): ScriptedCall {
    const tool = this.descriptor.tools[kind]
    return { name: tool.name, arguments: fillDeep(tool.arguments, { ...this.#values, ...values }) as object }
  }

  #install({ files = {}, env = {} }: HookTemplate, values: Values): void {
    for (const [name, text] of Object.entries(files)) writeFile(join(this.home, fill(name, values)), fill(text, values))
    for (const [name, text] of Object.entries(env)) this.#env[name] = fill(text, values)
  }

  async #commit(): Promise<void> {
    const git = findProgram('git', this.#env.PATH)
    if (!git) return
    const author = ['-c', 'user.name=Probe', '-c', 'user.email=probe@example.org']
    const options = { cwd: this.repo, env: { ...this.#env, GIT_CONFIG_NOSYSTEM: '1' } }
    for (const args of ['init -q', 'add .', 'commit -q --allow-empty -m Start']) {
      await outputOf(git, [...author, ...args.split(' ')], options)
    }
  }

  async #start(command: readonly string[], values: Values): Promise<Launch> {
    const [name = '', ...args] = command.flatMap((arg) => (arg === '{{hooks}}' ? this.#hookArgs : fill(arg, values)))
    const running = await this.#scope.start({ argv: [programFor(name), ...args], cwd: this.repo, env: this.#env })
    return {
      pid: running.pid,
      exit: running.exit,
      output(): string {
        const { head, tail } = running.output.kept()
        return plainText(`${head}${tail}`)
      },
      crash: () => crash(running),
    }
  }
}

/** The program that a descriptor's command starts with. It throws `NOT_INSTALLED`. */
export function programFor(name: string): string {
  const program = findProgram(name, name.startsWith('/') ? '/' : (process.env.PATH ?? USUAL_PATH))
  if (!program) throw new RepriseError('NOT_INSTALLED', `"${name}" was not found. ${wayToFind(name)}`)
  return program
}

function wayToFind(program: string): string {
  if (program.startsWith('/')) return 'Check the path, and that the file is executable.'
  if (program.includes('/')) return 'For a program beside the descriptor, start its path with {{folder}}/.'
  return 'Install it, and put it on PATH.'
}

export function writeFile(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true })
  // A hook may be a script.
  writeFileSync(file, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 })
}

async function crash(running: RunningProcess): Promise<void> {
  const known = [...running.known]
  const members = membersOf({ mark: 'unmarked', since: known[0]?.start ?? 0, known, sessions: [] })
  // All are stopped first, or one might see another die and record it.
  for (const signal of ['SIGSTOP', 'SIGKILL']) {
    // One may have ended by itself.
    for (const { pid } of members) attempt(() => process.kill(pid, signal))
  }
  await running.terminate()
}
