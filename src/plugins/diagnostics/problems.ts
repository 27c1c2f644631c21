import { compareText, displayPath, oneLine } from '../../api.ts'

const MAX_SHOWN = 6
const MAX_MESSAGE_LENGTH = 240

/** An error in a file. Lines and columns count from 1. */
export interface Problem {
  path: string
  line: number
  column: number
  message: string
  code?: string
  /** The text of its line, if that is known. */
  source?: string
  /** The server sent it unasked. */
  isPushed?: boolean
}

/** The `problems` that `known` does not account for, wherever in their file they now stand. */
export function without(problems: readonly Problem[], known: readonly Problem[]): Problem[] {
  const kind = ({ path, code, message, isPushed }: Problem): string =>
    [path, code, isPushed, message.replace(/(:|\bline )\d+/g, '')].join('\0')
  let [left, unmatched] = [[...problems], [...known]]
  // Of two errors with the same words, the old one is that whose line still reads the same.
  for (const keyOf of [(each: Problem) => `${kind(each)}\0${each.source?.trim()}`, kind]) {
    const byKey = new Map<string, Problem[]>()
    for (const each of unmatched) {
      const twins = byKey.get(keyOf(each))
      if (twins) twins.push(each)
      else byKey.set(keyOf(each), [each])
    }
    left = left.filter((each) => !byKey.get(keyOf(each))?.pop())
    unmatched = [...byKey.values()].flat()
  }
  return left
}

/** A few lines for the model, with the errors of the `edited` files first. */
export function listed(problems: readonly Problem[], cwd: string, edited: readonly string[]): string {
  // A server may find one error in two ways.
  const distinct = new Map(problems.map((each) => [[each.path, each.line, each.code ?? each.message].join(), each]))
  const rank = ({ path }: Problem): number => (edited.includes(path) ? 0 : 1)
  const lines = [...distinct.values()]
    .sort((a, b) => rank(a) - rank(b) || compareText(a.path, b.path) || a.line - b.line)
    .map(
      ({ path, line, column, message }) =>
        `${displayPath(cwd, path)}:${line}:${column} ${oneLine(message, MAX_MESSAGE_LENGTH)}`,
    )
  const more = lines.length - MAX_SHOWN
  return [...lines.slice(0, MAX_SHOWN), ...(more > 0 ? [`(and ${more} more)`] : [])].join('\n')
}

export function linesOf(text: string): string[] {
  return text.split(/\r\n?|\n/)
}
