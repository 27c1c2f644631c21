import type { Intent } from '../protocol/intents.ts'
import type { Mode, VerdictKind } from '../protocol/settings.ts'
import type { Places } from './path-pattern.ts'
import { inWorkspace } from './policy.ts'
import { isOpenToRead, type Sensitivity, sensitivity } from './sensitive.ts'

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
export interface ModeSay {
  kind: VerdictKind
  /** What the call does, to follow "it". */
  does: string
  sensitive?: Sensitivity
}

/** The mode's say on one intent, or on a call that declares none. `shown` is the intent's resource for people. */
export function modeSay(mode: Mode, intent: Intent | undefined, shown: string, places: Places): ModeSay {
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
  // The command that an operand belongs to is judged by itself, and speaks for it.
  return say(action === 'read' || (operand && mode !== 'plan') ? 'looks' : 'edits', `${verb} ${shown}`)
}
