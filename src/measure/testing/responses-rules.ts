import { isRecord, parseJson } from '../../core/protocol/json.ts'
import { firstOf, holdsLoneSurrogate, nameViolation } from './rules.ts'

type Fields = Record<string, unknown>

/** What the endpoint remembers of an item that it gave. */
export interface IssuedItem {
  model: unknown
  /** The reasoning item that came right before it. */
  after?: string | undefined
  encrypted?: string | undefined
}

const ROLES: readonly unknown[] = ['system', 'developer', 'user', 'assistant']
const LONGEST_ID = 64

/** The first reason for which the Responses API, with nothing stored, would refuse `body`. */
export function responsesViolation(body: Fields, issued: ReadonlyMap<unknown, IssuedItem>): string | undefined {
  const { model, input, max_output_tokens: limit } = body
  if (typeof model !== 'string' || !model) return 'model is missing'
  if (body.stream !== true) return 'stream must be true'
  if (body.store !== false) return 'store must be false'
  if (typeof limit === 'number' && limit < 16) return 'max_output_tokens must be at least 16'
  if (!Array.isArray(input) || input.length === 0 || !input.every(isRecord)) {
    return 'input must be a list of items, and not empty'
  }
  if (holdsLoneSurrogate(body)) return 'the request holds a lone surrogate'
  return (
    toolsViolation(body) ??
    firstOf(input, itemViolation) ??
    pairingViolation(input) ??
    replayViolation(input, model, issued)
  )
}

function toolsViolation({ tools }: Fields): string | undefined {
  if (tools === undefined) return undefined
  if (!Array.isArray(tools) || !tools.every(isRecord)) return 'tools must be a list of tools'
  const names = tools.map(({ name }) => name)
  const repeated = names.find((name, index) => names.indexOf(name) !== index)
  return firstOf(names, nameViolation) ?? (repeated ? `the tool ${repeated} is declared twice` : undefined)
}

function itemViolation(item: Fields): string | undefined {
  const { type = 'message', role, call_id: id } = item
  switch (type) {
    case 'message':
      if (!ROLES.includes(role)) return 'a message has no known role'
      return contentViolation(item.content, role === 'assistant' ? /^(output_text|refusal)$/ : /^input_/)
    case 'function_call':
      if (typeof id !== 'string' || !id || id.length > LONGEST_ID)
        return `a call_id needs 1 to ${LONGEST_ID} characters`
      return isRecord(parseJson(String(item.arguments)))
        ? nameViolation(item.name)
        : `the arguments of ${id} are not a JSON object`
    case 'function_call_output':
      return contentViolation(item.output, /^input_/)
    case 'reasoning':
      if (!item.id || !Array.isArray(item.summary)) return 'a reasoning item needs an id and a summary'
      return item.encrypted_content ? undefined : `the item ${item.id} was not found: nothing is stored`
    default:
      return `an item has the unknown type ${JSON.stringify(type)}`
  }
}

function contentViolation(content: unknown, allowed: RegExp): string | undefined {
  if (typeof content === 'string') return undefined
  if (!Array.isArray(content)) return 'an item has no content'
  return firstOf(content, (part) => (allowed.test(part?.type) ? undefined : `a part ${part?.type} is out of place`))
}

/** Each call has an id of its own, and exactly one output. */
function pairingViolation(input: readonly Fields[]): string | undefined {
  const used = new Set<unknown>()
  const waiting = new Set<unknown>()
  for (const { type, call_id: id } of input) {
    if (type === 'function_call_output' && !waiting.delete(id)) return `the output "${id}" answers no open call`
    if (type !== 'function_call') continue
    if (used.has(id)) return `the call id "${id}" is used twice`
    used.add(id)
    waiting.add(id)
  }
  const [unanswered] = waiting
  return unanswered ? `the call "${unanswered}" has no output` : undefined
}

/** Reasoning comes back unchanged, to its own model, and together with the item that followed it. */
function replayViolation(
  input: readonly Fields[],
  model: string,
  issued: ReadonlyMap<unknown, IssuedItem>,
): string | undefined {
  const seen = new Set<unknown>()
  for (const [at, { type, id, encrypted_content: encrypted }] of input.entries()) {
    if (id === undefined) continue
    if (seen.has(id)) return `the item id "${id}" is used twice`
    seen.add(id)
    const known = issued.get(id)
    if (known?.after && input[at - 1]?.id !== known.after) return `the item ${id} lacks its reasoning item`
    if (type !== 'reasoning') continue
    if (known && (known.encrypted !== encrypted || known.model !== model)) {
      return `the encrypted content of ${id} could not be verified`
    }
    if (input[at + 1]?.id === undefined) return `the reasoning item ${id} lacks the item that must follow it`
  }
  return undefined
}
