import type { ComponentChildren, JSX } from 'preact'
import { useState } from 'preact/hooks'
import { messageOf } from '../../src/core/protocol/errors.ts'
import { post } from '../data/api.ts'
import type { Feed } from '../data/feed.ts'
import { linkTo, VIEWS, type View } from '../data/route.ts'
import { legible } from '../ui/legible.ts'
import { Modal } from '../ui/modal.tsx'

/** Ends the session's work here, so that another process can open it. */
export const release = (id: string): Promise<unknown> => post(`/sessions/${id}/close`)

export function Header(props: { title: string; onMenu(): void; children?: ComponentChildren }): JSX.Element {
  return (
    <header class="shell-header">
      <button type="button" class="quiet shell-menu" aria-label="Show sessions" onClick={props.onMenu}>
        ☰
      </button>
      <h1>{legible(props.title)}</h1>
      {props.children}
    </header>
  )
}

export function SessionControls({ feed, view }: { feed: Feed; view: View }): JSX.Element {
  const { conversation } = feed.standing
  const [warning, setWarning] = useState<string>()
  const letGo = (): void => {
    setWarning(undefined)
    release(feed.id).catch((error) => setWarning(messageOf(error)))
  }
  const isAtWork = conversation && (conversation.busy || conversation.jobs.length > 0)
  return (
    <>
      {conversation?.prompt && view !== 'chat' && (
        <a class="badge warn" href={linkTo(feed.id)}>
          Waits for you
        </a>
      )}
      {conversation && feed.events.length > 0 && (
        <button
          type="button"
          class="muted"
          title="Close the session here, so that a terminal can open it"
          onClick={() => (isAtWork ? setWarning('This stops its turn and ends its background jobs.') : letGo())}
        >
          Release
        </button>
      )}
      <nav class="shell-tabs" aria-label="Views">
        {VIEWS.map((each) => (
          <a href={linkTo(feed.id, each)} aria-current={each === view ? 'page' : undefined}>
            {each.charAt(0).toUpperCase() + each.slice(1)}
          </a>
        ))}
      </nav>
      {warning && (
        <Modal title="Release this session?" onClose={() => setWarning(undefined)}>
          <p>{warning}</p>
          <footer>
            <button type="button" onClick={() => setWarning(undefined)}>
              Cancel
            </button>
            <button type="button" class="primary" onClick={letGo}>
              Release
            </button>
          </footer>
        </Modal>
      )}
    </>
  )
}
