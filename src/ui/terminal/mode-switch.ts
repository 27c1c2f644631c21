import type { Mode } from '../../core/protocol/settings.ts'
import type { Conversation } from '../conversation/conversation.ts'

/** `full` is never come upon by accident: it takes `/mode full`. */
const NEXT: Readonly<Record<Mode, Mode>> = { full: 'auto', auto: 'ask', ask: 'plan', plan: 'auto' }
const FREEDOM: readonly Mode[] = ['plan', 'ask', 'auto', 'full']
const REST_MS = 800

type Target = Pick<Conversation, 'status' | 'configure'>

/** Shift+Tab. During a turn a looser mode waits until the key has rested, so that no call runs under one in passing. */
export class ModeSwitch {
  /** The mode that is shown, but not yet in force. */
  pending: Mode | undefined
  readonly #target: Target
  readonly #onError: (error: unknown) => void
  #timer: NodeJS.Timeout | undefined

  constructor(target: Target, onError: (error: unknown) => void) {
    this.#target = target
    this.#onError = onError
  }

  next(): void {
    const { mode, busy } = this.#target.status
    this.pending = NEXT[this.pending ?? mode]
    clearTimeout(this.#timer)
    if (!busy || FREEDOM.indexOf(this.pending) <= FREEDOM.indexOf(mode)) this.settle()
    else this.#timer = setTimeout(() => this.settle(), REST_MS).unref()
  }

  /** Puts the mode that is shown in force now. */
  settle(): void {
    const mode = this.pending
    this.pending = undefined
    try {
      if (mode) this.#target.configure({ mode })
    } catch (error) {
      this.#onError(error)
    }
  }
}
