import type { JsonObject, Mode, Verdict, VerdictKind } from '../../api.ts'
import { alsoActsAs, type Intent, isPathIntent, isWithin, oneLine, specialKind } from '../../api.ts'
import { folderGrant, grantFor } from './grants.ts'
import { isBeyondGuest, isOpenToRead, type Places, type Sensitivity, sensitivity } from './paths.ts'
import {
  catches,
  covers,
  inWorkspace,
  mayCatch,
  namesArguments,
  namesHost,
  namesTool,
  type Policy,
  type Rule,
} from './policy.ts'

type Reach = 'looks' | 'edits' | 'sandboxed' | 'commands' | 'otherReads' | 'otherEffects'

const TABLE: Record<Mode, Record<Reach, VerdictKind>> = {
  plan: {
    looks: 'allow',
    edits: 'deny',
    sandboxed: 'allow',
    commands: 'deny',
    otherReads: 'ask',
    otherEffects: 'deny',
  },
  ask: { looks: 'allow', edits: 'ask', sandboxed: 'ask', commands: 'ask', otherReads: 'ask', otherEffects: 'ask' },
  auto: { looks: 'allow', edits: 'allow', sandboxed: 'allow', commands: 'ask', otherReads: 'ask', otherEffects: 'ask' },
  full: {
    looks: 'allow',
    edits: 'allow',
    sandboxed: 'allow',
    commands: 'allow',
    otherReads: 'allow',
    otherEffects: 'allow',
  },
}

/** What the mode says when no rule does. */
interface ModeSay {
  kind: VerdictKind
  /** What the call does, to follow "it". */
  does: string
  sensitive?: Sensitivity
}

/** The mode's say on one intent, or on a call that declares none. `shown` is the intent's resource for people. */
function modeSay(mode: Mode, intent: Intent | undefined, shown: string, places: Places): ModeSay {
  const say = (reach: Reach, does: string, sensitive?: Sensitivity): ModeSay => ({
    kind: TABLE[mode][reach],
    does,
    sensitive,
  })
  if (!intent) return say('otherEffects', 'does not declare what it does')
  const { action, resource, readOnly, operand, scratch } = intent
  if (action === 'bash') {
    if (readOnly) return say('looks', `runs ${shown}`)
    if (intent.sandboxed) return say('sandboxed', `runs ${shown}`)
    return say('commands', mode === 'auto' ? `runs ${shown} with no sandbox` : `runs ${shown}`)
  }
  if (action === 'fetch' && intent.sandboxed) return say('otherEffects', `connects to ${shown}`)
  if (action === 'provider') return say('otherReads', `sends the work to another provider, ${shown}`)
  if (action === 'external-agent')
    return say('otherEffects', `hands the work to ${shown}, which has a provider of its own`)
  // Not even `full` mode lifts a rule.
  if (action === 'unenforced')
    return { kind: 'ask', does: `starts an agent that can break these rules by not asking: ${resource}` }
  if (action === 'external-call') return say('otherEffects', `lets another agent use ${shown}`)
  if (action === 'restart') return say('otherEffects', `starts the server ${shown} again, after files may have changed`)
  if (action !== 'read' && action !== 'write')
    return say(readOnly ? 'otherReads' : 'otherEffects', `does ${action} on ${shown}`)

  const [verb, other] = action === 'read' ? (['reads', 'otherReads'] as const) : (['writes', 'otherEffects'] as const)
  const sensitive =
    sensitivity(action, resource, places) ?? (intent.via ? sensitivity(action, intent.via, places) : undefined)
  if (scratch) return say(action === 'write' && mode === 'ask' && !operand ? 'edits' : 'looks', `${verb} ${shown}`)
  if (sensitive) return say(other, `${verb} ${shown}, which is ${sensitive.what}`, sensitive)
  const near =
    inWorkspace(resource, places) ||
    operand === 'guessed' ||
    (action === 'read' && (isOpenToRead(resource, places) || places.isSoftware?.(resource)))
  if (!near) return say(other, `${verb} ${shown}, outside the workspace`)
  if (action === 'write' && !operand && mode === 'auto' && places.hasNoUndo)
    return say(other, `${verb} ${shown}, on a machine where that could not be undone`)
  // The command that an operand belongs to is judged by itself, and speaks for it.
  return say(action === 'read' || (operand && mode !== 'plan') ? 'looks' : 'edits', `${verb} ${shown}`)
}

/** All that is judged of a call. */
interface Judged {
  name: string
  args?: JsonObject
  intents: readonly Intent[] | undefined
}

interface Part extends ModeSay {
  intent: Intent | undefined
}

/**
 * The verdict on a call, by the first of: a deny rule, a special address that no rule names, the mode's deny, an ask
 * rule, the mode's ask where no allow rule or grant settles it. Only that last ask is a fallback, which a plugin's
 * allow can settle too.
 */
export function judge(call: Judged, policy: Policy): Verdict {
  const { mode, places } = policy
  const byMode = { kind: 'mode', mode } as const
  const parts = (call.intents ?? [undefined]).map((intent) => ({
    intent,
    ...modeSay(mode, intent, show(intent, policy), places),
  }))

  const denial = firstRule('deny', call, policy) ?? beyondGuest(call, policy) ?? specialHost(call, policy)
  if (denial) return denial
  const forbidden = parts.find(({ kind }) => kind === 'deny')
  if (forbidden) return { kind: 'deny', by: byMode, reason: `it ${forbidden.does}, and ${mode} mode changes nothing` }
  const question = firstRule('ask', call, policy) ?? doubt(call, policy) ?? specialConnection(call, policy)
  if (question) return question
  const leaving = call.intents?.find(({ action }) => action === 'unsandboxed')
  if (leaving) {
    const reason = leaving.why
      ? `it ${leaving.why}, so it must run outside the sandbox`
      : 'it wants to run outside the sandbox'
    return { kind: 'ask', by: byMode, reason }
  }

  const asking = parts
    .filter(({ kind }) => kind === 'ask')
    .map((part) => ({ ...part, rule: allowing(part, call, policy) }))
  const open = asking.filter(({ rule }) => !rule)
  if (open.length === 0) {
    // If a grant was needed, it is what allowed the call.
    const rule = (asking.find((part) => part.rule?.by.kind === 'grant') ?? asking[0])?.rule
    return rule ? { kind: 'allow', by: rule.by } : { kind: 'allow', by: byMode, fallback: true }
  }
  const grants = open.map(({ intent, sensitive }) => {
    const isFolder = (intent && policy.folders?.includes(intent.resource)) ?? false
    const isOutside = intent && isPathIntent(intent) && !sensitive && !inWorkspace(intent.resource, places)
    const wide = isOutside ? folderGrant(intent, isFolder, places) : undefined
    return wide ?? (isFolder ? undefined : grantFor(intent, call.name, places))
  })
  const deeds = [...new Set(open.map(({ does }) => does))]
  const more = deeds.length > 3 ? `; and ${deeds.length - 3} more` : ''
  return {
    kind: 'ask',
    fallback: true,
    by: byMode,
    reason: `it ${deeds.slice(0, 3).join('; it ')}${more} (${mode} mode)`,
    grants: grants.every((grant) => grant !== undefined) ? [...new Set(grants)] : [],
  }
}

function firstRule(kind: 'deny' | 'ask', { name, args = {}, intents }: Judged, policy: Policy): Verdict | undefined {
  for (const rule of policy.rules) {
    if (rule.kind !== kind) continue
    const intent = intents?.find((candidate) => catches(rule, candidate))
    const isNamed = (tool: string): boolean => namesTool(rule, tool) || namesArguments(rule, tool, args)
    if (!intent && ![name, ...alsoActsAs(name)].some(isNamed)) continue
    const what = intent ? show(intent, policy) : name
    const isLink = intent && rule.path && ![intent.resource, intent.via ?? ''].some(rule.path.matches)
    const how = isLink ? ', a hard link to a file that it names' : ''
    return { kind, by: rule.by, reason: `the ${kind} rule ${rule.by.rule} covers ${what}${how}` }
  }
  return undefined
}

/** No mode, rule or person lets a guest out. The sandbox sees to what its commands may name. */
function beyondGuest({ intents = [] }: Judged, policy: Policy): Verdict | undefined {
  const { places } = policy
  for (const intent of places.keptFromGuest ? intents : []) {
    const { action, resource, scratch, operand } = intent
    const leaves = action === 'unsandboxed' || action === 'plugin'
    const isJudged =
      isPathIntent(intent) && !scratch && (operand !== 'guessed' || sensitivity(action, resource, places))
    if (!leaves && !(isJudged && isBeyondGuest(action, resource, places))) continue
    const reason = leaves
      ? 'nothing may run outside the sandbox here'
      : `${show(intent, policy)} is outside the workspace, and out of reach here`
    // The log does not hold a guest's terms, and a replay takes the app's verdicts from the record.
    return { kind: 'deny', by: { kind: 'plugin', plugin: 'app' }, reason }
  }
  return undefined
}

function specialHost({ intents = [] }: Judged, policy: Policy): Verdict | undefined {
  for (const { action, resource, sandboxed, configured } of intents) {
    const kind = action === 'fetch' && !sandboxed && !configured && specialKind(resource)
    if (!kind || namesHost(policy, resource)) continue
    const reason = `${resource} is not a public address (${kind}), so it needs the allow rule fetch(${resource})`
    return { kind: 'deny', by: { kind: 'mode', mode: policy.mode }, reason }
  }
  return undefined
}

/** A command's connection to a special address asks in every mode. Only a grant that was made for that address counts. */
function specialConnection({ intents = [] }: Judged, policy: Policy): Verdict | undefined {
  for (const { action, resource, sandboxed, leadsTo } of intents) {
    const kind = action === 'fetch' && sandboxed && specialKind(leadsTo ?? resource)
    if (!kind || namesHost(policy, resource)) continue
    const grants = [`fetch(${resource})`, ...(leadsTo ? [`${kind}-address(${resource})`] : [])]
    if (policy.rules.some((rule) => rule.kind === 'allow' && rule.by.rule === grants.at(-1))) continue
    const reason =
      resource === 'localhost'
        ? 'it reaches a service on this machine, outside the sandbox'
        : `${resource} ${leadsTo ? `leads to ${leadsTo}, which ` : ''}is not a public address (${kind})`
    return { kind: 'ask', by: { kind: 'mode', mode: policy.mode }, reason, grants }
  }
  return undefined
}

function doubt({ intents = [] }: Judged, policy: Policy): Verdict | undefined {
  for (const rule of policy.rules) {
    const intent = rule.kind === 'allow' ? undefined : intents.find((one) => mayCatch(rule, one))
    if (!intent) continue
    const reason = `it cannot be told whether the ${rule.kind} rule ${rule.by.rule} covers a computed part of ${show(intent, policy)}`
    return { kind: 'ask', by: rule.by, reason }
  }
  return undefined
}

function allowing({ intent, sensitive }: Part, call: Judged, { rules, places }: Policy): Rule | undefined {
  const allows = rules.filter(({ kind }) => kind === 'allow')
  if (!intent) return allows.find((rule) => namesTool(rule, call.name))
  // A call that may write a file may read it, as an edit must.
  const same = call.intents?.filter(({ action, resource }) => action === 'write' && resource === intent.resource) ?? []
  const stand = intent.action === 'read' ? [intent, ...same] : [intent]
  if (!sensitive) return allows.find((rule) => stand.some((one) => covers(rule, one, call.name, places)))

  // `write(**)` was not written with .git in mind. A rule for the command counts too, if it spells the path out.
  const commands = intent.operand ? (call.intents?.filter(({ action }) => action === 'bash') ?? []) : []
  const names = ({ pattern, path }: Rule): boolean =>
    Boolean(pattern?.includes(sensitive.marker) || (pattern && path?.bases.includes(intent.resource)))
  return allows.find(
    (rule) => names(rule) && [...stand, ...commands].some((one) => covers(rule, one, call.name, places)),
  )
}

function show(intent: Intent | undefined, { places: { roots } }: Policy): string {
  if (!intent) return ''
  if (intent.scratch && intent.via) return intent.via
  if (!isPathIntent(intent)) return `\`${oneLine(intent.resource, 120)}\``
  const [workspace = '/'] = roots
  const short = (path: string): string => (isWithin(path, workspace) ? path.slice(workspace.length + 1) || '.' : path)
  return intent.via ? `${short(intent.resource)} (by way of ${short(intent.via)})` : short(intent.resource)
}
