import { accessSync, constants, existsSync, rmdirSync, statSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import type { FileItem } from '../core/agent/seams.ts'
import { codeOf, messageOf } from '../core/protocol/errors.ts'
import { proxiesIn } from '../core/protocol/user-proxy.ts'
import type { Environment, Target } from '../core/wire/directory.ts'
import { checkKey } from '../core/wire/key-check.ts'
import { outputOf } from '../machine/git.ts'
import { findProgram } from '../machine/process/find-program.ts'
import { probe } from '../machine/sandbox/probe.ts'
import { makeTempFolder } from '../machine/temp-folder.ts'
import { credentialsFile } from './credentials.ts'
import { fileItems } from './file-items.ts'
import { createHarness, type Harness, type HarnessOptions } from './harness.ts'
import { homeOf } from './places.ts'
import { projectTrust } from './trust.ts'

/** One line of the report. */
export interface Finding extends Outcome {
  name: string
}

/** How one thing stands. Unless it is `ok`, `detail` ends with the way out. */
interface Outcome {
  status: 'ok' | 'warning' | 'failed'
  detail: string
}

const OLDEST_NODE = '20.19'
const PROGRAM_MS = 10_000
const LOCAL_SERVER_MS = 20_000

const ok = (detail: string): Outcome => ({ status: 'ok', detail })
const warning = (detail: string): Outcome => ({ status: 'warning', detail })
const failed = (detail: string): Outcome => ({ status: 'failed', detail })

/** Checks all that a run in the real folder `cwd` needs. Unless `offline`, it asks the chosen provider about its key. */
export async function diagnose(
  options: HarnessOptions & { cwd: string },
  offline: boolean,
): Promise<{ checks: Finding[]; files: FileItem[] }> {
  const { cwd, env = process.env, home = homeOf(env) } = options
  const notices: string[] = []
  const loading = createHarness({ ...options, onWarning: (text) => notices.push(text) })
  const harness = await loading.catch(() => undefined)
  const shells = [env.PATH, '/usr/bin', '/bin'].join(delimiter)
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
    git: () => checkProgram('git', env.PATH, cwd, 'is not on PATH, so the agent cannot use a repository'),
    ripgrep: checkRipgrep,
    bash: () => checkProgram('bash', shells, cwd, 'was not found, so commands run in /bin/sh'),
    sandbox: () => checkSandbox(env, cwd, harness?.config.sandbox?.network ?? false, options.sandbox === 'on'),
    trust: () => checkTrust(home, cwd),
  }
  const findings = Object.entries(checks).map(async ([name, check]) => {
    const { status, detail } = await Promise.resolve()
      .then(check)
      .catch((error) => failed(messageOf(error)))
    return { name, status, detail: harness?.runtime.providers.redact(detail) ?? detail }
  })
  try {
    return { checks: await Promise.all(findings), files: harness ? await fileItems(harness, options) : [] }
  } finally {
    await harness?.close()
  }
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

function checkNode(): Outcome {
  const { node } = process.versions
  const recent = node.localeCompare(OLDEST_NODE, 'en', { numeric: true }) >= 0
  return recent ? ok(node) : failed(`${node} is too old. Install Node ${OLDEST_NODE} or later.`)
}

function checkHome(home: string): Outcome {
  let nearest = home
  while (!existsSync(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest)
  const way = 'Mend that, or set REPRISE_HOME to another folder.'
  if (!statSync(nearest).isDirectory()) return failed(`${nearest} is not a folder. ${way}`)
  try {
    accessSync(nearest, constants.W_OK | constants.X_OK)
  } catch (error) {
    return failed(`${nearest} cannot be written (${codeOf(error)}). ${way}`)
  }
  if (nearest !== home) return ok(`${home} will be made when it is needed`)
  const open = [credentialsFile(home), join(home, 'sessions'), home].filter(
    (path) => (statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o077,
  )
  if (open.length === 0) return ok(home)
  return warning(`other users have access to ${open.join(', ')}. Take it away with "chmod go-rwx".`)
}

/** `missing` says what follows if there is none. */
async function checkProgram(name: string, path: string | undefined, cwd: string, missing: string): Promise<Outcome> {
  const usable = findProgram(name, path, [cwd])
  if (usable) return versionOf(usable)
  // As when the workspace is `/`, where a container starts.
  const found = findProgram(name, path)
  const why = `since the agent could replace it: the workspace is ${cwd}. Name your project with -C DIR.`
  return warning(found ? `${found} is not used, ${why}` : `${name} ${missing}. Install it.`)
}

async function checkRipgrep(): Promise<Outcome> {
  const found = await import('@vscode/ripgrep').catch(() => undefined)
  if (found) return versionOf(found.rgPath)
  return failed('it is missing, so search cannot work. Install Reprise again, with its optional dependencies.')
}

/** `required`: the user has asked for the sandbox, so that no command runs without it. */
async function checkSandbox(env: Environment, cwd: string, network: boolean, required: boolean): Promise<Outcome> {
  try {
    rmdirSync(makeTempFolder('reprise-doctor-'))
  } catch (error) {
    return failed(messageOf(error))
  }
  const found = await probe(env.PATH, [cwd], network)
  if ('kind' in found) return ok(`${found.kind} (${found.program})`)
  return (required ? failed : warning)(`commands cannot be confined: ${found.cause}. ${found.remedy}.`)
}

async function versionOf(program: string): Promise<Outcome> {
  try {
    const stdout = String(await outputOf(program, ['--version'], { cwd: '/', env: {}, timeout: PROGRAM_MS }))
    return ok(`${/\d+(\.\d+)+/.exec(stdout)?.[0] ?? 'unknown version'} (${program})`)
  } catch (error) {
    return failed(`${program} does not run (${codeOf(error) ?? 'it failed'}). Install it again.`)
  }
}
