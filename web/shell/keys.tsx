import type { JSX } from 'preact'
import { useEffect, useRef } from 'preact/hooks'

const KEYS = {
  Enter: 'Send. During a turn, steer it',
  'Alt+Enter': 'Queue for after the turn',
  'Shift+Enter': 'Start a new line',
  Up: 'Edit a queued message, or walk the history',
  Esc: 'Stop the turn, and take back what is queued',
  'Alt+A': 'Go to the approval or question, or else the message',
  'Ctrl+K': 'Search sessions',
  'Alt+N': 'New session',
  'Alt+1 … 6': 'Change the view',
  '?': 'Show these keys',
}

export function KeyTable(): JSX.Element {
  return (
    <dl class="shell-keys">
      {Object.entries(KEYS).map(([key, meaning]) => [
        <dt>
          <kbd>{key}</kbd>
        </dt>,
        <dd>{meaning}</dd>,
      ])}
    </dl>
  )
}

/** Runs the action that is named as in `KEYS`. */
export function useShortcuts(actions: Record<string, () => void>): void {
  const latest = useRef(actions)
  latest.current = actions
  useEffect(() => {
    const take = (event: KeyboardEvent): void => {
      const action = latest.current[nameOf(event)]
      if (!action || document.querySelector('dialog[open]')) return
      event.preventDefault()
      action()
    }
    addEventListener('keydown', take)
    return () => removeEventListener('keydown', take)
  }, [])
}

function nameOf({ key = '', code, altKey, ctrlKey, metaKey, target }: KeyboardEvent): string {
  const isTyping = target instanceof Element && target.matches('input, textarea, select')
  if (ctrlKey || metaKey) return altKey ? '' : `Ctrl+${key.toUpperCase()}`
  // On a Mac, Option with a key types a character, which a field must get.
  if (altKey) return isTyping && !/^\w$/.test(key) ? '' : `Alt+${code.replace(/^(Key|Digit)/, '')}`
  return isTyping || key !== '?' ? '' : key
}
