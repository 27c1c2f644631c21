import './point-actions.css'
import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { count } from '../../src/protocol/text.ts'
import type { FileDiff, UndoReport } from '../../src/server/api.ts'
import { visible } from '../../src/view/visible.ts'
import { useAction } from '../data/action.ts'
import { get, post } from '../data/api.ts'
import type { Feed } from '../data/feed.ts'
import { Diff } from './diff.tsx'
import { Fault } from './fault.tsx'
import { Modal } from './modal.tsx'

export type Deed = 'undo' | 'redo'
type Span = { turn: number } | { after: number }

interface Props {
  feed: Feed
  deed: Deed
  /** Follows the deed in the title: "turn 2". */
  what: string
  span(): Promise<Span>
  onClose(): void
}

interface Stage {
  deed: Deed
  span: Span
  report: UndoReport
  diffs: FileDiff[]
}

const WORDS = {
  undo: { verb: 'Undo', done: 'Undid', opposite: 'redo', plan: 'takes back' },
  redo: { verb: 'Redo', done: 'Redid', opposite: 'undo', plan: 'brings back' },
} as const
const MAX_LISTED = 200
const OPEN_DIFFS = 3

/** Previews an undo or a redo, carries it out, and then offers the opposite. */
export function ReversalDialog({ feed, deed: first, what, span: findSpan, onClose }: Props): JSX.Element {
  const [stage, setStage] = useState<Stage>()
  const { run, isPending, error } = useAction(true)
  const obstacle = obstacleOf(feed)
  const base = `/sessions/${feed.id}`
  const deed = stage?.deed ?? first
  const { verb, opposite } = WORDS[deed]

  async function preview(deed: Deed): Promise<void> {
    const span = stage?.span ?? (await findSpan())
    const query = 'turn' in span ? `turn=${span.turn}` : `after=${span.after}`
    const [report, { files }] = await Promise.all([
      post<UndoReport>(`${base}/${deed}`, { ...span, dryRun: true }),
      get<{ files: FileDiff[] }>(`${base}/changes?${query}`),
    ])
    // A redo takes back a whole undo, which may be wider than the turn whose diffs these are.
    const isExact = deed === 'undo' || ('turn' in span && report.span === `turn ${span.turn}`)
    setStage({ deed, span, report, diffs: isExact ? files : [] })
  }
  async function apply(stage: Stage): Promise<void> {
    const ask = (options: object): Promise<UndoReport> => post(`${base}/${deed}`, { ...stage.span, ...options })
    const shown = new Set(stage.report.conflicts.map(({ path }) => path))
    if (shown.size > 0) {
      // Force overwrites only what the person has been shown.
      const report = await ask({ dryRun: true })
      if (report.conflicts.some(({ path }) => !shown.has(path))) return setStage({ ...stage, report })
    }
    const report = await ask({ force: shown.size > 0 })
    setStage({ ...stage, report })
    if (shown.size > 0 && report.conflicts.length > 0)
      throw new Error('Nothing was changed: these cannot be overwritten. Move them out of the way first.')
  }
  useEffect(() => {
    if (!obstacle && !stage?.report.applied) void run(() => preview(deed))
  }, [obstacle])

  const isBlocked = isPending || obstacle !== undefined
  const isDone = stage?.report.applied
  return (
    <Modal title={`${verb} ${what}`} onClose={onClose}>
      <div class="point-body">
        {obstacle && <p class="point-warning">{obstacle}</p>}
        {!stage && !obstacle && isPending && <p role="status">Comparing the files…</p>}
        {stage && <Report {...stage} />}
        <Fault error={error} />
      </div>
      <footer>
        <button type="button" onClick={onClose}>
          {isDone || (stage && !stage.report.span) ? 'Close' : 'Cancel'}
        </button>
        {!stage && error !== undefined && (
          <button type="button" disabled={isBlocked} onClick={() => run(() => preview(deed))}>
            Try again
          </button>
        )}
        {stage?.report.span && (
          <button
            type="button"
            class={isDone ? '' : stage.report.conflicts.length > 0 ? 'point-force' : 'primary'}
            aria-disabled={isBlocked}
            onClick={() => isBlocked || run(() => (isDone ? preview(opposite) : apply(stage)))}
          >
            {isDone ? `${WORDS[opposite].verb}…` : stage.report.conflicts.length > 0 ? `Overwrite and ${deed}` : verb}
          </button>
        )}
      </footer>
    </Modal>
  )
}

function obstacleOf({ standing }: Feed): string | undefined {
  if (standing.holder === 'elsewhere') return 'Another process has this session open. Close it there, or undo there.'
  return standing.conversation?.busy ? 'The agent is working. Stop it, or wait here for its turn to end.' : undefined
}

function Report({ deed, report, diffs }: Stage): JSX.Element {
  const { span, applied, files, conflicts, skipped } = report
  const { done, plan, verb, opposite } = WORDS[deed]
  if (!span)
    return (
      <p role="status">
        Nothing to {deed}: no file changes {deed === 'undo' ? 'are left to take back' : 'were undone'} here.
      </p>
    )
  const clashing = new Set(conflicts.map(({ path }) => path))
  const rows = [
    ...conflicts.map(({ path, reason }) => ({ path, action: 'conflict', reason })),
    ...files.filter(({ path }) => !clashing.has(path)).map((file) => ({ ...file, reason: '' })),
  ]
  return (
    <>
      <p role="status">
        {applied
          ? `${done} ${span}: ${count(files.length, 'path')}. The model is told with your next message.`
          : `This ${plan} the file changes of ${span}, in ${count(rows.length, 'path')}. The conversation stays.`}
      </p>
      {conflicts.length > 0 && (
        <p class="point-warning" role="alert">
          {count(conflicts.length, 'conflict')}. Settle by hand, or overwrite: {opposite} brings back what the{' '}
          {verb.toLowerCase()} overwrites.
        </p>
      )}
      {rows.slice(0, MAX_LISTED).map(({ path, action, reason }, index) => (
        <FileRow
          key={`${applied}${path}`}
          {...{ path, action, reason }}
          patch={applied ? '' : diffs.flatMap((diff) => (diff.path === path ? diff.patch : [])).join('')}
          caption={`The change that this ${plan}`}
          isOpen={index < OPEN_DIFFS}
        />
      ))}
      {rows.length > MAX_LISTED && <p class="muted">And {count(rows.length - MAX_LISTED, 'more path')}.</p>}
      {skipped.length > 0 && <p class="point-warning">No checkpoint holds {visible(skipped.join('; '))}.</p>}
    </>
  )
}

function FileRow(
  props: Record<'path' | 'action' | 'reason' | 'patch' | 'caption', string> & { isOpen: boolean },
): JSX.Element {
  const { path, action, reason, patch, caption } = props
  const [isOpen, setOpen] = useState(props.isOpen)
  const heading = (
    <>
      <code>{visible(path)}</code> <span class="muted">{visible(reason)}</span>
      <span class={reason ? 'badge bad' : 'badge'}>{action}</span>
    </>
  )
  if (!patch)
    return (
      <div class="point-file">
        <div class="point-name">{heading}</div>
      </div>
    )
  return (
    <details class="point-file" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class="point-name">{heading}</summary>
      <div class="point-caption">{caption}</div>
      {isOpen && <Diff patch={patch} fold={12} />}
    </details>
  )
}
