import type { Agent } from '../core/protocol/agent.ts'
import type { Command, Ran, RunOptions } from '../core/protocol/machine.ts'
import type { Settings } from '../core/protocol/settings.ts'
import { memoryStore } from '../core/session/memory-store.ts'
import type { SandboxConfig } from '../machine/sandbox/rights.ts'
import { BUILT_INS, REQUIRED } from './built-ins.ts'
import { type Harness, type HarnessOptions, withHarness } from './harness.ts'

export type Rights = Pick<Settings, 'cwd' | 'mode'> & Partial<Pick<Settings, 'addDirs' | 'rules' | 'sandbox'>>

/**
 * Runs a command in the sandbox, outside any stored session and with no plugin that is not required. The harness is
 * another one, which starts in `base` so as to read no config that the model could write.
 */
export async function runConfined(
  { home, runtime, config, guestTerms }: Harness,
  base: string,
  settings: Rights,
  sandbox: SandboxConfig,
  command: Command,
  limits: RunOptions,
): Promise<Ran> {
  const rows = [...BUILT_INS.map(({ name }) => ({ id: name, path: undefined })), ...config.plugins]
  const plugins = new Map(rows.map(({ id, path }) => [id, { id, path, disabled: true }]))
  for (const id of REQUIRED) plugins.delete(id)
  const options: HarnessOptions = {
    ...guestTerms,
    home,
    cwd: base,
    env: runtime.providers.childEnvironment(),
    store: memoryStore(),
    config: {
      providers: { tests: { protocol: 'openai-chat', baseUrl: 'http://127.0.0.1' } },
      plugins: [...plugins.values()],
      sandbox,
    },
    onWarning() {},
  }
  return withHarness(options, async (harness) => {
    const opened = new Promise<Agent>((resolve) => harness.on('agent/opened', ({ agent }) => resolve(agent)))
    await harness.start({ sandbox: 'on', ...settings, model: 'tests/none' })
    const machine = harness.runtime.machines.of(await opened)
    return machine.run({ ...command, sandboxed: settings.sandbox !== 'off' }, { ...limits, leavesNothing: true })
  })
}
