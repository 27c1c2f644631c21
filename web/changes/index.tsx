import './changes.css'
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import type { SessionEvent } from '../../src/core/protocol/events.ts'
import { oneLine } from '../../src/core/protocol/text.ts'
import type { ChangedFile, ChangingTurn } from '../../src/ui/server/api.ts'
import { visible } from '../../src/ui/view/visible.ts'
import type { ViewProps } from '../data/feed.ts'
import { useResource } from '../data/resource.ts'
import { go, linkTo } from '../data/route.ts'
import { type Deed, ReversalDialog } from '../ui/reversal-dialog.tsx'
import { Empty, Failed, Loading } from '../ui/states.tsx'
import { Files } from './files.tsx'

const MARKS = { all: ' (undone)', some: ' (partly undone)', none: '' }

/** What turn `at`, or else the whole session, did to files. */
export function Changes({ feed, at }: ViewProps): JSX.Element {
  /** Without a `file`, it is about all that is shown. */
  const [asked, ask] = useState<{ deed: Deed; file?: ChangedFile }>()
  const path = `/sessions/${feed.id}/changes?renames&${at === undefined ? 'after=0' : `turn=${at}`}`
  const hasLog = feed.events.length > 0
  // Changes, undos and redos are all logged by a plugin, so nothing else calls for a new look.
  const version = useMemo(() => feed.events.findLast(({ type }) => type.startsWith('plugin:'))?.seq, [feed.milestone])
  const { value, error, reload } = useResource<{ files: ChangedFile[]; skipped: string[] }>(
    hasLog ? path : undefined,
    version,
  )
  const turns = useResource<ChangingTurn[]>(hasLog ? `/sessions/${feed.id}/changes/turns` : undefined, version).value
  const turn = turns?.find(({ turn }) => turn === at)
  const states = (at === undefined ? (turns ?? []) : turn ? [turn] : []).map(({ undone }) => undone)
  const options = useMemo(() => {
    const prompts = promptsOf(feed.events)
    return turns?.map(({ turn, undone }) => (
      <option key={turn} value={turn}>
        {`Turn ${turn}${MARKS[undone]}${prompts.get(turn) ? `: ${prompts.get(turn)}` : ''}`}
      </option>
    ))
  }, [turns])
  const what = at === undefined ? 'all' : `turn ${at}`
  const canUndo = states.some((state) => state !== 'all')
  const choose = (turn: string): void =>
    go(linkTo(feed.id, 'changes', turn ? Number(turn) : undefined), { replace: true })
  return (
    <div class="changes">
      <div class="changes-bar">
        <select aria-label="Changes of" value={at ?? ''} onChange={(event) => choose(event.currentTarget.value)}>
          <option value="">The whole session</option>
          {options}
          {at !== undefined && !turn && <option value={at}>Turn {at}</option>}
        </select>
        {turn && states[0] !== 'none' && (
          <span class="badge warn">{states[0] === 'all' ? 'undone' : 'partly undone'}</span>
        )}
        <span class="changes-gap" />
        {states.some((state) => state !== 'none') && (
          <button type="button" onClick={() => ask({ deed: 'redo' })}>
            Redo {at === undefined ? 'the last undo' : what}
          </button>
        )}
        {canUndo && (
          <button type="button" onClick={() => ask({ deed: 'undo' })}>
            Undo {what}
          </button>
        )}
      </div>
      {value && value.skipped.length > 0 && (
        <section class="changes-skipped" aria-label="Not held by a checkpoint">
          No checkpoint holds {visible(value.skipped.join('; '))}.
        </section>
      )}
      {error ? (
        <Failed error={error} retry={reload} />
      ) : hasLog && !value ? (
        <Loading />
      ) : value?.files.length ? (
        <Files key={path} files={value.files} onUndo={canUndo ? (file) => ask({ deed: 'undo', file }) : undefined} />
      ) : (
        <Empty title="No file changes">
          {states.includes('all') && at === undefined
            ? 'What was changed has been undone. Choose a turn to see it.'
            : 'What the agent’s edits and commands do to the workspace appears here, turn by turn.'}
        </Empty>
      )}
      {asked && (
        <ReversalDialog
          feed={feed}
          deed={asked.deed}
          only={asked.file && [asked.file.from ?? [], asked.file.path].flat()}
          what={asked.file ? visible(asked.file.path) : at === undefined ? 'in the whole session' : what}
          span={async () => (at === undefined ? { after: 0 } : { turn: at })}
          onClose={() => ask(undefined)}
        />
      )}
    </div>
  )
}

/** The start of each turn's first prompt. */
function promptsOf(events: readonly SessionEvent[]): Map<number, string> {
  const prompts = new Map<number, string>()
  let turn = 0
  for (const { type, data } of events) {
    if (type === 'turn/start') turn = data.turn
    else if (type === 'user/message' && data.source === 'user' && !prompts.get(turn))
      prompts.set(turn, visible(oneLine(data.content, 80)))
  }
  return prompts
}
