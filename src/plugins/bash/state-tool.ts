import {
  type Agent,
  type Fold,
  isWithin,
  type PluginContext,
  shellWord,
  type Tool,
  type ToolContext,
} from '../../api.ts'
import { type BashValue, Foreground } from './foreground.ts'
import type { Jobs } from './jobs.ts'
import { KeptShell } from './state.ts'
import { leftRunning, scriptFor, stateIn } from './state-script.ts'
import { type BashArgs, bashTool, failToStart, requireFolder } from './tool.ts'

type Args = Pick<BashArgs, 'command' | 'workdir' | 'timeout_ms' | 'unsandboxed'>

/** An `&` that ends a command. One in quotes only costs a look for what was left running. */
const BACKGROUND = /(?<![&|<>;\\])&(?=\s|$|\)|[a-z]+\b(?!=))/
const MAX_REPORT_BYTES = 16_000_000
const WAY_BACK = ' To return to the workspace, start a command with cd and its absolute path.'
const LOST = 'The shell is a new one, in the workspace: its earlier folder, variables and functions are gone.'

/** Registers a `bash` that seems to be one shell. Each command has its own, which is given what the last one left. */
export function registerKeptShell(ctx: PluginContext, jobsOf: (agent: Agent) => Jobs): void {
  const shells = new Map<string, KeptShell>()
  const plain = bashTool(ctx, jobsOf)
  /** Whether the model believes that the shell holds anything. */
  const isUsed: Fold<boolean> = {
    cacheAs: 'isUsed',
    init: () => false,
    apply: (was, { type, data }) => (type === `plugin:${ctx.name}/shell` ? (data as { used: boolean }).used : was),
  }

  function shellOf(agent: Agent): KeptShell {
    const shell = shells.get(agent.id) ?? new KeptShell(agent)
    shells.set(agent.id, shell)
    return shell
  }

  async function execute(args: Args, context: ToolContext): Promise<BashValue> {
    const [{ command }, { agent, signal }] = [args, context]
    const [shell, machine] = [shellOf(agent), ctx.machine.of(agent)]
    const isSandboxed = context.intents?.some(({ sandboxed }) => sandboxed) ?? false
    // That tool words these two refusals.
    if (command.includes('\0') || signal.aborted) return plain.execute({ command }, context)
    if (!isSandboxed) shell.refuseIfNeeded(command)
    // Outside the sandbox, what is left running needs no help to go on.
    const isJob = isSandboxed && process.platform === 'linux' && BACKGROUND.test(command)
    const start = shell.stateFor(args, machine, isSandboxed)
    if (args.workdir && start.cwd) await requireFolder(machine, start.cwd, context)
    const script = scriptFor(command, start, isJob)

    const foreground = new Foreground(context, jobsOf(agent))
    let report: Buffer[] | undefined = []
    let reported = 0
    const onStderr = (chunk: Buffer): void => {
      reported += chunk.length
      if (reported < MAX_REPORT_BYTES) report?.push(chunk)
      const code = isJob ? leftRunning(Buffer.concat(report?.slice(-2) ?? []).toString()) : undefined
      if (code !== undefined) foreground.release(code)
    }
    const onOutput = (chunk: Buffer): void => foreground.hear(chunk)
    const running = await machine.start({ ...script, call: context, isJob, onOutput, onStderr }).catch(failToStart)
    const withheld = isSandboxed ? undefined : shell.withheld()
    let [said, isKept] = ['', false]
    // A command that was stopped may have reported too.
    const value = await foreground.wait(running, args).finally(() => {
      said = Buffer.concat(report ?? []).toString()
      report = undefined
      const state = stateIn(said)
      isKept = state !== undefined
      if (state) shell.keep(state, machine, isSandboxed)
      if (shell.isNew === agent.view(isUsed)) agent.record('shell', { used: !shell.isNew })
    })
    const lost = value.runsOn
      ? 'What it changes in the shell is not kept.'
      : 'The shell is as it was before this command.'
    const note = [value.note, !isKept && lost, withheld].filter(Boolean).join(' ')
    // A sandbox that fails to start says so where the report would be.
    const output = said.includes('\0') ? value.output : value.output + agent.redact(said)
    return { ...value, output, ...(note && { note }) }
  }

  ctx.sessions.fold(isUsed)
  ctx.tools.register<Args, BashValue>({
    ...(plain as Tool<Args, BashValue>),
    description:
      'Runs a command in a bash shell that keeps its folder, variables and functions from call to call. ' +
      'No stdin or terminal. Long output is cut, and saved in a file. Start a server with &.',
    parameters: {
      type: 'object',
      properties: {
        command: { type: 'string' },
        workdir: { type: 'string', description: 'Moves the shell there first' },
        timeout_ms: { type: 'integer', minimum: 1, description: 'Kills it. Default: a job after 2 min' },
        unsandboxed: { type: 'boolean', description: 'Only after the sandbox blocked the command. Asks the user' },
      },
      required: ['command'],
    },
    // Even a command that only reads may move the shell, and the next is judged from there.
    barrier: true,
    intents: (args, { agent }) => shellOf(agent).intents(args, ctx.machine.of(agent)),
    preview(args, { agent }) {
      const { cwd } = shellOf(agent).stateFor(args, ctx.machine.of(agent), false)
      return { kind: 'command', text: cwd ? `cd ${shellWord(cwd)}\n${args.command}` : args.command }
    },
    execute,
  })

  ctx.on('agent/context', ({ agent }) => {
    const { cwd, isNew } = shellOf(agent)
    if (isNew && agent.view(isUsed)) {
      agent.inject(LOST)
      agent.record('shell', { used: false })
    }
    // As standing context, the folder outlasts a compaction.
    if (!cwd && !(`plugin:${ctx.name}/folder` in agent.state.topics)) return
    const wayBack = cwd && !isWithin(cwd, ctx.machine.of(agent).cwd) ? WAY_BACK : ''
    agent.inject(`The shell is now in ${cwd ?? 'the workspace'}.${wayBack}`, { topic: 'folder' })
  })
  ctx.on('agent/closing', ({ agent }) => void shells.delete(agent.id))
}
