import type { JsonObject } from '../../protocol/json.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import { checkBlockCount } from '../reply-limits.ts'
import { extendCall, type Fragment, nearestCall, type OpenCall, restates, startsAnother } from './calls.ts'
import type { ChatReplay, ReasoningField } from './replay.ts'

type BlockEnd = Omit<Extract<StreamEvent, { type: 'block-end' }>, 'replay'> & { replay?: ChatReplay }

/** Chat Completions has no blocks. This finds where they start and end, and adds their events to `out`. */
export class Blocks {
  #started = 0
  #reasoning: { index: number; field: ReasoningField } | undefined
  #text: number | undefined
  #calls: OpenCall[] = []
  /** Whether any block so far was a call. */
  hasCalls = false

  get isOpen(): boolean {
    return this.#reasoning !== undefined || this.#text !== undefined || this.#calls.length > 0
  }

  reasoning(text: string, field: ReasoningField, out: StreamEvent[]): void {
    if (!this.#reasoning) {
      this.#reasoning = { index: this.#started++, field }
      out.push({ type: 'block-start', index: this.#reasoning.index, kind: 'reasoning' })
    }
    out.push({ type: 'delta', index: this.#reasoning.index, text })
  }

  text(text: string, out: StreamEvent[]): void {
    this.#endReasoning(out)
    this.#text ??= this.#startText(out)
    out.push({ type: 'delta', index: this.#text, text })
  }

  call(fragment: Fragment, out: StreamEvent[]): void {
    const near = nearestCall(this.#calls, fragment)
    const isBlank = !fragment.name && !fragment.text && (!fragment.id || (this.hasCalls && !this.isOpen))
    if (!near && isBlank) return
    if (near && restates(near, fragment)) {
      extendCall(near, { ...fragment, name: '', text: '' })
      return
    }
    this.#endReasoning(out)
    const call = near && !startsAnother(near, fragment) ? near : this.#startCall(fragment, near, out)
    extendCall(call, fragment)
    if (fragment.text) out.push({ type: 'delta', index: call.index, text: fragment.text })
  }

  /** Ends every open block, in order, and leaves `details` with the last. A reply has at least one block. */
  end(details: readonly JsonObject[], out: StreamEvent[]): void {
    if (this.#started === 0) this.#text = this.#startText(out)
    const ends: BlockEnd[] = this.#calls.map(({ index, id, name, replay }) => ({
      type: 'block-end',
      index,
      ...(id && { id }),
      name,
      ...(replay && { replay }),
    }))
    if (this.#text !== undefined) ends.push({ type: 'block-end', index: this.#text })
    this.#endReasoning(ends)
    const last = ends.sort((a, b) => a.index - b.index).at(-1)
    if (last && details.length > 0) last.replay = { ...last.replay, details }
    out.push(...ends)
    this.#calls = []
    this.#text = undefined
  }

  #startText(out: StreamEvent[]): number {
    out.push({ type: 'block-start', index: this.#started, kind: 'text' })
    return this.#started++
  }

  #startCall(fragment: Fragment, near: OpenCall | undefined, out: StreamEvent[]): OpenCall {
    // When a head looked like an echo of the call before, the name came with that head.
    const inherited = !fragment.name && near?.renamed ? near.name : ''
    const index = this.#started++
    const call = { index, slot: fragment.slot, id: '', name: inherited, text: '', replay: undefined, renamed: false }
    const name = fragment.name || inherited
    checkBlockCount(this.#calls.push(call))
    this.hasCalls = true
    out.push({ type: 'block-start', index, kind: 'call', ...(name && { name }) })
    return call
  }

  #endReasoning(out: StreamEvent[]): void {
    if (!this.#reasoning) return
    const { index, field } = this.#reasoning
    out.push({ type: 'block-end', index, ...(field !== 'reasoning_content' && { replay: { field } }) })
    this.#reasoning = undefined
  }
}
