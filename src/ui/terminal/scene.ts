import type { Key } from './keys.ts'
import type { Blocks } from './pager.ts'
import type { Look } from './render/index.ts'

/** What the display shows around the editor, and where input goes: the start scene at first, and then the chat. */
export interface Scene {
  readonly cwd: string
  readonly placeholder: string
  /** It has a spinner or a clock. */
  readonly isMoving: boolean
  /** The lines that have become final since the last call. */
  finished?(look: Look): string[]
  /** At most `rows` lines above the editor. `asking`: a dialog waits for an answer. */
  above(look: Look, rows: number, asking: boolean): string[]
  footer(look: Look): string[]
  /** What Ctrl+O shows. */
  blocks?(): Blocks
  /** Gives whether it took the key. The editor gets the others. */
  key(key: Key): boolean
  submit(text: string, followUp: boolean): void
}
