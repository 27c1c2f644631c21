import './chat.css'
import './dock.css'
import type { JSX } from 'preact'
import { useEffect, useMemo, useRef } from 'preact/hooks'
import type { Entry } from '../../src/ui/view/entries.ts'
import type { Loaded } from '../../src/ui/view/exchange.ts'
import type { Transcript } from '../../src/ui/view/transcript.ts'
import type { Feed, ViewProps } from '../data/feed.ts'
import { go, linkTo } from '../data/route.ts'
import { legible } from '../ui/legible.ts'
import { ForkButton } from '../ui/point-actions.tsx'
import { VirtualList } from '../ui/virtual-list.tsx'
import { CommandInput } from './command-input.tsx'
import { Composer } from './composer.tsx'
import { useControls } from './controls.ts'
import { Row } from './entry.tsx'
import { useMatch } from './match.ts'
import { Asking } from './prompt.tsx'
import { Replies } from './replies.tsx'
import { Footer, Progress } from './status.tsx'

export function Chat({ feed, at }: ViewProps): JSX.Element {
  const controls = useControls(feed)
  const rows = useRows(feed.transcript)
  const { conversation, holder } = feed.standing
  const [first] = feed.events
  const parent = first?.type === 'session/start' ? first.data.parent : undefined
  const isReadOnly = holder === 'elsewhere' || parent !== undefined
  const cwd = conversation?.cwd ?? feed.transcript.tally.settings?.cwd ?? ''
  const match = useMatch(feed, rows)
  const linked = useMemo(
    () => (at === undefined ? -1 : rows.findLastIndex(({ seq }) => seq <= at)),
    [at, feed.transcript],
  )
  const scrollTo = match < 0 ? linked : match
  // Whoever goes on from a match wants to see the answer.
  const wasBusy = useRef(conversation?.busy)
  useEffect(() => {
    if (match >= 0 && conversation?.busy && !wasBusy.current) go(linkTo(feed.id), { replace: true })
    wasBusy.current = conversation?.busy
  }, [conversation?.busy])

  useEffect(() => {
    const left = new AbortController()
    const escaped = (event: KeyboardEvent): void => {
      if (event.key !== 'Escape' || event.defaultPrevented || event.isComposing) return
      if (document.querySelector('dialog[open]')) return
      if (controls.replies.length > 0) controls.show([])
      else if (feed.standing.conversation?.busy) controls.stop()
    }
    const dropped = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes('Files')) return
      event.preventDefault()
      if (event.type === 'drop' && !isReadOnly) controls.attach([...event.dataTransfer.files])
    }
    addEventListener('keydown', escaped, left)
    addEventListener('dragover', dropped, left)
    addEventListener('drop', dropped, left)
    return () => left.abort()
  }, [controls.replies, isReadOnly])

  const prompt = conversation?.prompt ?? feed.standing.parked
  return (
    <div class="chat">
      {rows.length === 0 ? (
        <Welcome cwd={cwd} loaded={controls.opened?.loaded} />
      ) : (
        <VirtualList
          label="Conversation"
          count={rows.length}
          estimate={72}
          keyOf={(index) => keyOf(rows, index)}
          stickToEnd={at === undefined}
          scrollTo={scrollTo < 0 ? undefined : scrollTo}
          renderRow={(index) => <Row entry={rows[index] as Entry} feed={feed} cwd={cwd} />}
        />
      )}
      <div class="chat-dock">
        <Progress feed={feed} controls={isReadOnly ? undefined : controls} />
        {feed.standing.takesKeys && <CommandInput feed={feed} controls={controls} />}
        <Replies controls={controls} />
        {prompt && <Asking key={prompt.id} id={feed.id} prompt={prompt} onError={controls.fail} />}
        {isReadOnly ? <ReadOnly feed={feed} parent={parent} /> : <Composer feed={feed} controls={controls} />}
        <Footer feed={feed} />
      </div>
    </div>
  )
}

/** The entries without routine context, at a constant cost for each new one. */
function useRows(transcript: Transcript): readonly Entry[] {
  const fold = useMemo(() => ({ rows: [] as Entry[], taken: 0 }), [transcript])
  for (const entry of transcript.entries.slice(fold.taken))
    if (entry.kind !== 'context' || !entry.standing) fold.rows.push(entry)
  fold.taken = transcript.entries.length
  return fold.rows
}

/** An entry's index changes when the log's start arrives, but its event does not. One event can begin several. */
function keyOf(rows: readonly Entry[], index: number): string {
  let nth = 0
  while (index > nth && rows[index - nth - 1]?.seq === rows[index]?.seq) nth++
  return `${rows[index]?.seq}.${nth}`
}

function Welcome({ cwd, loaded }: { cwd: string; loaded?: Loaded }): JSX.Element {
  const facts = {
    Project: cwd,
    Instructions: loaded?.instructions.join(', '),
    Skills: loaded?.skills.join(', '),
    Servers: loaded?.servers.map(({ name, state, error }) => `${name} (${error ?? state})`).join(', '),
    Sandbox: loaded && (loaded.sandbox.on ? 'On' : `Off: ${loaded.sandbox.reason}`),
  }
  return (
    <div class="chat-welcome">
      <h2>What shall we work on?</h2>
      <p class="muted">
        <kbd>/</kbd> lists commands, <kbd>@</kbd> attaches a file, and <kbd>!</kbd> runs a command of your own.
      </p>
      <dl>{Object.entries(facts).map(([name, value]) => value && [<dt>{name}</dt>, <dd>{legible(value)}</dd>])}</dl>
    </div>
  )
}

function ReadOnly({ feed, parent }: { feed: Feed; parent?: string }): JSX.Element {
  return (
    <section class="chat-read-only" aria-label="Read-only">
      <span>
        {parent ? (
          <>
            This is a subagent of <a href={linkTo(parent)}>another session</a>.
          </>
        ) : (
          'Another process, or a fleet, has this session open.'
        )}{' '}
        You can follow it here, or go on in a fork.
      </span>
      <ForkButton feed={feed} seq={feed.transcript.seq - 1} />
    </section>
  )
}
