import type { Dialog } from './dialog.ts'

/** Longer than the gap between two keys of someone who is typing, and shorter than it takes to read a command. */
const REST_MS = 500

/**
 * Decides whether keys go to a dialog that appeared unasked, or on into the draft. They go to the dialog once it has
 * been on the screen while the keys rested. Someone with a draft may only be pausing for thought, and must press Tab.
 */
export class Gate {
  readonly #onChange: () => void
  #dialog: Dialog | undefined
  #timer: NodeJS.Timeout | undefined
  #seen = false
  #rested = false
  #chosen = false

  constructor(onChange: () => void) {
    this.#onChange = onChange
  }

  /** Tells what is on the screen now. */
  show(dialog: Dialog | undefined): void {
    if (dialog === this.#dialog) return
    this.#dialog = dialog
    this.#seen = false
    this.typed()
  }

  isOpen(dialog: Dialog, hasDraft: boolean): boolean {
    return dialog === this.#dialog && (this.#chosen || (this.#rested && !hasDraft))
  }

  /** Whether Tab would now move between the draft and the dialog. */
  get isSeen(): boolean {
    return this.#seen
  }

  toggle(): void {
    this.#chosen = this.#seen && !this.#chosen
  }

  /** A key went to the draft. */
  typed(): void {
    this.#chosen = false
    this.#rested = false
    clearTimeout(this.#timer)
    if (!this.#dialog) return
    const rest = (): void => {
      if (this.#timer !== timer || !this.#dialog) return
      this.#seen = true
      this.#rested = true
      this.#onChange()
    }
    // A busy process runs its timers before it reads the keys that came meanwhile.
    const timer = setTimeout(() => setImmediate(rest), REST_MS)
    this.#timer = timer
  }
}
