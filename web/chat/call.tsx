import type { ComponentChild, JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { oneLine } from '../../src/core/protocol/text.ts'
import { complaintOf } from '../../src/ui/view/call-output.ts'
import { elapsed, stateOf } from '../../src/ui/view/call-state.ts'
import { diffLead, summaryOf } from '../../src/ui/view/call-summary.ts'
import { type CallTitle, textOf, titleOf } from '../../src/ui/view/call-title.ts'
import type { CallEntry } from '../../src/ui/view/entries.ts'
import { todosIn } from '../../src/ui/view/tally.ts'
import { linkTo } from '../data/route.ts'
import { Diff } from '../ui/diff.tsx'
import { lineCounts } from '../ui/diff-lines.ts'
import { legible } from '../ui/legible.ts'
import { Markdown } from '../ui/markdown.tsx'
import { Code } from '../ui/markdown-code.tsx'
import { Excerpt, Images, Todos, useFold, useNow } from './pieces.tsx'

const OUTPUT_LINES = 6

export function Call({ entry, id, cwd }: { entry: CallEntry; id: string; cwd: string }): JSX.Element {
  const fold = useFold(entry)
  const [isOpen, toggle] = fold
  const now = useNow(entry.status === 'running')
  const title = titleOf(entry, cwd)
  const { mark, colour, words, why } = stateOf(entry)
  const summary = useMemo(() => countsOf(entry, title), [entry.result])
  const child = entry.result?.details?.child
  return (
    <article class={`chat-call ${entry.parent ? 'nested' : ''}`} aria-label={`Call of ${legible(title.label)}`}>
      <header>
        <button type="button" aria-expanded={isOpen} onClick={toggle}>
          <span class={`chat-mark ${colour}`}>{mark}</span>
          <b>{legible(title.label)}</b>
          <code>{legible(oneLine(title.subject, 300))}</code>
        </button>
        {summary && <span class="muted">{legible(summary)}</span>}
        {words && <span class={`chat-mark ${colour}`}>{legible(words)}</span>}
        <span class="muted">{elapsed(entry, now)}</span>
        {typeof child === 'string' && <a href={linkTo(child)}>Open subagent</a>}
        <a class="chat-aside" href={linkTo(id, 'timeline', entry.seq)}>
          Timeline
        </a>
      </header>
      {why && <p class="muted">{legible(why)}</p>}
      {inputOf(entry, title, isOpen)}
      {outcomeOf(entry, title, fold)}
      <Images id={id} images={entry.result?.images} />
    </article>
  )
}

function countsOf({ result }: CallEntry, { tool }: CallTitle): string | undefined {
  const diff = result?.details?.diff
  if (typeof diff !== 'string' || result?.isError) return summaryOf(tool, result)
  const { added, removed } = lineCounts(diff)
  return [diffLead(diff), added && `+${added}`, removed && `-${removed}`].filter(Boolean).join(' ') || 'no change'
}

function inputOf({ status }: CallEntry, { tool, args }: CallTitle, isOpen: boolean): ComponentChild {
  // While it asks, the approval shows the plan.
  if (tool === 'exit_plan') return status === 'settled' && <Markdown text={textOf(args.plan)} />
  if (tool === 'run_code') return <Code code={legible(textOf(args.code))} language="ts" />
  return isOpen && <Code code={legible(JSON.stringify(args, null, 2))} language="json" />
}

function outcomeOf(entry: CallEntry, { tool }: CallTitle, fold: ReturnType<typeof useFold>): ComponentChild {
  const excerpt = (text: string, lines: number): JSX.Element => <Excerpt {...{ entry, text, lines, fold }} />
  if (!entry.result) return excerpt(entry.output, -OUTPUT_LINES)
  const { content, details = {}, isError } = entry.result
  const [isOpen] = fold
  const todos = tool === 'todo' && todosIn(details.todos)
  if (!isError && typeof details.diff === 'string') return <Diff patch={legible(details.diff)} />
  if (todos && !isError) return <Todos todos={todos} />
  if (tool === 'subagent' && isOpen) return <Markdown text={content} />
  const text = isOpen ? content : briefOf(entry.result, tool, entry.parent !== undefined)
  return excerpt(text, tool === 'bash' || tool === 'job' ? -OUTPUT_LINES : OUTPUT_LINES)
}

/** What a closed card shows of a result. */
function briefOf(result: NonNullable<CallEntry['result']>, tool: string, isNested: boolean): string {
  const { content, details = {}, isError } = result
  if (isError) return complaintOf(tool, result)
  // The heading says what these yielded. Their text is for the model, and a person opens the card to see it.
  if (isNested || summaryOf(tool, result) || content === '(no output)') return ''
  return tool === 'ask_user' ? textOf(details.answer) : content
}
