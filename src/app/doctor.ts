import { messageOf } from '../core/protocol/errors.ts'
import { proxiesIn } from '../core/protocol/user-proxy.ts'
import type { Environment, Target } from '../core/wire/directory.ts'
import { checkKey } from '../core/wire/key-check.ts'
import {
  checkBash,
  checkGit,
  checkHome,
  checkNode,
  checkRipgrep,
  checkSandbox,
  failed,
  type Outcome,
  ok,
  warning,
} from './doctor-machine.ts'
import { createHarness, type Harness, type HarnessOptions } from './harness.ts'
import { homeOf } from './places.ts'
import { projectTrust } from './trust.ts'

const LOCAL_SERVER_MS = 20_000

/** One line of the report. */
export interface Finding extends Outcome {
  name: string
}

/** Checks all that a run in the real folder `cwd` needs. Unless `offline`, it asks the chosen provider about its key. */
export async function diagnose(options: HarnessOptions & { cwd: string }, offline: boolean): Promise<Finding[]> {
  const { cwd, env = process.env, home = homeOf(env) } = options
  const notices: string[] = []
  const loading = createHarness({ ...options, onWarning: (text) => notices.push(text) })
  const harness = await loading.catch(() => undefined)
  const sandbox = { network: harness?.config.sandbox?.network ?? false, required: options.sandbox === 'on' }
  const unloaded = warning('not checked, since the config did not load. Mend that first.')
  const key = harness && checkChosenKey(harness, offline)
  const checks: Record<string, () => Outcome | Promise<Outcome>> = {
    node: checkNode,
    home: () => checkHome(home),
    config: async () => checkConfig(await loading, notices),
    // A local server tells a model's window only once it has loaded it, as the check of the key has it do.
    model: () => (harness ? Promise.allSettled([key]).then(() => checkModel(harness, offline)) : unloaded),
    key: () => key ?? unloaded,
    proxy: () => checkProxy(env),
    git: () => checkGit(env.PATH, cwd),
    ripgrep: checkRipgrep,
    bash: () => checkBash(env.PATH, cwd),
    sandbox: () => checkSandbox(env.PATH, cwd, sandbox),
    trust: () => checkTrust(home, cwd),
  }
  const findings = Object.entries(checks).map(async ([name, check]) => {
    const { status, detail } = await Promise.resolve()
      .then(check)
      .catch((error) => failed(messageOf(error)))
    return { name, status, detail: harness?.runtime.providers.redact(detail) ?? detail }
  })
  return Promise.all(findings).finally(() => harness?.close())
}

function checkConfig({ config, runtime }: Harness, notices: readonly string[]): Outcome {
  if (notices.length > 0) return warning(notices.join(' '))
  return ok(`${config.files.join(', ') || 'no config file'}; ${[...runtime.kernel.loaded].length} plugins loaded`)
}

async function checkModel(harness: Harness, offline: boolean): Promise<Outcome> {
  if (offline) return ok(harness.defaultSettings().model)
  const { providers } = harness.runtime
  const { model } = await harness.newSettings()
  await providers.prepare(model, AbortSignal.timeout(LOCAL_SERVER_MS))
  const { spec, server } = providers.resolve({ model })
  const served = server?.served(spec.model)
  if (!served) return ok(model)
  const window = served.contextWindow ? `a window of ${served.contextWindow.toLocaleString('en-US')}` : 'not loaded yet'
  const tools = spec.toolCalls === false ? 'tools only in its prompt' : 'tools'
  return ok(`${model}: ${window}, ${tools}, ${spec.vision ? 'images' : 'no images'}`)
}

async function checkChosenKey(harness: Harness, offline: boolean): Promise<Outcome> {
  const { providers } = harness.runtime
  let target: Target
  try {
    target = providers.resolve(harness.defaultSettings())
  } catch {
    return warning('not checked, since no model can be used. Mend that first.')
  }
  const { key, keyHint, spec } = target
  const { provider, model } = spec
  if (offline) return ok(key ? `from ${keyHint}; not checked` : `${provider} needs none; not contacted`)
  await providers.prepare(`${provider}/${model}`, AbortSignal.timeout(LOCAL_SERVER_MS))
  const access = providers.access(provider)
  const result = await checkKey({ provider, access, key, keyHint, model, env: access.env })
  if (result.verdict === 'valid')
    return ok(key ? `${provider} takes the key from ${keyHint}` : `${provider} needs none`)
  return result.verdict === 'no-credit' ? warning(result.reason) : failed(result.reason)
}

function checkProxy(env: Environment): Outcome {
  const proxies = proxiesIn(env).map(({ variable, origin }) => `${variable} is ${origin}`)
  const exempt = env.no_proxy?.trim() || env.NO_PROXY?.trim()
  return ok(proxies.length === 0 ? 'none' : `${proxies.join(', ')}${exempt ? `; not for ${exempt}` : ''}`)
}

async function checkTrust(home: string, cwd: string): Promise<Outcome> {
  const { status, configs } = await projectTrust(home, cwd)
  if (configs.length === 0) return ok('this project has no config of its own')
  if (status === 'trusted') return ok('this project is trusted')
  const state = status === 'changed' ? 'has changed since it was trusted' : 'is not trusted'
  return warning(`this project's config ${state}. Review it with "reprise trust".`)
}
