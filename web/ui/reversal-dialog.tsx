import './point-actions.css'
import type { ComponentChildren, JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { count } from '../../src/core/protocol/text.ts'
import type { UndoReport } from '../../src/ui/server/api.ts'
import { visible } from '../../src/ui/view/visible.ts'
import { useAction } from '../data/action.ts'
import { post } from '../data/api.ts'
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
  /** The only paths to undo. */
  only?: string[]
  onClose(): void
}

interface Stage {
  deed: Deed
  span: Span
  report: UndoReport
  /** The paths that the person has chosen to leave as they are. */
  keep: string[]
}

const WORDS = {
  undo: { verb: 'Undo', done: 'Undid', opposite: 'redo', plan: 'takes back' },
  redo: { verb: 'Redo', done: 'Redid', opposite: 'undo', plan: 'brings back' },
} as const
const PAGE = 200
const OPEN_DIFFS = 3

/** Previews an undo or a redo, carries it out, and then offers the opposite. */
export function ReversalDialog({ feed, deed: first, what, span: findSpan, only, onClose }: Props): JSX.Element {
  const [stage, setStage] = useState<Stage>()
  const { run, isPending, error } = useAction(true)
  const obstacle = obstacleOf(feed)
  const base = `/sessions/${feed.id}`
  const deed = stage?.deed ?? first
  const { verb, opposite } = WORDS[deed]

  const ask = ({ deed, span, keep }: Omit<Stage, 'report'>, options: object): Promise<UndoReport> =>
    post(`${base}/${deed}`, { ...span, keep, ...(deed === 'undo' && { only }), patches: PAGE, ...options })
  async function preview(deed: Deed, keep: string[] = []): Promise<void> {
    const next = { deed, keep, span: stage?.span ?? (await findSpan()) }
    setStage({ ...next, report: await ask(next, { dryRun: true }) })
  }
  async function apply(stage: Stage): Promise<void> {
    const force = stage.report.conflicts.length > 0
    if (force) {
      // Force changes only what the person has been shown.
      const report = await ask(stage, { dryRun: true })
      if (JSON.stringify(report) !== JSON.stringify(stage.report)) {
        setStage({ ...stage, report })
        throw new Error('Nothing was changed: the files have changed since the preview. Check it again.')
      }
    }
    const report = await ask(stage, { force })
    setStage({ ...stage, report })
    if (force && report.conflicts.length > 0)
      throw new Error('Nothing was changed: these cannot be overwritten. Move them out of the way first.')
  }
  useEffect(() => {
    if (!obstacle && !stage?.report.applied) void run(() => preview(deed, stage?.keep))
  }, [obstacle])

  const isBlocked = isPending || obstacle !== undefined
  const isDone = stage?.report.applied
  return (
    <Modal title={`${verb} ${what}`} onClose={onClose}>
      <div class="point-body">
        {obstacle && <p class="point-warning">{obstacle}</p>}
        {!stage && !obstacle && isPending && <p role="status">Comparing the files…</p>}
        {stage && <Report {...stage} onKeep={(keep) => isBlocked || run(() => preview(deed, keep))} />}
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

function Report({ deed, report, keep, onKeep }: Stage & { onKeep(paths: string[]): void }): JSX.Element {
  const [limit, setLimit] = useState(PAGE)
  const { span, applied, files, conflicts, skipped, notes } = report
  const { done, plan, verb, opposite } = WORDS[deed]
  if (!span)
    return (
      <p role="status">
        Nothing to {deed}: no file changes {deed === 'undo' ? 'are left to take back' : 'were undone'} here.
      </p>
    )
  const patches = new Map(files.map(({ path, patch }) => [path, patch]))
  const clashing = new Set(conflicts.map(({ path }) => path))
  const rows = [
    ...conflicts.map(({ path, reason }) => ({ path, action: 'conflict', reason })),
    ...files
      .filter(({ path }) => !clashing.has(path))
      .map(({ path, action, unnamed }) => ({ path, action, reason: unnamed ? 'may be your change' : '' })),
  ]
  const unnamed = files.filter((file) => file.unnamed).map(({ path }) => path)
  const canKeep = deed === 'undo' && !applied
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
      {canKeep && unnamed.length > 0 && (
        <p class="point-warning">
          {count(unnamed.length, 'file')} changed during a long command that did not name them.{' '}
          <button type="button" onClick={() => onKeep([...keep, ...unnamed])}>
            Keep these
          </button>
        </p>
      )}
      {keep.slice(0, limit).map((path) => (
        <FileRow key={`kept/${path}`} path={path} action="kept" reason="">
          {canKeep && (
            <RowButton label="Include" path={path} onClick={() => onKeep(keep.filter((kept) => kept !== path))} />
          )}
        </FileRow>
      ))}
      {rows.slice(0, limit).map((row, index) => (
        <FileRow key={`${applied}${row.path}`} {...row} patch={patches.get(row.path)} isOpen={index < OPEN_DIFFS}>
          {canKeep && <RowButton label="Keep" path={row.path} onClick={() => onKeep([...keep, row.path])} />}
        </FileRow>
      ))}
      {Math.max(rows.length, keep.length) > limit && (
        <p>
          <button type="button" onClick={() => setLimit(limit + PAGE)}>
            Show more ({Math.max(rows.length, keep.length) - limit} left)
          </button>
        </p>
      )}
      {notes.map((note) => (
        <p key={note} class="muted">
          {visible(note)}
        </p>
      ))}
      {skipped.length > 0 && <p class="point-warning">No checkpoint holds {visible(skipped.join('; '))}.</p>}
    </>
  )
}

function RowButton({ label, path, onClick }: { label: string; path: string; onClick(): void }): JSX.Element {
  return (
    <button type="button" class="quiet" aria-label={`${label} ${visible(path)}`} onClick={onClick}>
      {label}
    </button>
  )
}

function FileRow(
  props: Record<'path' | 'action' | 'reason', string> & {
    patch?: string
    isOpen?: boolean
    children: ComponentChildren
  },
): JSX.Element {
  const { path, action, reason, patch, children } = props
  const [isOpen, setOpen] = useState(props.isOpen ?? false)
  const heading = (
    <>
      <code>{visible(path)}</code> <span class="muted">{visible(reason)}</span>
      {children}
      <span class={action === 'conflict' ? 'badge bad' : reason ? 'badge warn' : 'badge'}>{action}</span>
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
      <div class="point-caption">From the file as it is now, to what it will be</div>
      {isOpen && <Diff patch={patch} fold={12} />}
    </details>
  )
}
