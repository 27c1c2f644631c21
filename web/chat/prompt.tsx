import type { JSX } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { linesToApprove } from '../../src/ui/view/diff.ts'
import type { ApprovalPrompt, Prompt, PromptAnswer } from '../../src/ui/view/exchange.ts'
import { visible, visibleLines } from '../../src/ui/view/visible.ts'
import { approvalTitle, onceLabel } from '../../src/ui/view/wording.ts'
import { post } from '../data/api.ts'
import { linkTo } from '../data/route.ts'
import { DiffRow } from '../ui/diff.tsx'
import { legible } from '../ui/legible.ts'
import { Markdown } from '../ui/markdown.tsx'
import { sentence } from '../ui/states.tsx'
import { keepWords, wordsOf } from './storage.ts'

/** How long a prompt must have been there, with no click, before it takes one. */
const ARMING_MS = 500

const shown = (text: string): string => legible(visible(text))

/** An approval or a question. It never takes the focus, so typing cannot answer it. Key it by the prompt's id. */
export function Asking(props: { id: string; prompt: Prompt; onError(error: unknown): void }): JSX.Element {
  const { id, prompt, onError } = props
  const [isArmed, setArmed] = useState(false)
  const [words, setWords] = useState(() => wordsOf(id))
  const wasPressed = useRef(false)
  useEffect(() => {
    const left = new AbortController()
    let timer: ReturnType<typeof setTimeout> | undefined
    const wait = (): void => {
      clearTimeout(timer)
      timer = setTimeout(() => {
        setArmed(true)
        left.abort()
      }, ARMING_MS)
    }
    wait()
    addEventListener('pointerdown', wait, { capture: true, signal: left.signal })
    return () => {
      clearTimeout(timer)
      left.abort()
    }
  }, [])

  function answer(given: PromptAnswer): void {
    if (!isArmed) return
    setArmed(false)
    keepWords(id, '')
    post(`/sessions/${id}/answer`, { prompt: prompt.id, ...given }).catch((error) => {
      keepWords(id, words)
      setArmed(true)
      onError(error)
    })
    if (!matchMedia('(pointer: coarse)').matches) document.getElementById('chat-message')?.focus()
  }
  const button = (label: string, given: PromptAnswer, look?: string): JSX.Element => (
    <button
      type="button"
      class={look}
      disabled={!isArmed}
      onPointerDown={() => {
        wasPressed.current = isArmed
      }}
      // A click without a count comes from the keyboard.
      onClick={({ detail }) => (detail === 0 || wasPressed.current) && answer(given)}
    >
      {label}
    </button>
  )
  const isApproval = prompt.kind === 'approval'
  const written = isApproval ? { answer: 'reject', feedback: words.trim() || undefined } : { answer: words }
  const label = isApproval ? 'What to do instead' : 'Your own answer'
  return (
    <section class="chat-asking" id="chat-asking" tabIndex={-1} aria-label={isApproval ? 'Approval' : 'Question'}>
      <span class="unseen" role="alert">
        The agent waits for you. Alt+A goes there.
      </span>
      {isApproval ? <Request prompt={prompt} /> : <Markdown text={prompt.question} />}
      <div class="chat-answers">
        {isApproval && button(onceLabel(prompt), { answer: 'once' }, 'primary')}
        {isApproval && prompt.grants.length > 0 && button('Always allow', { answer: 'always' })}
        {!isApproval && prompt.choices.map((choice) => button(shown(choice), { answer: choice }))}
        <input
          aria-label={label}
          placeholder={label}
          value={words}
          onInput={({ currentTarget }) => {
            keepWords(id, currentTarget.value)
            setWords(currentTarget.value)
          }}
          onKeyDown={(event) => {
            if (event.key !== 'Enter' || event.isComposing || !words.trim()) return
            // The focus moves to the message, where the key would type a newline.
            event.preventDefault()
            answer(written)
          }}
        />
        {(isApproval || words.trim()) && button(isApproval ? 'Reject' : 'Answer', written)}
      </div>
    </section>
  )
}

function Request({ prompt }: { prompt: ApprovalPrompt }): JSX.Element {
  const { preview, facts, reason, grants, subagent } = prompt
  const diff = preview.kind === 'diff' ? linesToApprove(preview.text) : undefined
  // All of it, unfolded and numbered: to a shell, a new line and a line that only wrapped differ.
  const lines = diff ? [] : visibleLines(preview.text).map(legible)
  const { length } = diff ?? lines
  return (
    <>
      <h2>
        {shown(approvalTitle(prompt))} {subagent && <a href={linkTo(subagent)}>A subagent asks</a>}
        {length > 1 && <span class="badge">{length} lines</span>}
      </h2>
      {diff ? (
        <div class="chat-preview diff">
          {diff.map((line) => (
            <DiffRow {...line} text={shown(line.text)} />
          ))}
        </div>
      ) : preview.kind === 'plan' ? (
        <div class="chat-plan">
          <Markdown text={lines.join('\n')} />
        </div>
      ) : (
        <ol class="chat-preview">
          {lines.map((line) => (
            <li>{line}</li>
          ))}
        </ol>
      )}
      {facts.map((fact) => (
        <p>{shown(fact)}</p>
      ))}
      <p class="muted">{shown(sentence(reason))}</p>
      {grants.length > 0 && (
        <p class="muted">
          “Always” saves <code>{grants.map(shown).join(', ')}</code> for this project.
        </p>
      )}
    </>
  )
}
