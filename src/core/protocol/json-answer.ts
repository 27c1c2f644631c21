const FENCED = /^(`{3,})[\w-]*[ \t]*\r?\n([\s\S]*)\1$/

/** The JSON text of an answer: all of it, less a Markdown fence around it. */
export function jsonOf(answer: string): string {
  const text = answer.trim()
  return FENCED.exec(text)?.[2]?.trim() ?? text
}
