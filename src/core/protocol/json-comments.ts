const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"?|\/\/[^\r\n]*|\/\*[\s\S]*?(?:\*\/|$)/g
const STRING_OR_LAST_COMMA = /"(?:[^"\\\n]|\\.)*"?|,(?=\s*[}\]])/g

/** JSON as people write it, made strict. Comments and trailing commas become spaces, so that every offset and line stays. */
export function strictJson(text: string): string {
  return blanked(withoutComments(text), STRING_OR_LAST_COMMA)
}

/** `text` with spaces in place of its comments. */
export function withoutComments(text: string): string {
  return blanked(text, STRING_OR_COMMENT)
}

function blanked(text: string, pattern: RegExp): string {
  return text.replace(pattern, (match) => (match.startsWith('"') ? match : match.replace(/[^\r\n]/g, ' ')))
}
