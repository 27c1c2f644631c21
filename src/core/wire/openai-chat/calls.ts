import { isRecord, type JsonObject, parseJson } from '../../protocol/json.ts'
import type { ChatReplay } from './replay.ts'

/** One entry of a delta's `tool_calls`. An id or a name that is empty or null is `''`. */
export interface Fragment {
  slot: number | undefined
  id: string
  name: string
  text: string
  replay: ChatReplay | undefined
}

/** A call that is still being streamed. */
export interface OpenCall extends Fragment {
  /** The index of its block. */
  index: number
  /** Its name came again with no arguments: either an echo, or the head of another call. */
  renamed: boolean
}

const CALL_FIELDS = new Set(['index', 'id', 'type', 'function'])
const FUNCTION_FIELDS = new Set(['name', 'arguments'])

/** Reads one entry of `tool_calls`, in any server's spelling. */
export function readFragment(entry: Record<string, unknown>): Fragment {
  const fn = isRecord(entry.function) ? entry.function : {}
  const args = fn.arguments ?? ''
  const extras = unknownFields(entry, CALL_FIELDS)
  const functionExtras = unknownFields(fn, FUNCTION_FIELDS)
  return {
    slot: typeof entry.index === 'number' ? entry.index : undefined,
    id: typeof entry.id === 'string' ? entry.id : '',
    name: typeof fn.name === 'string' ? fn.name : '',
    text: typeof args === 'string' ? args : JSON.stringify(args),
    replay: (extras || functionExtras) && { ...(extras && { extras }), ...(functionExtras && { functionExtras }) },
  }
}

function unknownFields(source: Record<string, unknown>, known: ReadonlySet<string>): JsonObject | undefined {
  const keys = Object.keys(source).filter((key) => !known.has(key) && source[key] !== null)
  return keys.length > 0 ? (Object.fromEntries(keys.map((key) => [key, source[key]])) as JsonObject) : undefined
}

/** The call that `fragment` most likely belongs to. Servers leave out, reuse and change both index and id. */
export function nearestCall(calls: readonly OpenCall[], { slot, id, name }: Fragment): OpenCall | undefined {
  const inSlot = (call: OpenCall): boolean => slot === undefined || call.slot === slot
  const match = (id ? calls.findLast((call) => call.id === id && inSlot(call)) : undefined) ?? calls.findLast(inSlot)
  if (match || name) return match
  // Arguments under a new index: they can only go on from a call that had none.
  const last = calls.at(-1)
  return last?.slot === undefined && (!id || id === last?.id) ? last : undefined
}

/** Whether `fragment` opens another call, although it shares an index or an id with `call`. */
export function startsAnother(call: OpenCall, { id, name, text }: Fragment): boolean {
  if (name && call.name && name !== call.name) return true
  if (id && call.id && id !== call.id) return name !== '' || isWhole(call.text)
  return (name !== '' || call.renamed) && text.trimStart().startsWith('{') && isWhole(call.text)
}

/** Whether `fragment` only states the whole of `call` again, as some servers do last. It must not run twice. */
export function restates(call: OpenCall, { id, name, text }: Fragment): boolean {
  return id !== '' && id === call.id && name === call.name && text === call.text && isWhole(text)
}

/** Adds `fragment` to `call`. The first id and the first name stand. */
export function extendCall(call: OpenCall, { id, name, text, replay }: Fragment): void {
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
