import type { JSX, TargetedKeyboardEvent } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import type { Feed } from '../data/feed.ts'
import type { Controls } from './controls.ts'

const END_OF_INPUT = '\x04'
/** What moves through a program's menu. */
const ARROWS: Record<string, string> = { ArrowUp: '\x1b[A', ArrowDown: '\x1b[B' }
const ASKS_FOR_SECRET = /\b(pass ?(word|phrase|code)|pin|token|secret|key)\b.*: *$/i

/** A line for the `!` command that runs. It is kept nowhere, since it may be a password. */
export function CommandInput({ feed, controls }: { feed: Feed; controls: Controls }): JSX.Element {
  const output = feed.transcript.entries.findLast((entry) => entry.kind === 'shell')?.output ?? ''
  const input = useRef<HTMLInputElement>(null)
  const isSecret = ASKS_FOR_SECRET.test(output.slice(-200))
  // A password that is typed into the message would go to the model.
  useLayoutEffect(() => {
    if (isSecret && !controls.draft.text) input.current?.focus()
  }, [isSecret])
  useLayoutEffect(
    () => () => {
      if (document.activeElement === input.current) document.getElementById('chat-message')?.focus()
    },
    [],
  )
  function take(event: TargetedKeyboardEvent<HTMLInputElement>): void {
    const { key, ctrlKey, isComposing, currentTarget: field } = event
    const keys = key === 'Enter' ? '\r' : ctrlKey && key === 'd' ? END_OF_INPUT : ARROWS[key]
    if (!keys || isComposing) return
    event.preventDefault()
    controls.press(field.value + keys)
    field.value = ''
  }
  return (
    <div class="chat-line">
      <input
        ref={input}
        class="chat-gap"
        {...(isSecret ? { type: 'password' } : { type: 'text' })}
        aria-label="Input for the command"
        placeholder="Input for the command"
        autocomplete="off"
        autocapitalize="off"
        enterkeyhint="send"
        onKeyDown={take}
      />
      <button type="button" title="Ctrl+D" onClick={() => controls.press(END_OF_INPUT)}>
        End input
      </button>
    </div>
  )
}
