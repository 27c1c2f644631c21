import type { ModelSpec } from '../../protocol/requests.ts'

/** How a model wants to be asked. It shapes logged requests, so a change here needs a new revision. */
export interface Family {
  thinking: 'adaptive' | 'budget' | 'deepseek'
  /** The default, since the field is required. */
  maxTokens: number
  takesTemperature: boolean
  isClaude: boolean
}

/** Matches `claude-opus-4-5`, `claude-3-7-sonnet` and `claude-sonnet-4.6`, and takes no date for a minor version. */
const VERSION = /claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)/

/** The family that a model's name shows. A Claude without a version counts as the newest. */
export function familyOf({ model, dialect }: ModelSpec): Family {
  const other = { takesTemperature: true, isClaude: false }
  if (dialect === 'deepseek') return { ...other, thinking: 'deepseek', maxTokens: 64_000 }
  if (!model.includes('claude')) return { ...other, thinking: 'budget', maxTokens: 32_000 }
  const before = (major: number, minor: number): boolean => isBefore(model, major, minor)
  return {
    thinking: before(4, 6) ? 'budget' : 'adaptive',
    maxTokens: before(3, 5) ? 4096 : before(3, 7) ? 8192 : before(4, 5) ? 32_000 : 64_000,
    takesTemperature: before(4, 7),
    isClaude: true,
  }
}

/** Whether a Claude is older than this version. */
export function isBefore(model: string, major: number, minor: number): boolean {
  const [, own = Number.POSITIVE_INFINITY, ownMinor = 0] = VERSION.exec(model) ?? []
  return Number(own) < major || (Number(own) === major && Number(ownMinor) < minor)
}
