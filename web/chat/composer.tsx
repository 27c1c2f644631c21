import type { JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Feed } from '../data/feed.ts'
import { useSuggestions } from './completion.ts'
import type { Controls } from './controls.ts'
import { Options, stepped } from './options.tsx'
import { Images } from './pieces.tsx'
import { sentLines } from './storage.ts'

const LIST = 'chat-suggestions'

/** These buttons take each other's place, so the second click of a double one would land on another. */
const once =
  (act: () => void) =>
  ({ detail }: MouseEvent): void => {
    if (detail < 2) act()
  }

export function Composer({ feed, controls }: { feed: Feed; controls: Controls }): JSX.Element {
  const { text, images } = controls.draft
  const { transcript, standing } = feed
  const { busy: isBusy = false, occupied = false } = standing.conversation ?? {}
  const steers = isBusy && !occupied && !standing.takesKeys
  const settings = standing.conversation ?? transcript.tally.settings
  const field = useRef<HTMLTextAreaElement>(null)
  const picker = useRef<HTMLInputElement>(null)
  /** Where the caret was after typing. Text that came another way gets no suggestions. */
  const [caret, setCaret] = useState(0)
  const [chosen, setChosen] = useState(0)
  const suggestions = useSuggestions(feed.id, text.slice(0, caret), controls)
  const active = Math.min(chosen, suggestions.length - 1)

  useLayoutEffect(() => {
    const { activeElement, body } = document
    // The button that starts a session has done its work.
    const isFree =
      activeElement === body || (feed.events.length === 0 && !activeElement?.matches('input, select, dialog *'))
    // Not on a phone, whose keyboard would cover the conversation.
    if (isFree && !matchMedia('(pointer: coarse)').matches) field.current?.focus()
  }, [])
  useLayoutEffect(() => {
    const box = field.current
    if (!box || CSS.supports('field-sizing', 'content')) return
    box.style.height = 'auto'
    box.style.height = `${box.scrollHeight}px`
  }, [text])

  function complete(index: number): void {
    const box = field.current
    box?.setRangeText(suggestions[index]?.completed ?? '', 0, caret, 'end')
    controls.edit({ text: box?.value })
    setCaret(0)
  }

  /** Walks the history, which never replaces what was typed. */
  function recall(step: number): boolean {
    const said = transcript.entries.flatMap((entry) => (entry.kind === 'user' && entry.text) || [])
    const sent = sentLines()
    const lines = [...new Set(said.filter((line) => !sent.includes(line))), ...sent, '']
    const at = lines.indexOf(text)
    if (at < 0 || lines[at + step] === undefined) return false
    controls.edit({ text: lines[at + step] })
    setCaret(0)
    return true
  }

  /** Gives whether the key was taken. */
  function take({ key, shiftKey, altKey, isComposing }: KeyboardEvent): boolean {
    if (isComposing || shiftKey) return false
    const next = stepped(key, active, suggestions.length)
    const meant = suggestions[active]?.completed
    const at = field.current?.selectionStart ?? 0
    const queued = transcript.queued.at(-1)
    if (next !== undefined) setChosen(next)
    else if (meant && key === 'Escape') setCaret(0)
    else if (meant && (key === 'Tab' || (key === 'Enter' && meant.trim() !== text))) complete(active)
    else if (key === 'Enter') controls.send(altKey)
    else if (key === 'ArrowUp' && queued && (altKey || !text)) controls.withdraw(queued.id)
    else if (key === 'ArrowUp') return !text.slice(0, at).includes('\n') && recall(-1)
    else if (key === 'ArrowDown') return !text.slice(at).includes('\n') && recall(1)
    else return false
    return true
  }

  function paste(event: ClipboardEvent): void {
    const files = [...(event.clipboardData?.files ?? [])]
    if (files.length === 0 || event.clipboardData?.getData('text/plain')) return
    event.preventDefault()
    controls.attach(files)
  }

  const usual = standing.takesKeys ? 'A message for the model, once the command has ended' : 'Ask, or type / @ !'
  const invitation = occupied ? 'Send once this has ended' : usual
  const isEmpty = !text.trim() && images.length === 0
  const remove = (blob: string): void => controls.edit({ images: images.filter((image) => image.blob !== blob) })
  return (
    <div class="chat-composer">
      {active >= 0 && <Options id={LIST} label="Suggestions" options={suggestions} active={active} onPick={complete} />}
      <Images id={feed.id} images={images} onRemove={remove} />
      <textarea
        ref={field}
        id="chat-message"
        aria-label="Message"
        aria-controls={active >= 0 ? LIST : undefined}
        aria-activedescendant={active >= 0 ? `${LIST}-${active}` : undefined}
        rows={1}
        placeholder={steers ? 'Steer with Enter, or queue with Alt+Enter' : invitation}
        value={text}
        onInput={({ currentTarget }) => {
          controls.edit({ text: currentTarget.value })
          setCaret(currentTarget.selectionStart)
          setChosen(0)
        }}
        onKeyDown={(event) => take(event) && event.preventDefault()}
        onBlur={() => setCaret(0)}
        onPaste={paste}
      />
      <div class="chat-controls">
        <button type="button" class="quiet" aria-label="Attach an image" onClick={() => picker.current?.click()}>
          +
        </button>
        <input
          ref={picker}
          type="file"
          accept="image/*"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            controls.attach([...(currentTarget.files ?? [])])
            currentTarget.value = ''
          }}
        />
        <button type="button" class="quiet chat-model" title="Choose a model" onClick={() => controls.run('/model')}>
          <span class="unseen">Model: </span>
          {settings?.model} {settings?.effort}
        </button>
        <button type="button" class="quiet" title="Choose a mode" onClick={() => controls.run('/mode')}>
          <span class="unseen">Mode: </span>
          <span class={settings?.mode === 'full' ? 'badge warn' : 'badge'}>{settings?.mode}</span>
        </button>
        <span class="chat-gap muted">
          {controls.uploads > 0 ? 'Attaching…' : text.startsWith('!') && 'Runs outside the sandbox'}
        </span>
        {isBusy && (
          <button type="button" onClick={once(controls.stop)}>
            Stop
          </button>
        )}
        {steers && !isEmpty && (
          <button type="button" onClick={once(() => controls.send(true))}>
            Queue
          </button>
        )}
        {!(isBusy && isEmpty) && (
          <button
            type="button"
            class="primary"
            disabled={isEmpty || occupied || controls.uploads > 0}
            onClick={once(() => controls.send(false))}
          >
            {steers ? 'Steer' : 'Send'}
          </button>
        )}
      </div>
    </div>
  )
}
