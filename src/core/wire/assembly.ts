import { ModelError } from '../protocol/errors.ts'
import { isRecord, type Json } from '../protocol/json.ts'
import { isTooWide, TOO_WIDE, textNestsDeeperThan } from '../protocol/json-depth.ts'
import type { Block, CallBlock, StopReason, TextBlock, Usage } from '../protocol/messages.ts'
import type { StreamEvent } from '../protocol/requests.ts'
import { wellFormed } from '../protocol/text.ts'
import { checkArgumentsLength, checkBlockCount, checkReplyLength, endedEarly } from './decoding.ts'

const MAX_ARGUMENT_DEPTH = 100

export interface Reply {
  blocks: readonly Block[]
  stop: StopReason
  usage?: Usage
}

interface Draft {
  kind: Block['kind']
  text: string
  id?: string
  name?: string
  replay?: Json
  cutShort?: boolean
}

/** Gathers a stream's events into a reply that is safe to keep in the history. */
export class Assembly {
  readonly #drafts = new Map<number, Draft>()
  #length = 0
  #finish: Extract<StreamEvent, { type: 'finish' }> | undefined

  /** Takes an event. For a delta, returns the kind of its block. */
  push(event: StreamEvent): Block['kind'] | undefined {
    switch (event.type) {
      case 'delta': {
        const draft = this.#draft(event.index)
        draft.text += event.text
        if (draft.kind === 'call') checkArgumentsLength(draft.text.length)
        this.#grow(event.text.length)
        return draft.kind
      }
      case 'block-start':
        this.#drafts.set(event.index, { kind: event.kind, text: '', name: event.name })
        checkBlockCount(this.#drafts.size)
        this.#grow(event.name?.length ?? 0)
        return undefined
      case 'block-end': {
        const draft = this.#draft(event.index)
        Object.assign(draft, {
          id: event.id,
          name: event.name || draft.name,
          replay: event.replay,
          cutShort: event.cutShort,
        })
        if (event.replay) this.#grow(JSON.stringify(event.replay).length)
        return undefined
      }
      case 'finish':
        this.#finish = event
        return undefined
      case 'connected':
      case 'working':
        return undefined
    }
  }

  /** The whole reply. `isUsed` says which call ids the session has had; `fallbackId` is the stem of new ones. */
  complete(isUsed: (id: string) => boolean, fallbackId: string): Reply {
    if (!this.#finish) throw endedEarly()
    const { stop, usage } = this.#finish
    const drafts = [...this.#drafts.values()].filter(({ kind }) => kind !== 'call' || stop !== 'refusal')
    const ids = new Set<string>()
    const isFree = (id: string): boolean => id !== '' && !ids.has(id) && !isUsed(id)
    const blocks = drafts.flatMap((draft, at): Block[] => {
      if (draft.kind !== 'call') return textBlock(draft.kind, draft)
      let id = wellFormed(draft.id ?? '')
      for (let n = at; !isFree(id); n++) id = `${fallbackId}_${n}`
      ids.add(id)
      return [callBlock(draft, id, stop === 'length' && at === drafts.length - 1)]
    })
    if (ids.size > 0) return { blocks, usage, stop: stop === 'length' ? stop : 'calls' }
    if (stop === 'length' || stop === 'refusal') return { blocks, usage, stop }
    if (blocks.some(hasAnswer)) return { blocks, usage, stop: 'end' }
    throw new ModelError('EMPTY', 'the model gave neither an answer nor a call.')
  }

  /** What can be kept of a cancelled reply: its text, and never a call. */
  partial(): Reply | undefined {
    const blocks = [...this.#drafts.values()].flatMap((draft) =>
      draft.kind === 'call' ? [] : textBlock(draft.kind, draft),
    )
    return blocks.some(hasAnswer) ? { blocks, stop: 'cancelled' } : undefined
  }

  #grow(length: number): void {
    this.#length += length
    checkReplyLength(this.#length)
  }

  #draft(index: number): Draft {
    const draft = this.#drafts.get(index)
    if (draft) return draft
    throw new ModelError('TRANSPORT', `the stream went on with block ${index}, which it never started.`)
  }
}

function hasAnswer(block: Block): boolean {
  return block.kind === 'text' && block.text.trim() !== ''
}

function textBlock(kind: TextBlock['kind'], { text, replay }: Draft): TextBlock[] {
  // A signature covers the text as it came. If the log must change the text, the signature goes.
  const kept = wellFormed(text) === text ? replay : undefined
  return text === '' && kept === undefined ? [] : [{ kind, text, replay: kept }]
}

function callBlock(draft: Draft, id: string, cutShort: boolean): CallBlock {
  const { text, name = '', replay } = draft
  // Providers refuse a history that holds a name which they would not accept for a tool.
  const safeName = name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed'
  const json = text.trim() === '' && !cutShort ? '{}' : text
  const malformed = faultOfArguments(draft.cutShort ? '' : json, cutShort || draft.cutShort === true)
  return { kind: 'call', id, name: safeName, arguments: malformed ? '{}' : json, malformed, replay }
}

function faultOfArguments(json: string, cutShort: boolean): string | undefined {
  if (textNestsDeeperThan(json, MAX_ARGUMENT_DEPTH)) return `they nest more than ${MAX_ARGUMENT_DEPTH} levels deep`
  if (isTooWide(json)) return `they hold ${TOO_WIDE}`
  try {
    const value: unknown = JSON.parse(json)
    if (!isRecord(value)) return 'they are not a JSON object'
    return undefined
  } catch {
    if (cutShort) return 'they were cut off by the output limit, so send less at a time'
    return 'they are cut off or are not valid JSON'
  }
}
