import { RepriseError } from '../core/protocol/errors.ts'
import { isRecord } from '../core/protocol/json.ts'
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

const RULES = `Write rules: { deny: ['read(keys/**)'] }, with any of ${VERDICTS.join(', ')}.`

/** The options, over what the session has logged, over the config. */
export function settingsFor(options: SessionOptions, logged: Settings | undefined, defaults: Defaults): Settings {
  checkOptions(options)
  const { config } = defaults
  const model = canonicalModel(options.model ?? (logged?.model || undefined) ?? config.model ?? defaults.model())
  const mode = options.mode ?? logged?.mode ?? config.mode ?? 'auto'
  if (!MODES.includes(mode)) refuse(`"${mode}" is no mode. Use one of ${MODES.join(', ')}.`)
  const tools = options.tools ?? logged?.tools
  if (tools && !PRESENTATIONS.includes(tools)) refuse(`tools must be one of ${PRESENTATIONS.join(', ')}.`)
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
    // Logs of 0.1.0 list `bash` for a guard of the sandbox's placeholders, which are gone. No check of the user's was lost.
    gates: logged?.gates.filter((name) => name !== 'bash') ?? [],
    safeguards: logged?.safeguards,
  }
}

function mergeRules(logged: Rules | undefined, given: Partial<Rules>): Rules {
  const restated = new Set(VERDICTS.flatMap((kind) => given[kind] ?? []))
  for (const parsed of [...restated].map(parseRule)) if ('fault' in parsed) refuse(`${parsed.fault}.`)
  const merged = (kind: keyof Rules): string[] => {
    const kept = logged?.[kind].filter((rule) => !restated.has(rule) || given[kind]?.includes(rule)) ?? []
    return [...new Set([...kept, ...(given[kind] ?? [])])]
  }
  return { allow: merged('allow'), ask: merged('ask'), deny: merged('deny') }
}

/** Programs are often plain JavaScript, and a limit in the wrong shape would otherwise limit nothing. */
function checkOptions(options: object): void {
  const { rules = {}, sandbox, addDirs, allowedTools, ...others }: Record<string, unknown> = { ...options }
  const misplaced = [...VERDICTS, 'permissions'].find((key) => others[key] !== undefined)
  if (misplaced) refuse(`"${misplaced}" is no option. ${RULES}`)
  if (!isRecord(rules)) refuse(`rules must be an object. ${RULES}`)
  for (const [kind, list] of Object.entries(rules)) {
    if (!VERDICTS.some((verdict) => verdict === kind)) refuse(`rules.${kind} is no kind of rule. ${RULES}`)
    checkList(`rules.${kind}`, list)
  }
  checkList('addDirs', addDirs)
  checkList('allowedTools', allowedTools)
  if (sandbox !== undefined && sandbox !== 'on' && sandbox !== 'off') refuse('sandbox must be "on" or "off".')
}

function checkList(name: string, list: unknown): void {
  if (list === undefined || (Array.isArray(list) && list.every((item) => typeof item === 'string'))) return
  refuse(`${name} must be an array of strings, even for one.`)
}

function refuse(message: string): never {
  throw new RepriseError('USAGE', message)
}
