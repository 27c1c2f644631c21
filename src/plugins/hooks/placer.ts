import { type Agent, isWithin, type Moment, messageOf, oneLine, type PluginContext } from '../../api.ts'
import { type Given, type Placement, place } from '../../core/policy/own-commands.ts'
import { examine } from '../../core/policy/workspace-code.ts'
import type { MachineService } from '../../machine/command.ts'
import { textAt } from '../../machine/inspect.ts'
import { absolutePath, realPath } from '../../machine/paths.ts'
import type { OwnCommand } from '../../machine/process/own-command.ts'
import { shellWord } from '../../machine/process/shell.ts'
import type { Hook } from './table.ts'

type Placed =
  (Pick<OwnCommand, 'command' | 'env' | 'machine'> & { needs: string[]; mayAllow: boolean }) | { refusal: string }

/** Decides where each hook runs, and whether it still is the hook that the user gave. */
export class Placer {
  readonly #ctx: PluginContext
  readonly #writable: readonly string[]
  /** By workspace: for each hook that counts on it, the text of its scripts there before any call. */
  readonly #scripts = new Map<string, Map<Hook, [file: string, text: string | undefined][]>>()
  /** The hooks that were asked about, by session. A second question could wait for the call that waits for it. */
  readonly #asked = new Map<string, Placement>()
  readonly #told = new Set<string>()

  constructor(ctx: PluginContext, table: readonly Hook[], writable: readonly string[]) {
    this.#ctx = ctx
    this.#writable = writable
    ctx.on('agent/opened', ({ agent }) => {
      if (this.#scripts.has(agent.cwd)) return
      const scriptsOf = (hook: Hook): [string, string | undefined][] => {
        const { command, ...around } = this.#given(hook, agent)
        return examine(command, { ...around, cwd: agent.cwd }).scripts.map((file) => [file, textAt(file)])
      }
      const watched = table.filter(({ event, sandbox }) => event === 'PreToolUse' || sandbox === false)
      this.#scripts.set(agent.cwd, new Map(watched.map((hook) => [hook, scriptsOf(hook)])))
    })
  }

  async place(hook: Hook, { agent, signal }: Moment): Promise<Placed> {
    const scripts = this.#scripts.get(agent.cwd)?.get(hook) ?? []
    const changed = hook.origin?.changed ?? scripts.find(([file, text]) => textAt(file) !== text)?.[0]
    if (changed) {
      return {
        refusal: `${changed} has changed. Read it, and ${hook.origin ? 'run "reprise trust" and ' : ''}start Reprise again`,
      }
    }
    const given = this.#given(hook, agent)
    const key = `${agent.id} ${agent.state.settings.mode} ${given.command}`
    const placement: Placement =
      this.#asked.get(key) ??
      (await place(given, this.#ctx.get<MachineService>('machine'), agent, signal).catch((error) => ({
        env: given.env,
        refusal: `could not be placed: ${messageOf(error)}`,
      })))
    const { env, machine, findings, refusal, asked } = placement
    if (asked && !signal.aborted) this.#asked.set(key, placement)
    if (refusal) return { refusal: `it ${refusal}` }
    if (findings && hook.sandbox === undefined) this.#tell(hook, findings, given, agent)
    // Nobody has vouched for a script that a hook of the user's finds in whatever project is open.
    const mayAllow = hook.mayAllow && (hook.origin !== undefined || scripts.length === 0)
    return { command: given.command, env, machine, needs: findings?.needs ?? [], mayAllow }
  }

  #given({ command, origin, sandbox }: Hook, { cwd, state }: Agent): Given {
    const folder = origin?.onlyRestricts ? origin.folder : cwd
    return {
      kind: 'hook',
      command: folder === cwd ? command : `cd ${shellWord(folder)} || exit 126\n${command}`,
      env: { ...this.#ctx.host.env(), CLAUDE_PROJECT_DIR: folder },
      roots: [cwd, ...state.settings.addDirs, ...this.#writable.map((path) => realPath(absolutePath(cwd, path)))],
      home: this.#ctx.host.home,
      sandbox: sandbox ?? (origin ? true : 'if-needed'),
    }
  }

  /** What a hook writes to the sandbox's home is lost to its writer, who must not be left to find that out. */
  #tell(hook: Hook, { doubt, intents }: NonNullable<Placement['findings']>, { roots }: Given, agent: Agent): void {
    const writesOutside = intents.some(
      ({ action, resource }) => action === 'write' && !roots.some((root) => isWithin(resource, root)),
    )
    if (this.#told.has(hook.command) || (hook.origin && !writesOutside)) return
    this.#told.add(hook.command)
    const text =
      `The ${hook.event} hook \`${oneLine(hook.command, 80)}\` runs in the sandbox, since it ${hook.origin ? "is the project's" : doubt}. ` +
      'It cannot write your home or reach your desktop. Give it "sandbox: true" to keep it so, or "sandbox: false" to run it with your rights.'
    agent.notify({ type: 'notice', level: 'warning', text })
  }
}
