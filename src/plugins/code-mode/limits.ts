/** What one program may use. Sizes of text are in characters. */
export const LIMITS = {
  computeMs: 60_000,
  /** A day: far below the 24.8 days at which a timer overflows and fires at once. */
  maxComputeMs: 86_400_000,
  memoryMb: 256,
  logs: 20_000,
  returned: 20_000,
  error: 4000,
  calls: 1000,
  callsInFlight: 32,
  /** Of all its calls together, as JSON: they are held outside the program's memory. */
  arguments: 32_000_000,
} as const
