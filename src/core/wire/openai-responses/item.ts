import { isDeepStrictEqual } from 'node:util'
import { ModelError } from '../../protocol/errors.ts'
import { asLogged, isRecord, type Json, parseJson } from '../../protocol/json.ts'
import type { Block } from '../../protocol/messages.ts'
import type { StreamEvent } from '../../protocol/requests.ts'
import { isText } from '../decoding.ts'
import type { ResponsesReplay } from './replay.ts'

export type Fields = Record<string, unknown>

const PART_BREAK = '\n\n'

/** One output item, streamed as one block. It starts when it is made. */
export class Item {
  readonly kind: Block['kind']
  isOpen = true
  isRefusal = false
  readonly #index: number
  /** Whether it came after an item that we skip, and so cannot be sent back in its place. */
  readonly #detached: boolean
  #fields: Fields
  #text = ''
  #part: unknown

  constructor(start: { index: number; kind: Block['kind']; fields: Fields; detached: boolean }, out: StreamEvent[]) {
    const { index, kind, fields, detached } = start
    this.kind = kind
    this.#index = index
    this.#detached = detached
    this.#fields = fields
    const name = textOrNone(fields.name)
    out.push({ type: 'block-start', index, kind, ...(name && { name }) })
  }

  get id(): unknown {
    return this.#fields.id
  }

  /** Whether `final` is this very call. */
  isCall({ call_id, id, name, arguments: args }: Fields): boolean {
    const own = this.#fields
    const named = call_id === own.call_id && (Boolean(call_id) || (Boolean(id) && id === own.id))
    return this.kind === 'call' && named && name === own.name && !differ(this.#text, textOrNone(args) ?? '')
  }

  /** Takes a call's whole arguments, for a server that gives them nowhere else. */
  restate(args: unknown): void {
    if (this.isOpen && textOrNone(args)) this.#fields = { ...this.#fields, arguments: args }
  }

  /** Adds a delta. Each `part` of reasoning is a paragraph. */
  add(text: string, part: unknown, out: StreamEvent[]): void {
    const breaks = this.kind === 'reasoning' && this.#text !== '' && part !== this.#part
    this.#part = part
    this.#emit(breaks ? PART_BREAK + text : text, out)
  }

  /** Ends the block. `final` is the server's last word on the item, and supplies what the deltas left out. */
  end(final: Fields | undefined, out: StreamEvent[]): void {
    this.isOpen = false
    this.#fields = { ...this.#fields, ...final, arguments: final?.arguments || this.#fields.arguments }
    this.isRefusal ||= partsOf(final?.content).some(({ type }) => type === 'refusal')
    if (final || this.#text === '') this.#catchUp(this.#wholeText(), out)
    const id = textOrNone(this.#fields.call_id)
    const name = textOrNone(this.#fields.name)
    const whole = final !== undefined && final.status !== 'incomplete' && !this.#detached
    const itemId = whole ? textOrNone(this.id) : undefined
    const phase = textOrNone(this.#fields.phase)
    // Only the final ciphertext is whole: the one that opens the item is not.
    const reasoning = whole && this.kind === 'reasoning' ? reasoningOf(final) : undefined
    const replay: ResponsesReplay = {
      ...(itemId && { itemId }),
      ...(reasoning && { reasoning }),
      ...(phase && { phase }),
      ...(id && { callId: id }),
    }
    const cut = this.kind === 'call' && final?.status === 'incomplete' ? { cutShort: true } : undefined
    out.push({ type: 'block-end', index: this.#index, ...(id && { id }), ...(name && { name }), ...cut, replay })
  }

  #wholeText(): string {
    const { arguments: args, content, summary } = this.#fields
    if (this.kind === 'call') return isRecord(args) ? JSON.stringify(args) : (textOrNone(args) ?? '')
    if (this.kind === 'text') return textsOf(content).join('')
    return textsOf(summary).join(PART_BREAK) || textsOf(content).join(PART_BREAK)
  }

  #catchUp(whole: string, out: StreamEvent[]): void {
    if (whole.startsWith(this.#text)) {
      this.#emit(whole.slice(this.#text.length), out)
    } else if (this.kind === 'call' && differ(this.#text, whole)) {
      throw new ModelError('TRANSPORT', "a call's streamed arguments differ from its final ones, so it was not run.")
    }
  }

  #emit(text: string, out: StreamEvent[]): void {
    if (text === '') return
    this.#text += text
    out.push({ type: 'delta', index: this.#index, text })
  }
}

/** `value`, if it is a string that says something. */
export function textOrNone(value: unknown): string | undefined {
  return isText(value) ? value : undefined
}

/** Servers may space the final arguments differently, or leave them out. */
function differ(streamed: string, final: string): boolean {
  return final !== '' && !isDeepStrictEqual(parseJson(streamed), parseJson(final))
}

function partsOf(list: unknown): Fields[] {
  return Array.isArray(list) ? list.filter(isRecord) : []
}

function textsOf(list: unknown): string[] {
  return typeof list === 'string'
    ? [list]
    : partsOf(list).flatMap(({ text, refusal }) => textOrNone(text ?? refusal) ?? [])
}

/** Reasoning can go back if it is encrypted or in the clear. A summary alone points at state that nobody stored. */
function reasoningOf({ summary, content, encrypted_content }: Fields): ResponsesReplay['reasoning'] {
  const encrypted = textOrNone(encrypted_content)
  const clear = textsOf(content).length > 0
  if (!encrypted && !clear) return undefined
  const reasoning = {
    summary: partsOf(summary) as Json,
    ...(clear && { content: content as Json }),
    ...(encrypted && { encrypted_content: encrypted }),
  }
  return isDeepStrictEqual(asLogged(reasoning), reasoning) ? reasoning : undefined
}
