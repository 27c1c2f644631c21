import type { Key } from '../keys.ts'
import type { Look } from '../render/index.ts'

/** Something that takes the editor's place until it has an answer. */
export interface Dialog {
  /** It appears unasked, so keys reach it only through the gate. */
  readonly guarded?: true
  /** At most `rows` lines. Unless it is `focused`, keys are going to the draft. */
  render(look: Look, rows: number, focused: boolean): string[]
  /** Gives whether the key was of use to it. */
  key(key: Key): boolean
  /** All of its text, for the pager. */
  whole?(look: Look): string[]
}

/** Makes a dialog that ends by calling `done`: with nothing, if it was cancelled. */
export type Opener<T> = (done: (answer?: T) => void) => Dialog

export function isCancel({ name }: Key): boolean {
  return name === 'escape' || name === 'ctrl+c'
}
