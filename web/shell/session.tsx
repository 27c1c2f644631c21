import type { JSX } from 'preact'
import { useEffect, useErrorBoundary } from 'preact/hooks'
import { codeOf } from '../../src/core/protocol/errors.ts'
import { oneLine } from '../../src/core/protocol/text.ts'
import { Audit } from '../audit/index.tsx'
import { Changes } from '../changes/index.tsx'
import { Charts } from '../charts/index.tsx'
import { Chat } from '../chat/index.tsx'
import { keepUnsaid, unsaidChoices } from '../chat/storage.ts'
import { useFeed, type ViewProps } from '../data/feed.ts'
import { go, linkTo, VIEWS, type View } from '../data/route.ts'
import { Inspector } from '../inspector/index.tsx'
import { Timeline } from '../timeline/index.tsx'
import { Empty, Failed, Loading } from '../ui/states.tsx'
import { useKeptChoices } from './choices.ts'
import { Header, SessionControls } from './header.tsx'
import { useShortcuts } from './keys.tsx'
import { Restart } from './restart.tsx'

const PAGES = { chat: Chat, timeline: Timeline, requests: Inspector, charts: Charts, changes: Changes, audit: Audit }

interface Props {
  id: string
  view: View
  at?: number
  title?: string
  onMenu(): void
  /** The session's row in the list is out of date. */
  onChange(): void
}

export function Session({ id, view, at, title, onMenu, onChange }: Props): JSX.Element {
  const feed = useFeed(id)
  const { holder, conversation } = feed.standing
  const isDraft = feed.events.length === 0
  useEffect(onChange, [holder, conversation?.busy, conversation?.prompt?.id, feed.isOffline, isDraft])
  useKeptChoices(conversation)
  useEffect(() => {
    if (!isDraft) return keepUnsaid(id, undefined)
    if (!conversation) return
    const { cwd, model, effort, mode } = conversation
    keepUnsaid(id, { cwd, model, effort, mode })
  }, [isDraft, conversation])
  useShortcuts(Object.fromEntries(VIEWS.map((each, index) => [`Alt+${index + 1}`, () => go(linkTo(id, each))])))
  const said = title ? undefined : feed.transcript.entries.find((entry) => entry.kind === 'user')?.text
  const untitled = feed.isReady && !feed.error ? 'New session' : 'Session'
  return (
    <>
      <Header title={title || oneLine(said ?? '', 80) || untitled} onMenu={onMenu}>
        {!feed.error && <SessionControls feed={feed} view={view} />}
      </Header>
      <main class="view">
        <Page key={view} view={view} feed={feed} at={at} />
      </main>
    </>
  )
}

function Page({ view, feed, at }: ViewProps & { view: View }): JSX.Element {
  const [crash, retry] = useErrorBoundary((error) => reportError(error))
  const Shown = PAGES[view]
  const isGone = codeOf(feed.error) === 'SESSION_NOT_FOUND'
  const choices = isGone && unsaidChoices(feed.id)
  if (choices) return <Restart id={feed.id} choices={choices} />
  if (isGone)
    return (
      <Empty title="There is no such session">
        It was deleted, or nothing was ever said in it. <a href="#/">Start a new one</a>.
      </Empty>
    )
  if (feed.error) return <Failed error={feed.error} retry={() => location.reload()} />
  if (crash) return <Failed error={crash} retry={retry} />
  return feed.isReady ? <Shown feed={feed} at={at} /> : <Loading />
}
