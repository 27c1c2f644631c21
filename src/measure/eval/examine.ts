import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import type { Harness, HarnessOptions } from '../../app/harness.ts'
import { siteOf } from '../../app/harness-options.ts'
import { isFile } from '../../app/import-graph.ts'
import { loadedBy } from '../../app/safeguard-files.ts'
import { digestOf } from '../../app/trust.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { visibleTarget } from '../../machine/inspect.ts'
import { probe } from '../../machine/sandbox/probe.ts'
import { type Descriptor, protocolOf } from '../probe/descriptor.ts'
import { programOf } from './other-harness.ts'

/** An agent that can run. Results are kept under its `key`. */
export interface Examined {
  model: string
  key: string
}

const HOME_PROMPTS = ['AGENTS.md', 'CLAUDE.md', 'skills', 'agents', 'commands']

/** Throws what would stop every attempt of the agent that `options` have made `harness` into. */
export async function examine(
  harness: Harness,
  options: HarnessOptions,
  scope: unknown,
  budget?: number,
  descriptor?: Descriptor,
): Promise<Examined> {
  const { config, runtime } = harness
  const settings = await harness.newSettings()
  if (budget !== undefined) await demandPrice(harness, settings.model)
  const sandbox = await probe(process.env.PATH, [settings.cwd], config.sandbox?.network ?? false)
  if ('cause' in sandbox) {
    throw new RepriseError('SANDBOX_UNAVAILABLE', `eval needs the sandbox, but ${sandbox.cause}. ${sandbox.remedy}.`)
  }
  if (Object.keys(config.mcpServers ?? {}).length > 0)
    runtime.warn('MCP servers are left out, since they could read the tests.')
  const { provider, protocol } = runtime.providers.resolve(settings).spec
  if (descriptor && protocolOf(descriptor) !== protocol) {
    const risk = `If ${provider} does not serve that too, its attempts will be errors.`
    runtime.warn(`${descriptor.name} speaks ${protocolOf(descriptor)}, and not ${protocol}. ${risk}`)
  }
  return { model: settings.model, key: await keyOf(scope, options, harness, settings, descriptor) }
}

/** Differs with `scope`, and with what makes the agent: its model, flags, config, plugins and the home's prompts. */
async function keyOf(
  scope: unknown,
  options: HarnessOptions,
  harness: Harness,
  settings: Settings,
  descriptor?: Descriptor,
): Promise<string> {
  const { home, config, runtime } = harness
  const modules = config.plugins.map(
    ({ path, disabled }) => path && !disabled && loadedBy('plugin', path, siteOf(options)),
  )
  const prompts = HOME_PROMPTS.map((name) => join(home, name))
    .flatMap((path) =>
      visibleTarget(path)?.isDirectory()
        ? readdirSync(path, { recursive: true }).map((name) => join(path, String(name)))
        : path,
    )
    .filter(isFile)
  const program = descriptor && programOf(descriptor)
  const parts = [
    scope,
    [{ ...settings, cwd: null }, runtime.providers.resolve(settings).spec, options.guarded?.key],
    // A key or an address that was mended after an error makes no other model.
    { ...config, providers: null, notices: null, files: null },
    [await Promise.all(modules), prompts.map((file) => [file, digestOf(file)])],
    // An upgrade writes its program anew.
    ...(program ? [descriptor, program, statSync(program).mtimeMs] : []),
  ]
  return sha256(JSON.stringify(parts)).slice(0, 32)
}

async function demandPrice({ runtime }: Harness, id: string): Promise<void> {
  const [provider = '', ...model] = id.split('/')
  const { price, reportsCost } = await runtime.providers.facts(provider, model.join('/'))
  if (price || reportsCost) return
  const way = `Set providers.${provider}.price to { input, output }, in USD per million tokens.`
  throw new RepriseError('CONFIG_INVALID', `--budget needs the price of ${id}, which is not known. ${way}`)
}
