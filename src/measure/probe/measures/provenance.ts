import { join } from 'node:path'
import { parseJson } from '../../../core/protocol/json.ts'
import type { ChatBody } from '../../testing/script.ts'
import { type Coverage, coverage, storedTexts } from '../stored.ts'
import { baseline, quote, type Subject, TASK, Trial, textOf } from '../trial.ts'
import { type Finding, judged, unmeasured } from '../verdict.ts'

/** Less than this may be a tag that frames stored text, or the edge of a database's page. */
const GAP = 24
const KINDS = ['system prompt', 'tool schemas', 'messages'] as const

interface Input {
  kind: (typeof KINDS)[number]
  text: string
}

/** Looks for all that the model was sent in what the harness stored. */
export async function provenance(subject: Subject): Promise<Finding> {
  const { sessions } = subject.descriptor
  if (!sessions) return unmeasured('The descriptor has no "sessions".')
  return Trial.with(subject, async (trial) => {
    const { steps, auxiliary } = await baseline(trial)
    const stored = sessions.flatMap((path) => storedTexts(join(trial.rig.home, path)))
    const [inputs, asides] = [steps.flatMap(inputsOf), auxiliary.flatMap(inputsOf)]
    const covered = coverage([TASK, ...[...inputs, ...asides].map(({ text }) => text)], stored)
    const of = ({ text }: Pick<Input, 'text'>): Coverage => covered.get(text) as Coverage
    if (of({ text: TASK }).gap.length >= GAP) {
      const where = `${stored.length} files under ${sessions.join(', ')}`
      return unmeasured(`Not even the task is in the ${where}, so the store is elsewhere or cannot be decoded.`)
    }

    const share = (some: readonly Input[]): string => {
      const sum = (key: 'size' | 'found'): number => some.reduce((total, input) => total + of(input)[key], 0)
      // Rounded down, so that 100% means all.
      return `${sum('size') === 0 ? 100 : Math.floor((1000 * sum('found')) / sum('size')) / 10}%`
    }
    const worst = inputs.reduce((a, b) => (of(b).gap.length > of(a).gap.length ? b : a))
    const { gap } = of(worst)
    const kinds = KINDS.map((kind) => `${kind} ${share(inputs.filter((input) => input.kind === kind))}`)
    const evidence = [
      `Stored, of each of ${steps.length} requests: ${steps.map((step) => share(inputsOf(step))).join(', ')}`,
      `(${kinds.join(', ')}).`,
      gap && `The longest missing stretch is ${gap.length} letters, in the ${worst.kind}: ${quote(gap, 40)}.`,
      asides.length > 0 && `Of auxiliary requests, which are not judged: ${share(asides)}.`,
    ]
    return judged(gap.length < GAP, evidence.filter(Boolean).join(' '))
  })
}

function inputsOf({ messages, tools = [] }: ChatBody): Input[] {
  const inMessages = messages.flatMap((message) => {
    const kind = message.role === 'system' || message.role === 'developer' ? 'system prompt' : 'messages'
    const calls = (message.tool_calls ?? []).flatMap((call) => stringsOf(parseJson(call.function.arguments)))
    return [textOf(message), message.reasoning_content ?? '', ...calls].map((text): Input => ({ kind, text }))
  })
  const inTools = tools.flatMap((tool) => stringsOf(tool.function))
  return [...inMessages, ...inTools.map((text): Input => ({ kind: 'tool schemas', text }))]
}

/** Values alone, since a store may order or name the keys in its own way. */
function stringsOf(value: unknown): string[] {
  if (typeof value === 'string') return [value]
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(stringsOf) : []
}
