import { cpSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Plugin } from '../../core/agent/plugin.ts'
import type { EventData } from '../../core/protocol/events.ts'
import { type Intent, isPathIntent, isWithin } from '../../core/protocol/intents.ts'
import type { JsonObject } from '../../core/protocol/json.ts'
import type { ToolCall } from '../../core/protocol/tools.ts'
import { memoryStore } from '../../core/session/memory-store.ts'
import { Slots } from '../../core/tools/slots.ts'
import type { ProviderDirectory } from '../../core/wire/directory.ts'
import { MASK_KEY_FILE, masksIn } from '../../machine/secrets/mask.ts'
import type { LoadedConfig } from '../config/index.ts'
import { createHarness, type Site } from '../harness.ts'
import { besideTools } from './cast.ts'
import type { Recording } from './recording.ts'

/** The tools whose reach is known, and can be held to a folder. */
const LIVE_TOOLS = ['read', 'write', 'edit', 'grep', 'glob', 'bash']
/** The result of such a call depends on when it was cut off. */
const CUT_OFF = ['ABORTED', 'TOOL_TIMEOUT', 'OUTCOME_UNKNOWN']
const PLACE_ARGUMENTS = ['file_path', 'path', 'command', 'pattern']
const NOWHERE = { protocol: 'openai-chat', baseUrl: 'http://127.0.0.1' }

type Result = EventData['tool/result']

/** The built-in tools, held to a scratch folder. */
export interface LiveTools {
  /** The call's result, with paths as recorded. Nothing if the call cannot run here. */
  run(call: ToolCall, recorded: Result): Promise<Result | undefined>
  /** A result with every secret spelt alike: a recorded mask may be another home's, or the value itself. */
  comparable(text: string): string
  close(): Promise<void>
}

/** Opens a session of its own on `folder`, under the empty home `home`, so that no config or plugin of a user's loads. */
export async function liveTools(
  recording: Recording,
  { folder, home }: { folder: string; home: string },
  site: Site,
  config: LoadedConfig,
  providers: ProviderDirectory,
): Promise<LiveTools> {
  let pending: { name: string; args: JsonObject } | undefined
  let result: Result | undefined
  let hasConnected = false
  const caller: Plugin = {
    name: 'replay',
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
  const runsCommands = [...recording.calls.values()].some(({ call, dispatched }) => dispatched && call.name === 'bash')
  // The recorded calls hold masks, which mean something only under the key that made them, and with their values known.
  if (existsSync(join(site.home, MASK_KEY_FILE))) cpSync(join(site.home, MASK_KEY_FILE), join(home, MASK_KEY_FILE))
  const keyed = providers.keys().map((apiKey, at) => [`key-${at}`, { ...NOWHERE, apiKey }])
  const harness = await createHarness({
    home,
    cwd: folder,
    env: providers.childEnvironment(),
    store: memoryStore(),
    model: 'replay/none',
    sandbox: runsCommands ? 'on' : 'off',
    allowedTools: LIVE_TOOLS.filter((name) => runsCommands || name !== 'bash'),
    plugins: [caller],
    config: {
      providers: { replay: NOWHERE, ...Object.fromEntries(keyed) },
      plugins: besideTools().map((id) => ({ id, disabled: true })),
      sandbox: { hidden: [site.home, ...(config.sandbox?.hidden ?? [])] },
    },
    onWarning() {},
  })
  const session = await harness.start().catch(async (error) => {
    await harness.close()
    throw error
  })
  const oneAtATime = new Slots(1)

  async function run({ name, arguments: args, agent }: ToolCall): Promise<Result | undefined> {
    const { cwd, mode, rules } = agent.state.settings
    const moved = (text: string): string => text.replaceAll(cwd, () => folder)
    // Searches leave out what these hide.
    const deny = [...rules.deny, ...config.rules.flatMap(({ kind, rule }) => (kind === 'deny' ? rule : []))]
    session.configure({ mode: mode === 'full' ? mode : 'auto', rules: { deny: deny.map(moved) } })
    const entries = Object.entries(args).map(([key, value]) => [
      key,
      PLACE_ARGUMENTS.includes(key) && typeof value === 'string' ? moved(value) : value,
    ])
    pending = { name, args: Object.fromEntries(entries) }
    await session.run('Call it.')
    const got = result
    result = undefined
    return !got || got.by ? undefined : { ...got, content: got.content.replaceAll(folder, () => cwd) }
  }

  return {
    async run(call, recorded) {
      const { run_in_background, unsandboxed } = call.arguments
      const isCutOff = CUT_OFF.includes(recorded.code ?? '')
      if (!LIVE_TOOLS.includes(call.name) || run_in_background || unsandboxed || isCutOff) return undefined
      return oneAtATime.run(() => run(call))
    },
    comparable(text) {
      const masked = harness.runtime.redact(text)
      return masksIn(masked).reduce((rest, mask) => rest.replace(mask.text, '[key]'), masked)
    },
    close: () => harness.close(),
  }
}

function staysIn(folder: string, intent: Intent): boolean {
  if (!isPathIntent(intent)) return intent.action === 'bash' && intent.sandboxed === true
  // A word that merely looks like a path is left to the sandbox.
  return isWithin(intent.resource, folder) || intent.scratch === true || intent.operand === 'guessed'
}
