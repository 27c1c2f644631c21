// What the harness and a program's thread share: the limits, and what they say to each other.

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

/** What the thread starts with. */
export interface Job {
  code: string
  toolNames: readonly string[]
}

/** How a sub-call ended. */
export type Answer = { id: number } & ({ value: unknown } | { error: { code: string; message: string } })

/** A limit that ends a program, whatever it catches. */
export type Breach = 'time' | 'memory' | 'stack' | 'calls' | 'arguments'

/** How a program ended. `lines` are those of its own that the error passed through, innermost first. */
export type Ending =
  | { kind: 'returned'; text: string | undefined }
  | { kind: 'threw'; text: string; lines: readonly number[] }
  | { kind: 'invalid'; text: string; lines: readonly number[] }
  | { kind: 'stuck' }
  | { kind: 'cancelled' }
  | { kind: 'breach'; limit: Breach }

/** From the thread. The harness answers each `call` with an `Answer`, as JSON text. */
export type Report =
  | { type: 'busy'; spentMs: number }
  | { type: 'idle' }
  | { type: 'log'; text: string }
  | { type: 'call'; id: number; name: string; json: string }
  | { type: 'overlooked'; text: string }
  | { type: 'end'; ending: Ending }
