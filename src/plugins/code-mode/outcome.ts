import { ToolError } from '../../api.ts'
import { type Breach, type Ending, LIMITS } from './protocol.ts'

const SHOWN_LINES = 5
const LINE_WIDTH = 160
const SHOWN_OVERLOOKED = 5

/** What is known of a program besides how it ended. */
export interface Run {
  code: string
  computeMs: number
  logs: string
  /** The failures of calls that it did not await. */
  overlooked: readonly string[]
}

/** What the model reads of a program that returned. For any other ending, it is thrown as a `ToolError`. */
export function outcomeOf(ending: Ending, run: Run): string {
  const after = (text: string | undefined): string =>
    [run.logs.replace(/\n$/, ''), text, ...notesOn(run.overlooked)].filter(Boolean).join('\n')
  switch (ending.kind) {
    case 'returned':
      return (
        after(ending.text) ||
        '(no output: only what a program logs or returns is shown. A function that it only defines does not run.)'
      )
    case 'threw':
      throw new ToolError(after(`Uncaught ${located(ending, run.code)}`))
    case 'invalid': {
      const usesModules = /^\s*(import|export)\s/m.test(run.code)
      const hint = usesModules ? ' A program is the body of a function, with no import or export: use tools.' : ''
      throw new ToolError(`${located(ending, run.code)}\nNothing ran.${hint}`, { code: 'INVALID_ARGUMENTS' })
    }
    case 'stuck':
      throw new ToolError(after('The program awaits a promise that can never settle: no tool call is open.'))
    case 'cancelled':
      throw new ToolError(after('The program was stopped.'), { code: 'ABORTED', termination: 'killed' })
    case 'breach':
      throw new ToolError(after(`The program was stopped: ${explain(ending.limit, run.computeMs)}`), {
        code: ending.limit === 'time' ? 'TOOL_TIMEOUT' : 'TOOL_FAILED',
        termination: 'killed',
      })
  }
}

function explain(limit: Breach, computeMs: number): string {
  switch (limit) {
    case 'time':
      return `it timed out after ${computeMs} ms of its own compute. Look for an endless loop, or raise timeout_ms.`
    case 'memory':
      return `it ran out of memory (${LIMITS.memoryMb} MB). Hold less data at once.`
    case 'stack':
      return 'its stack overflowed. Recurse or nest less deeply.'
    case 'calls':
      return `it made more than ${LIMITS.calls} tool calls. Split the work among several programs.`
    case 'arguments':
      return `its calls' arguments passed ${LIMITS.arguments} characters in all. Split the work among several programs.`
  }
}

function located({ text, lines }: { text: string; lines: readonly number[] }, code: string): string {
  const source = code.trimEnd().split('\n')
  // An unclosed bracket is noticed only in the wrapper, past the program's end.
  const own = new Set(lines.map((line) => Math.min(line, source.length)))
  const frames = [...own].slice(0, SHOWN_LINES)
  return [text, ...frames.map((n) => `  at line ${n}: ${source[n - 1]?.trim().slice(0, LINE_WIDTH)}`)].join('\n')
}

function notesOn(overlooked: readonly string[]): string[] {
  const notes = overlooked.slice(0, SHOWN_OVERLOOKED).map((text) => `[A call that was not awaited failed. ${text}]`)
  const more = overlooked.length - notes.length
  return more > 0 ? [...notes, `[So did ${more} more.]`] : notes
}
