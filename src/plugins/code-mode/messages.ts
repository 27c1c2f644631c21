// What the harness and a program's thread say to each other.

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
