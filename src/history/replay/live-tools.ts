import type { Plugin } from '../../core/agent/plugin.ts'
import type { Runtime } from '../../core/agent/runtime.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { type Intent, isPathIntent, isWithin } from '../../core/protocol/intents.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import { masksIn } from '../../core/protocol/masks.ts'
import type { Mode } from '../../core/protocol/settings.ts'
import type { ToolCall } from '../../core/protocol/tools.ts'
import { Slots } from '../../core/tools/slots.ts'
import type { Recording } from './recording.ts'

/** The result of such a call depends on when it was cut off. */
const CUT_OFF = ['ABORTED', 'TOOL_TIMEOUT', 'OUTCOME_UNKNOWN']

type Result = EventData['tool/result']

/** The tools that can repeat a call, held to a scratch folder. */
export interface LiveTools {
  /** The call's result, with paths as recorded. Nothing if the call cannot run here. */
  run(call: ToolCall, recorded: Result): Promise<Result | undefined>
  /** A result with every secret spelt alike: a recorded mask may be another home's, or the value itself. */
  comparable(text: string): string
  close(): Promise<void>
}

/** Opens a session with `plugin` and those of today's that may run, under the empty home `home`, so that no other loads. */
export type OpenTools = (place: { cwd: string; home: string; plugin: Plugin; sandbox: boolean }) => Promise<{
  runtime: Runtime
  /** Runs one turn. `deny` comes on top of the config's rules, and all are put through `move`. */
  run(mode: Mode, deny: readonly string[], move: (text: string) => string): Promise<unknown>
  close(): Promise<void>
}>

/** Has a session of its own on `folder` make each call again. */
export async function liveTools(
  { calls }: Recording,
  folder: string,
  home: string,
  open: OpenTools,
): Promise<LiveTools> {
  let pending: { name: string; args: JsonObject } | undefined
  let result: Result | undefined
  let hasConnected = false
  const caller: Plugin = {
    name: 'replay',
    before: ['*'],
    apply(ctx) {
      ctx.tools.guard(({ intents }) => (intents?.every((intent) => staysIn(folder, intent)) ? undefined : 'it leaves'))
      // The call was allowed in the replay itself.
      ctx.on('approval/request', () => ({ answer: 'once' }))
      ctx.on('session/event', ({ type, data, agent }) => {
        if (type === 'permit/decided') hasConnected = true
        if (type !== 'tool/result') return
        // A replay has no network, so such a command's result says nothing.
        result = hasConnected ? undefined : data
        hasConnected = false
        agent.stop({ reason: 'completed' })
      })
      ctx.on('llm/stream', async function* () {
        yield { type: 'block-start', index: 0, kind: 'call', name: pending?.name }
        yield { type: 'delta', index: 0, text: JSON.stringify(pending?.args) }
        yield { type: 'finish', stop: 'calls' }
      })
    },
  }
  const sandbox = [...calls.values()].some(({ dispatched }) =>
    dispatched?.intents?.some(({ action }) => action === 'bash'),
  )
  const session = await open({ cwd: folder, home, plugin: caller, sandbox })
  const oneAtATime = new Slots(1)

  async function run({ name, arguments: given, agent }: ToolCall): Promise<Result | undefined> {
    const { cwd, mode, rules } = agent.state.settings
    const move = (text: string): string => text.replaceAll(cwd, () => folder)
    const args = session.runtime.tools
      .presented(undefined, { cwd: folder })
      .byName.get(name)
      ?.tool.inCopy?.(given, move)
    if (!args) return undefined
    pending = { name, args }
    // Searches leave out what deny rules hide.
    await session.run(mode === 'full' ? mode : 'auto', rules.deny, move)
    const got = result
    result = undefined
    return !got || got.by ? undefined : { ...got, content: got.content.replaceAll(folder, () => cwd) }
  }

  return {
    run: async (call, { code = '' }) => (CUT_OFF.includes(code) ? undefined : oneAtATime.run(() => run(call))),
    comparable(text) {
      const masked = session.runtime.redact(text)
      return masksIn(masked).reduce((rest, mask) => rest.replace(mask.text, '[key]'), masked)
    },
    close: session.close,
  }
}

function staysIn(folder: string, intent: Intent): boolean {
  if (!isPathIntent(intent)) return intent.action === 'bash' && intent.sandboxed === true
  // A word that merely looks like a path is left to the sandbox.
  return isWithin(intent.resource, folder) || intent.scratch === true || intent.operand === 'guessed'
}
