import type { Arg } from './analysis.ts'
import type { PathUse } from './paths.ts'
import { literal } from './words.ts'

/** A command's arguments, sorted. */
export interface Parsed {
  operands: Arg[]
  /** The files that its options name. */
  paths: PathUse[]
  /** Every option is in the grammar, spelt in full, and nothing computed could be one. */
  understood: boolean
  /** An option follows an operand. GNU programs take it as an option, and BSD ones as another operand. */
  mixed: boolean
  has(...names: string[]): boolean
  values(...names: string[]): (string | undefined)[]
}

const grammars = new Map<string, Map<string, string>>()

/**
 * Sorts arguments as getopt does. The grammar lists options, with letters bundled (`-abc --all`), and after each a mark
 * for its value: `=` text, `<` a file read, `>` a file written, `?` text only if attached. `-#` admits `-5`.
 * With `inOrder`, options end at the first operand.
 */
export function parseOptions(args: readonly Arg[], grammar: string, inOrder = false): Parsed {
  const marks = marksOf(grammar)
  const seen: [string, string | undefined][] = []
  const paths: PathUse[] = []
  let operands: Arg[] = []
  let understood = true
  let mixed = false
  let at = 0

  const take = (name: string, attached: string | undefined): void => {
    const mark = marks.get(name)
    const needsValue = mark !== undefined && mark !== '' && mark !== '?'
    const arg = attached !== undefined ? literal(attached) : needsValue ? args[++at] : undefined
    if (mark === undefined || arg?.splits) understood = false
    if (mark === '<' || mark === '>') paths.push({ action: mark === '<' ? 'read' : 'write', path: arg?.value })
    if (operands.length > 0) mixed = true
    seen.push([name, arg?.value])
  }

  for (; at < args.length; at++) {
    const arg = args[at] as Arg
    const { value } = arg
    const isOperand = value === undefined || value === '-' || !value.startsWith('-')
    if (value === '--' || (isOperand && inOrder)) {
      operands = operands.concat(args.slice(isOperand ? at : at + 1))
      break
    }
    if (isOperand) {
      if (value === undefined) understood = false
      operands.push(arg)
    } else if (value.startsWith('--')) {
      const name = value.replace(/=.*/s, '')
      if (!marks.has(name)) understood = false
      // An abbreviation proves nothing, but the file that it names is still worth knowing.
      const full = marks.has(name) ? name : ([...marks.keys()].find((known) => known.startsWith(name)) ?? name)
      take(full, name === value ? undefined : value.slice(name.length + 1))
    } else if (!(marks.has('-#') && /^-\d+$/.test(value))) {
      for (let letter = 1; letter < value.length; letter++) {
        const name = `-${value[letter]}`
        take(name, (marks.get(name) && value.slice(letter + 1)) || undefined)
        if (marks.get(name)) break
      }
    }
  }
  const values = (...names: string[]): (string | undefined)[] =>
    seen.filter(([name]) => names.includes(name)).map(([, value]) => value)
  return { operands, paths, understood, mixed, values, has: (...names) => values(...names).length > 0 }
}

function marksOf(grammar: string): Map<string, string> {
  let marks = grammars.get(grammar)
  if (marks) return marks
  marks = new Map()
  for (const [, dashes, name = '', mark = ''] of grammar.matchAll(/(--?)([^\s=<>?]+)([=<>?]?)/g)) {
    for (const option of dashes === '--' ? [name] : name) marks.set(dashes + option, mark)
  }
  grammars.set(grammar, marks)
  return marks
}
