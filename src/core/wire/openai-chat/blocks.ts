import { type JsonObject, parseJson } from '../../protocol/json.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import { checkBlockCount, fieldsOf, stringIn } from '../decoding.ts'
import type { ChatReplay, ReasoningField } from './encode.ts'

type BlockEnd = Omit<Extract<StreamEvent, { type: 'block-end' }>, 'replay'> & { replay?: ChatReplay }

/** One entry of a delta's `tool_calls`. An id or a name that is empty or null is `''`. */
interface Fragment {
  slot: number | undefined
  id: string
  name: string
  text: string
  replay: ChatReplay | undefined
}

/** A call that is still being streamed. */
interface OpenCall extends Fragment {
  /** The index of its block. */
  index: number
  /** Its name came again with no arguments: either an echo, or the head of another call. */
  renamed: boolean
}

const CALL_FIELDS = new Set(['index', 'id', 'type', 'function'])
const FUNCTION_FIELDS = new Set(['name', 'arguments'])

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

/** Reads one entry of `tool_calls`, in any server's spelling. */
export function readFragment(entry: Record<string, unknown>): Fragment {
  const fn = fieldsOf(entry.function)
  const args = fn.arguments ?? ''
  const extras = unknownFields(entry, CALL_FIELDS)
  const functionExtras = unknownFields(fn, FUNCTION_FIELDS)
  return {
    slot: typeof entry.index === 'number' ? entry.index : undefined,
    id: stringIn(entry.id),
    name: stringIn(fn.name),
    text: typeof args === 'string' ? args : JSON.stringify(args),
    replay: (extras || functionExtras) && { ...(extras && { extras }), ...(functionExtras && { functionExtras }) },
  }
}

function unknownFields(source: Record<string, unknown>, known: ReadonlySet<string>): JsonObject | undefined {
  const keys = Object.keys(source).filter((key) => !known.has(key) && source[key] !== null)
  return keys.length > 0 ? (Object.fromEntries(keys.map((key) => [key, source[key]])) as JsonObject) : undefined
}

/** The call that `fragment` most likely belongs to. Servers leave out, reuse and change both index and id. */
function nearestCall(calls: readonly OpenCall[], { slot, id, name }: Fragment): OpenCall | undefined {
  const inSlot = (call: OpenCall): boolean => slot === undefined || call.slot === slot
  const match = (id ? calls.findLast((call) => call.id === id && inSlot(call)) : undefined) ?? calls.findLast(inSlot)
  if (match || name) return match
  // Arguments under a new index: they can only go on from a call that had none.
  const last = calls.at(-1)
  return last?.slot === undefined && (!id || id === last?.id) ? last : undefined
}

/** Whether `fragment` opens another call, although it shares an index or an id with `call`. */
function startsAnother(call: OpenCall, { id, name, text }: Fragment): boolean {
  if (name && call.name && name !== call.name) return true
  if (id && call.id && id !== call.id) return name !== '' || isWhole(call.text)
  return (name !== '' || call.renamed) && text.trimStart().startsWith('{') && isWhole(call.text)
}

/** Whether `fragment` only states the whole of `call` again, as some servers do last. It must not run twice. */
function restates(call: OpenCall, { id, name, text }: Fragment): boolean {
  return id !== '' && id === call.id && name === call.name && text === call.text && isWhole(text)
}

/** Adds `fragment` to `call`. The first id and the first name stand. */
function extendCall(call: OpenCall, { id, name, text, replay }: Fragment): void {
  call.renamed = text === '' && (call.renamed || (name !== '' && call.name !== ''))
  call.id ||= id
  call.name ||= name
  call.text += text
  if (!replay) return
  const kept = call.replay ?? {}
  if (replay.extras) kept.extras = { ...kept.extras, ...replay.extras }
  if (replay.functionExtras) kept.functionExtras = { ...kept.functionExtras, ...replay.functionExtras }
  call.replay = kept
}

function isWhole(text: string): boolean {
  return text.trimEnd().endsWith('}') && parseJson(text) !== undefined
}
