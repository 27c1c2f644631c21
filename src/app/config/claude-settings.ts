// Claude Code's settings files, read in place. They are written for another program, so most faults only skip a part.
import { dirname } from 'node:path'
import type { FileItem } from '../../core/agent/seams.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { isRecord } from '../../core/protocol/json.ts'
import { lineFinder, parseCommentedJson } from '../../core/protocol/json-comments.ts'
import { checkSchema, describeProblems } from '../../core/protocol/schema.ts'
import { VERDICTS, type VerdictKind } from '../../core/protocol/settings.ts'
import { oneLine } from '../../core/protocol/text.ts'
import { toolSpelt } from '../../core/protocol/tool-spellings.ts'
import { decodeText } from '../../machine/encoding.ts'
import { whyNotRun } from '../../plugins/hooks/table.ts'
import { fromClaudeRule } from '../../plugins/permissions/claude-rules.ts'
import { parseRule, ruleWarning } from '../../plugins/permissions/rules.ts'
import { hookProblems, MAX_REPORTED, withoutBlanks } from './parse.ts'
import { configText } from './read.ts'
import { hookGroupSchema } from './schema.ts'
import type { Config, ConfigPath, HookGroup, Layer, SettingsItem } from './types.ts'

/** What a file must not be let off by a fault in it. */
const RESTRICTS = /deny|\bask\b|PreToolUse/i
const GUARD_EVENTS = /^(?:pre_?tool|permission_?request|user_?prompt_?submit)/i
/** Tools of theirs that we have nothing like, so that a rule against one is kept by their absence. */
const ABSENT_TOOLS =
  /^(?:notebook(?:edit|read)|powershell|cd|lsp|monitor|slashcommand|todoread|(?:task|cron|enter|exit)\w+)$/
const NO_MEANING = 'it has no meaning here'
const OUR_WAYS = new Map([
  ['model', 'models are named PROVIDER/MODEL here. Set "model" in config.yml'],
  ['mcpServers', 'servers are read from .mcp.json and config.yml'],
  ['sandbox', 'the rest of the sandbox is set by "sandbox" in config.yml, and hides what Read rules deny'],
  ['enabledPlugins', "Claude Code's plugins do not load here"],
  ['ignorePatterns', 'Claude Code has dropped it. Write Read(PATTERN) in permissions.deny'],
  ['permissions.defaultMode', 'the modes differ. Give --mode, or set permissions.mode in config.yml'],
  ['permissions.additionalDirectories', 'give each with --add-dir'],
  ['permissions.disableBypassPermissionsMode', 'nothing here forbids --mode full'],
])

/** `warns`: the user counts on it to stop something, and so must hear at each start that it does not. */
type Note = (item: Omit<SettingsItem, 'file'>, warns?: boolean) => void

/** The layer that a settings file holds. `root` is what its `/x` paths start from, as a pattern, if not the project. */
export function parseClaudeSettings(file: string, bytes: Uint8Array, root?: string): Layer & { faults: string[] } {
  const items: SettingsItem[] = []
  const lost: FileItem[] = []
  const note: Note = (item, warns) => {
    items.push({ file, ...item })
    if (warns && item.skipped) lost.push({ file, ...item })
  }
  const { settings, text } = settingsIn(file, bytes, note)
  const { permissions, env, hooks, disableAllHooks, $schema: _, ...others } = settings
  const lineOf = lineFinder(text)
  const given = permissions ?? {}
  if (!isRecord(given)) throw refusal(`${file}:${lineOf(['permissions'])}: "permissions" must be an object.`)

  const rules: Record<VerdictKind, { rule: string; at: number }[]> = { allow: [], ask: [], deny: [] }
  for (const kind of VERDICTS) {
    for (const [at, written] of [given[kind] ?? []].flat().entries()) {
      if (typeof written !== 'string' && kind !== 'allow') {
        throw refusal(`${file}:${lineOf(['permissions', kind, at])}: permissions.${kind} must be a list of strings.`)
      }
      const rule = ruleOf(typeof written === 'string' ? written : JSON.stringify(written), kind, root, note)
      if (rule) rules[kind].push({ rule, at })
    }
  }
  const lists = VERDICTS.map((kind) => [kind, rules[kind].map(({ rule }) => rule)] as const)
  const config: Config = filled(
    Object.entries({ permissions: filled(lists), env: envOf(env, note), hooks: hooksOf(hooks, note) }),
  )
  if (disableAllHooks === true) {
    config.disableAllHooks = true
    note({ what: 'disableAllHooks', needsTrust: true })
  }
  if (isRecord(others.sandbox) && others.sandbox.enabled === true)
    note({ what: 'sandbox.enabled, by which Edit denials hold for programs too', isSandbox: true })

  const unread = Object.entries(given).flatMap(([key, value]) =>
    key in rules ? [] : { key: `permissions.${key}`, value },
  )
  for (const { key, value } of [...unread, ...Object.entries(others).map(([key, value]) => ({ key, value }))]) {
    const restricts = /"[^"]*(?:den+y|denied|disallowed|\bask\b|ignorePatterns|PreToolUse)[^"]*":/i
    note({ what: key, skipped: OUR_WAYS.get(key) ?? NO_MEANING }, restricts.test(JSON.stringify({ [key]: value })))
  }

  const where = (path: ConfigPath): string => {
    const [top, key, index] = path
    const kind = top === 'permissions' ? VERDICTS.find((each) => each === key) : undefined
    return `${file}:${lineOf(kind ? ['permissions', kind, rules[kind][Number(index)]?.at ?? 0] : path)}`
  }
  const faults = lost.slice(0, MAX_REPORTED).map(({ what, skipped }) => `${file}: ${what} is not in force: ${skipped}.`)
  if (lost.length > MAX_REPORTED) faults.push(`${file}: more is not in force. "reprise doctor" lists it.`)
  return { config, folder: dirname(file), where, items, faults }
}

function filled(entries: readonly (readonly [string, object])[]): object {
  return Object.fromEntries(entries.filter(([, value]) => Object.keys(value).length > 0))
}

function refusal(fault: string): RepriseError {
  return new RepriseError('CONFIG_INVALID', `${fault} Reprise does not start without the rules that it may hold.`)
}

function settingsIn(file: string, bytes: Uint8Array, note: Note): { settings: Record<string, unknown>; text: string } {
  try {
    const text = configText(file, bytes)
    const parsed = parseCommentedJson(text)
    if ('fault' in parsed) throw new Error(`${file}:${parsed.line} ${parsed.fault}. Correct it.`)
    const { value = {} } = parsed
    if (isRecord(value)) return { settings: value, text }
    throw new Error(`${file} must hold a JSON object. Correct it.`)
  } catch (error) {
    if (RESTRICTS.test(decodeText(bytes))) throw refusal(messageOf(error))
    note(
      {
        what: 'the whole file',
        skipped: messageOf(error)
          .replace(file, 'it')
          .replace(/^it:(\d+)/, 'line $1')
          .slice(0, -1),
      },
      true,
    )
    return { settings: {}, text: '' }
  }
}

function ruleOf(written: string, kind: VerdictKind, root: string | undefined, note: Note): string | undefined {
  const what = `${kind} ${oneLine(written, 120)}`
  const ours = fromClaudeRule(written, kind, root)
  const parsed = 'fault' in ours ? ours : parseRule(ours.rule)
  const skip = (skipped: string, warns = kind !== 'allow'): undefined => void note({ what, skipped }, warns)
  if ('fault' in parsed) return skip(parsed.fault.replace(`"${written}"`, 'it'))
  if ('fault' in ours) return undefined
  const { name, pattern } = parsed
  if (name !== 'fetch' && !/^mcp__|\*/.test(name) && !toolSpelt(name)) {
    skip('no built-in tool has that name', kind !== 'allow' && !ABSENT_TOOLS.test(name))
    // A plugin's may.
    return kind === 'allow' ? undefined : ours.rule
  }
  // Claude Code saves many such rules by itself. A deny or an ask rule is kept, and gets the usual warning.
  const doubt = kind === 'allow' && pattern !== undefined && ruleWarning(parsed, kind, () => [])
  if (doubt) return skip(doubt)
  const isPath = pattern !== undefined && (name === 'read' || name === 'write')
  note({ what: isPath ? `${what}, as ${ours.rule}` : what, needsTrust: kind === 'allow' })
  return ours.rule
}

function envOf(env: unknown, note: Note): Record<string, string> {
  const taken = entriesOf('env', env, note).flatMap(([name, value]) => {
    const skipped = whyNotSet(name, value)
    note({ what: `env ${name}`, skipped, needsTrust: true })
    return skipped ? [] : [[name, String(value)]]
  })
  return Object.fromEntries(taken)
}

function whyNotSet(name: string, value: unknown): string | undefined {
  if (name.startsWith('ANTHROPIC_')) return "it sets Claude Code's provider. Ours are set in config.yml"
  if (name === 'HOME') return 'it would change what "~" means in rules'
  const isUsable = /^[A-Za-z_]\w*$/.test(name) && typeof value !== 'object' && !String(value).includes('\0')
  return isUsable ? undefined : "it is not a variable's name with a text"
}

function hooksOf(hooks: unknown, note: Note): Record<string, HookGroup[]> {
  const taken = new Map<string, HookGroup[]>()
  for (const [event, groups] of entriesOf('hooks', hooks, note)) {
    for (const given of [groups ?? []].flat()) {
      const { matcher, hooks: list } = isRecord(given) ? given : { matcher: undefined, hooks: undefined }
      // One by one, so that a faulty hook takes no other with it.
      for (const hook of [list].flat()) {
        const group = withoutBlanks(hookGroupSchema, hook ? { ...Object(given), hooks: [hook] } : given) as HookGroup
        const [problem] = checkSchema(hookGroupSchema, group)
        const [fault] = problem ? [problem] : hookProblems(event, group)
        const skipped = fault ? describeProblems([fault]) : group.hooks[0] && whyNotRun(event, group.hooks[0])
        const command = isRecord(hook) && typeof hook.command === 'string' ? ` \`${oneLine(hook.command, 60)}\`` : ''
        const what = `${event} hook${command}${matcher && typeof matcher === 'string' ? ` for ${matcher}` : ''}`
        note({ what, skipped, needsTrust: true, isHook: true }, GUARD_EVENTS.test(event))
        if (!skipped) taken.set(event, [...(taken.get(event) ?? []), { matcher: group.matcher, hooks: group.hooks }])
      }
    }
  }
  return Object.fromEntries(taken)
}

function entriesOf(key: string, value: unknown, note: Note): [string, unknown][] {
  if (isRecord(value)) return Object.entries(value)
  if (value !== undefined && value !== null) note({ what: key, skipped: 'it must be an object' }, true)
  return []
}
