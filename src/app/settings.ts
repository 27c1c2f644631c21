import { RepriseError } from '../core/protocol/errors.ts'
import { canonicalModel } from '../core/protocol/requests.ts'
import {
  MODES,
  type Mode,
  PRESENTATIONS,
  type Presentation,
  type Rules,
  type Settings,
  VERDICTS,
} from '../core/protocol/settings.ts'
import { parseRule } from '../plugins/permissions/rules.ts'
import type { LoadedConfig } from './config/index.ts'
import { checkOptions } from './option-checks.ts'
import { realFolder } from './places.ts'

/** What one session runs under. On resume, whatever is left out stays as the log has it. */
export interface SessionOptions {
  /** `PROVIDER/MODEL`. */
  model?: string
  /** In the provider's words. `default` drops the session's, and leaves it to the model's settings. */
  effort?: string
  mode?: Mode
  sandbox?: 'on' | 'off'
  /** How tools are put to the model. */
  tools?: Presentation
  /** The workspace. */
  cwd?: string
  /** More folders that count as part of the workspace. They add to the session's. */
  addDirs?: readonly string[]
  /** They add to the session's. Giving one of its rules again under another verdict moves that rule. */
  rules?: Partial<Rules>
  /** The only tools that the agent may see and call. */
  allowedTools?: readonly string[]
}

export interface Defaults {
  cwd: string
  config: LoadedConfig
  model(): string
}

/** The options, over what the session has logged, over the config. */
export function settingsFor(options: SessionOptions, logged: Settings | undefined, defaults: Defaults): Settings {
  checkOptions(options)
  const { config } = defaults
  const model = canonicalModel(options.model ?? (logged?.model || undefined) ?? config.model ?? defaults.model())
  const mode = options.mode ?? logged?.mode ?? config.mode ?? 'auto'
  if (!MODES.includes(mode)) throw new RepriseError('USAGE', `"${mode}" is no mode. Use one of ${MODES.join(', ')}.`)
  const tools = options.tools ?? logged?.tools
  if (tools && !PRESENTATIONS.includes(tools))
    throw new RepriseError('USAGE', `tools must be one of ${PRESENTATIONS.join(', ')}.`)
  // Each provider has its own words for effort, so it does not carry over to another.
  const inherited = logged ?? { model: config.model ?? model, effort: config.effort }
  const sameProvider = canonicalModel(inherited.model).split('/')[0] === model.split('/')[0]
  const effort = options.effort ?? (sameProvider ? inherited.effort : undefined)
  const added = options.addDirs?.map((folder) => realFolder(folder, 'Check --add-dir.')) ?? []
  return {
    model,
    effort: effort === 'default' ? undefined : effort,
    mode,
    sandbox: options.sandbox ?? logged?.sandbox,
    tools,
    cwd: realFolder(options.cwd ?? logged?.cwd ?? defaults.cwd, 'Name the workspace with -C DIR.'),
    addDirs: [...new Set([...(logged?.addDirs ?? []), ...added])],
    rules: mergeRules(logged?.rules, options.rules ?? {}),
    allowedTools: options.allowedTools ?? logged?.allowedTools,
    gates: logged?.gates ?? [],
    safeguards: logged?.safeguards,
  }
}

function mergeRules(logged: Rules | undefined, given: Partial<Rules>): Rules {
  for (const parsed of VERDICTS.flatMap((kind) => given[kind] ?? []).map(parseRule)) {
    if ('fault' in parsed) throw new RepriseError('USAGE', `${parsed.fault}.`)
  }
  const restated = new Set(VERDICTS.flatMap((kind) => given[kind] ?? []))
  const merged = (kind: keyof Rules): string[] => {
    const kept = logged?.[kind].filter((rule) => !restated.has(rule) || given[kind]?.includes(rule)) ?? []
    return [...new Set([...kept, ...(given[kind] ?? [])])]
  }
  return { allow: merged('allow'), ask: merged('ask'), deny: merged('deny') }
}
