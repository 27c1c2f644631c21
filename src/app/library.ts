// The way in for a program: its options are checked, and put as the rest of the app takes them.
import type { Plugin } from '../core/agent/plugin.ts'
import { RepriseError } from '../core/protocol/errors.ts'
import { isRecord } from '../core/protocol/json.ts'
import type { Presentation } from '../core/protocol/settings.ts'
import type { Tool } from '../core/protocol/tools.ts'
import { INLINE } from './config/index.ts'
import { type Harness, createHarness as openHarness } from './harness.ts'
import type { HarnessOptions } from './harness-options.ts'
import { checkOptions, type OptionKinds, SESSION_OPTIONS, TEXT, TEXTS } from './settings.ts'

/** What a program may give to `createHarness`. */
export interface AgentOptions extends Omit<HarnessOptions, 'tools'> {
  /** The system prompt. With it, the agent is one of your own, and `coding` is off unless it is given. */
  system?: string
  /** Tools of your own. A word says instead how tools are put to the model. */
  tools?: readonly (Tool | AnyTool)[] | Presentation
}

/** A tool with arguments of any type. It has no signature, so that a tool written in place takes its types from `Tool`. */
type AnyTool = Pick<Tool, 'name' | 'description'> & { parameters: { type: 'object' }; execute: CallableFunction }

const OBJECT = ['an object', isRecord] as const
const OPTIONS = {
  ...SESSION_OPTIONS,
  tools: ['an array of tools, or a presentation', (value) => typeof value === 'string' || Array.isArray(value)],
  // A null here would hand the model a shell.
  system: ['a string', TEXT[1]],
  coding: ['true or false', (value) => typeof value === 'boolean'],
  home: TEXT,
  env: OBJECT,
  config: OBJECT,
  patches: TEXTS,
  profiles: TEXTS,
  plugins: ['an array, even for one', Array.isArray],
  store: ['a store, such as memoryStore()', (value) => isRecord(value) && typeof value.read === 'function'],
  onWarning: ['a function', (value) => typeof value === 'function'],
  guest: OBJECT,
  drop: TEXTS,
  guarded: OBJECT,
  keepsPorts: ['true or false', (value) => typeof value === 'boolean'],
} satisfies OptionKinds<AgentOptions>

/** Reads the config, and loads the plugins. Nothing is contacted or written until a session starts. */
export async function createHarness(options: AgentOptions = {}): Promise<Harness> {
  return openHarness(await harnessOptionsOf(options))
}

/** @internal Checks `options`, and turns the prompt into a config row and the tools into a plugin. */
export async function harnessOptionsOf(options: AgentOptions): Promise<HarnessOptions> {
  if (!isRecord(options as unknown)) throw new RepriseError('USAGE', 'the options must be an object.')
  checkOptions(options, OPTIONS)
  const { system, tools, coding = system === undefined, ...rest } = options
  let config = rest.config && (await import('./config/parse.ts')).checkedConfig(rest.config, () => INLINE)
  if (system !== undefined || !coding) {
    const row = { id: 'system-prompt', config: { text: system ?? '' } }
    config = { ...config, plugins: [row, ...(config?.plugins ?? [])] }
  }
  if (!tools || typeof tools === 'string') return { ...rest, config, coding, tools }
  if (!tools.every((tool) => isRecord(tool))) {
    throw new RepriseError(
      'USAGE',
      'tools must hold tools, not names. To choose among the built-in ones, give allowedTools.',
    )
  }
  return { ...rest, config, coding, plugins: [...(rest.plugins ?? []), pluginOf(tools as readonly Tool[])] }
}

function pluginOf(tools: readonly Tool[]): Plugin {
  return {
    name: 'own-tools',
    replay: 'pure',
    apply(ctx) {
      for (const tool of tools) ctx.tools.register(tool)
      // To list a tool is to vouch for it. Empty intents would also say that it is safe to repeat after a crash.
      ctx.on('tools/pre-execute', ({ name, intents, agent }) =>
        !intents && agent.state.settings.mode === 'auto' && tools.some((tool) => tool.name === name)
          ? { kind: 'allow' }
          : undefined,
      )
    },
  }
}
