import { SEAMS } from '../core/agent/seams.ts'
import { asLogged, isRecord, type Json, type JsonObject } from '../core/protocol/json.ts'
import { VERDICTS } from '../core/protocol/settings.ts'
import type { Harness } from './harness.ts'
import { lacksModel } from './models.ts'
import { type SessionOptions, settingsFor } from './settings.ts'

export const MASK = '[redacted]'

/** What a new session would run under, and which plugins it would meet in what order. It holds no key. */
export function describeHarness({ runtime, config, cwd, home }: Harness, options: SessionOptions): JsonObject {
  const { providers, hooks, kernel, tools } = runtime
  const defaultModel = (): string => {
    try {
      return providers.defaultModel()
    } catch (error) {
      if (lacksModel(error)) return ''
      throw error
    }
  }
  const { model, effort, mode, sandbox, addDirs, rules } = settingsFor(options, undefined, {
    cwd,
    config,
    model: defaultModel,
  })
  const rulesOf = VERDICTS.map((kind) => [
    kind,
    [...config.rules.filter((rule) => rule.kind === kind).map(({ rule }) => rule), ...rules[kind]],
  ])
  const order = [
    ...SEAMS.map((seam) => [seam, hooks.listeners(seam)] as const),
    ['guards', tools.guards.for().map(({ plugin }) => plugin)] as const,
  ]
  const rowOf = (id: string): JsonObject => {
    const row = config.plugins.find((candidate) => candidate.id === id)
    return { id, path: row?.path, config: withoutHeaderValues(row?.config), disabled: row?.disabled || undefined }
  }
  const shown = Object.entries(providers.describe()).map(([id, settings]) => {
    const inUse = providers.isSetUp(id) || model.startsWith(`${id}/`)
    // An unused preset gets a line or two, so that it does not bury the settings that count.
    return [id, inUse ? settings : { apiKeyEnv: settings.apiKeyEnv, key: settings.key, fault: settings.fault }]
  })
  const description = {
    home,
    workspace: cwd,
    addDirs: addDirs.length > 0 ? addDirs : undefined,
    files: config.files,
    model: model || null,
    effort,
    permissions: { mode, ...Object.fromEntries(rulesOf) },
    sandbox,
    providers: Object.fromEntries(shown),
    tools: tools.presented(undefined, { cwd, tools: options.tools }).offer.tools.map(({ name }) => name),
    plugins: [...new Set([...kernel.loaded, ...config.plugins.map(({ id }) => id)])].map(rowOf),
    order: Object.fromEntries(order.filter(([, plugins]) => plugins.length > 0)),
  }
  return asLogged(description, (text) => providers.redact(text))
}

/** A plugin's config with the values under every `headers` masked, since they tend to be credentials. */
export function withoutHeaderValues(config: unknown): Json | undefined {
  const masked = (headers: unknown): unknown =>
    isRecord(headers) ? Object.fromEntries(Object.keys(headers).map((name) => [name, MASK])) : MASK
  const text = JSON.stringify(config, (key, value) => (key.toLowerCase() === 'headers' ? masked(value) : value))
  return text === undefined ? undefined : JSON.parse(text)
}
