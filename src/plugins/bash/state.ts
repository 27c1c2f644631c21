import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import {
  type Agent,
  blobFolder,
  type Intent,
  isWithin,
  type Machine,
  messageOf,
  ToolError,
  writePrivateJson,
} from '../../api.ts'
import { keyOf, type Setting, type ShellState } from './state-script.ts'
import type { BashArgs } from './tool.ts'

/** A command that first moves to an absolute folder. */
const MOVES_FIRST = /^\s*cd\s+['"]?\/[^;&|\n]*(&&|;|\n|$)/

/** What one session's commands have left in its shell. Values may be secrets, so it is kept beside the log and not in it. */
export class KeptShell {
  readonly #agent: Agent
  #state: ShellState

  constructor(agent: Agent) {
    this.#agent = agent
    this.#state = this.#load()
  }

  /** Absent in the workspace. */
  get cwd(): string | undefined {
    return this.#state.cwd
  }

  get isNew(): boolean {
    return this.#state.cwd === undefined && this.#state.settings.length === 0
  }

  /** What `command` starts with. Outside the sandbox, that is nothing that was set inside. */
  stateFor({ command, workdir }: BashArgs, machine: Machine, isSandboxed: boolean): ShellState {
    const { cwd } = this.#state
    const settings = this.#state.settings.filter(({ sandboxed }) => isSandboxed || !sandboxed)
    if (workdir)
      return { cwd: machine.absolute(cwd && !/^[/~]/.test(workdir) ? `${cwd}/${workdir}` : workdir), settings }
    // There must be a way out of a folder that may not be read.
    const isLeft = cwd !== undefined && !isWithin(cwd, machine.cwd) && MOVES_FIRST.test(command)
    return { cwd: isLeft ? undefined : cwd, settings }
  }

  /** Has `command` judged as if one line had entered the folder, made the settings and run it. */
  async intents(args: BashArgs, machine: Machine): Promise<Intent[]> {
    const { command, unsandboxed } = args
    // A sandbox that cannot be had is reported when the command is placed.
    const isSandboxed = !unsandboxed && (await machine.isSandboxed().catch(() => false))
    if (!isSandboxed) this.refuseIfNeeded(command)
    const { cwd, settings } = this.stateFor(args, machine, isSandboxed)
    const inherits = settings.filter(({ isInert }) => !isInert)
    return [{ action: 'bash', resource: command, unsandboxed, cwd, inherits }]
  }

  /** Without its variable, `rm -r "$OUT"/*` means something else. So a command outside may not name what was set inside. */
  refuseIfNeeded(command: string): void {
    const words = new Set(command.split(/[\s;&|()<>`]+/))
    const isNamed = ({ kind, name }: Setting): boolean =>
      kind === 'variable'
        ? new RegExp(`\\$\\{?[#!]?${name}\\b`).test(command) &&
          !new RegExp(`\\b${name}=|\\b(for|read( -\\w+)*) ${name}\\b`).test(command) &&
          name !== 'PATH'
        : words.has(name) && !command.includes(`${name}()`)
    const names = this.#state.settings.flatMap((each) => (each.sandboxed && isNamed(each) ? each.name : []))
    if (names.length === 0) return
    throw new ToolError(
      `Nothing ran: this command would run outside the sandbox, without what was set inside (${names.join(', ')}). Set that in the same command.`,
    )
  }

  /** What to tell the model of the settings that a command outside the sandbox did not get. */
  withheld(): string | undefined {
    const names = this.#state.settings.flatMap(({ sandboxed, exported, name }) =>
      sandboxed && exported && name !== 'OLDPWD' ? name : [],
    )
    if (names.length > 0) return `It ran outside the sandbox, without what was set inside: ${names.join(', ')}.`
    return undefined
  }

  /** Takes the state in which a command ended. */
  keep(found: ShellState, machine: Machine, isSandboxed: boolean): void {
    const before = this.#state.settings
    const keys = new Set(found.settings.map(keyOf))
    const clean = new Set(before.flatMap(({ sandboxed, code }) => (sandboxed ? [] : code)))
    const settings = isSandboxed
      ? found.settings.map((each) => (clean.has(each.code) ? each : { ...each, sandboxed: true }))
      : [...found.settings, ...before.filter((each) => each.sandboxed && !keys.has(keyOf(each)))]
    const state = { cwd: found.cwd === machine.cwd ? undefined : (found.cwd ?? this.cwd), settings }
    if (JSON.stringify(state) === JSON.stringify(this.#state)) return
    this.#state = state
    try {
      const file = this.#file()
      if (file) writePrivateJson(file, state)
    } catch (error) {
      const text = `The shell's state could not be saved for a resume: ${messageOf(error)}`
      this.#agent.notify({ type: 'notice', level: 'warning', text })
    }
  }

  /** In the session's folder, which the sandbox hides and which goes with the session. */
  #file(): string | undefined {
    const blobs = blobFolder(this.#agent.blobs)
    return blobs && join(dirname(blobs), 'shell.json')
  }

  #load(): ShellState {
    try {
      const { cwd, settings } = JSON.parse(readFileSync(this.#file() ?? '', 'utf8')) as ShellState
      return { cwd, settings: [...settings] }
    } catch {
      return { cwd: undefined, settings: [] }
    }
  }
}
