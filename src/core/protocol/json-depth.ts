/** How deep foreign JSON or YAML may nest. Whatever reads it later may then recurse. */
export const MAX_JSON_DEPTH = 128
/** An event wraps foreign values in levels of its own. */
export const MAX_EVENT_DEPTH = 256
/** An array or an object takes some thirty times its text in memory, so their number is limited too. */
const MAX_CONTAINERS = 250_000

export const TOO_WIDE = `more than ${MAX_CONTAINERS} arrays and objects, which is the limit`

/** The words for a value that passed `limit`, to follow its name. */
export function tooDeep(limit: number = MAX_JSON_DEPTH): string {
  return `nests more than ${limit} levels deep, which is the limit`
}

/** Whether brackets nest more than `limit` deep in a JSON text. Parsing it first would cost a hundred times its size. */
export function textNestsDeeperThan(text: string, limit: number): boolean {
  // JSON takes two brackets a level, and parsing a short text that is no JSON costs nothing.
  if (text.length <= 2 * limit || !hasMoreOpeners(text, limit)) return false
  let depth = 0
  for (let at = 0; at < text.length; at++) {
    const mark = text[at]
    if (mark === '"') at = endOfString(text, at)
    else if (mark === ']' || mark === '}') depth--
    else if ((mark === '[' || mark === '{') && ++depth > limit) return true
  }
  return false
}

/** Whether a JSON text holds too many arrays and objects to be parsed. */
export function isTooWide(text: string): boolean {
  if (text.length <= MAX_CONTAINERS || !hasMoreOpeners(text, MAX_CONTAINERS)) return false
  let found = 0
  for (let at = 0; at < text.length && found <= MAX_CONTAINERS; at++) {
    if (text[at] === '"') at = endOfString(text, at)
    else if (text[at] === '[' || text[at] === '{') found++
  }
  return found > MAX_CONTAINERS
}

/** Every frame and log line is checked, and nearly all have too few brackets to be worth a walk. */
function hasMoreOpeners(text: string, limit: number): boolean {
  let found = 0
  for (let at = text.indexOf('{'); at >= 0 && found <= limit; at = text.indexOf('{', at + 1)) found++
  for (let at = text.indexOf('['); at >= 0 && found <= limit; at = text.indexOf('[', at + 1)) found++
  return found > limit
}

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0
    while (text[at - backslashes - 1] === '\\') backslashes++
    if (backslashes % 2 === 0) return at
  }
  return text.length
}
