/** What `action` gives, or nothing if it throws. It is for a failure whose cause makes no difference. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action()
  } catch {
    return undefined
  }
}
