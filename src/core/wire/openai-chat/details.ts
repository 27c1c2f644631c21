import { asLogged, isRecord, type JsonObject } from '../../protocol/json.ts'

/** The field of each kind of detail that arrives in pieces. */
const STREAMED_FIELD = new Map<unknown, string>([
  ['reasoning.text', 'text'],
  ['reasoning.summary', 'summary'],
])

/** Joins one delta's `reasoning_details` (OpenRouter) onto `details`, and returns their readable text. */
export function addDetails(details: JsonObject[], pieces: readonly unknown[]): string {
  let readable = ''
  for (const piece of pieces.filter(isRecord) as JsonObject[]) {
    const field = STREAMED_FIELD.get(piece.type)
    const text = field && typeof piece[field] === 'string' ? piece[field] : ''
    readable += text
    const last = details.at(-1)
    // A signature seals its text: what follows is another detail, even under the same index.
    if (field && last && last.type === piece.type && last.index === piece.index && !(last.signature && text)) {
      const given = Object.entries(piece).filter(([, value]) => value !== null && value !== '')
      details[details.length - 1] = { ...last, ...Object.fromEntries(given), [field]: `${last[field] ?? ''}${text}` }
    } else {
      details.push(piece)
    }
  }
  return readable
}

/** `details`, or none of them if the log would change their text, which would break their signatures. */
export function intactDetails(details: readonly JsonObject[]): readonly JsonObject[] {
  return details.length === 0 || JSON.stringify(asLogged(details)) === JSON.stringify(details) ? details : []
}
