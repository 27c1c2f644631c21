// The rules that a skill or a command brings with it. They come from the log, so that a resume keeps them.
import { type Fold, isUsers } from '../../api.ts'
import type { GivenRule } from './policy.ts'

/** The event bears the name of whichever plugin used the file. */
export const ADOPTED = 'prompt-rules'

export type Adopted = { origin: string; allow: string[]; deny: string[] }

interface PromptRules {
  /** They end with the turn. */
  grants: GivenRule[]
  /** They also hold in the turns that plugins start, until the user starts one. */
  denials: GivenRule[]
  /** The user's input that is still queued. */
  waiting: Set<number>
}

export const promptRules: Fold<PromptRules> = {
  cacheAs: 'promptRules',
  init: () => ({ grants: [], denials: [], waiting: new Set() }),
  apply(value, { type, data }) {
    const { waiting } = value
    if (type === 'inbox/queued' && isUsers(data)) waiting.add(data.id)
    else if (type === 'inbox/removed') for (const id of data.ids) waiting.delete(id)
    else if (type === 'user/message' && data.input !== undefined) waiting.delete(data.input)
    else if (type === 'turn/start' && (data.input === undefined ? waiting.size > 0 : waiting.has(data.input)))
      value.denials = []
    // An imported log is its sender's, and grants nothing.
    else if (type === 'turn/end' || type === 'session/origin') value.grants = []
    else if (type.endsWith(`/${ADOPTED}`)) {
      const { origin, allow, deny } = data as Adopted
      value.grants.push(...allow.map((rule): GivenRule => ({ kind: 'allow', rule })))
      value.denials.push(...deny.map((rule): GivenRule => ({ kind: 'deny', rule, origin, isForCalls: true })))
    }
    return value
  },
}
