export type Verdict = 'pass' | 'fail' | 'not-measurable'

/** A verdict on a measure or on one part of it, and what was seen. */
export interface Finding {
  verdict: Verdict
  evidence: string
}

/** A control did not hold, so any verdict would be empty. The message is the reason. */
export class Unmeasurable extends Error {}

export function judged(holds: boolean, evidence: string): Finding {
  return { verdict: holds ? 'pass' : 'fail', evidence }
}

export function unmeasured(evidence: string): Finding {
  return { verdict: 'not-measurable', evidence }
}

/** One failed part fails the whole, and the whole passes only if every part was measured. */
export function combined(parts: readonly Finding[]): Finding {
  const has = (verdict: Verdict): boolean => parts.some((part) => part.verdict === verdict)
  const verdict = (['fail', 'not-measurable'] as const).find(has) ?? 'pass'
  return { verdict, evidence: parts.map(({ evidence }) => evidence).join(' ') }
}
