const TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/

/** The first violation that `check` finds among `items`. */
export function firstOf<T>(items: readonly T[], check: (item: T) => string | undefined): string | undefined {
  for (const item of items) {
    const violation = check(item)
    if (violation) return violation
  }
  return undefined
}

/** Whether any string in `value` is not well formed. */
export function holdsLoneSurrogate(value: unknown): boolean {
  if (typeof value === 'string') return !value.isWellFormed()
  return typeof value === 'object' && value !== null && Object.values(value).some(holdsLoneSurrogate)
}

/** Why no provider would take `name` for a tool. */
export function nameViolation(name: unknown): string | undefined {
  if (typeof name === 'string' && TOOL_NAME.test(name)) return undefined
  return `the tool name ${JSON.stringify(name)} does not match ${TOOL_NAME.source}`
}
