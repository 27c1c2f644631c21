import type { JSX } from 'preact'
import { useMemo, useRef, useState } from 'preact/hooks'
import { count } from '../../src/core/protocol/text.ts'
import type { ChangedFile } from '../../src/ui/server/api.ts'
import { lineCounts } from '../../src/ui/view/diff.ts'
import { visible } from '../../src/ui/view/visible.ts'
import { Diff, DiffCounts } from '../ui/diff.tsx'

const PAGE = 200
const OPEN_FILES = 20
const TONES = { added: 'good', deleted: 'bad', modified: '', renamed: '' }

type Undo = (file: ChangedFile) => void

/** A list of files beside their diffs. */
export function Files({ files, onUndo }: { files: ChangedFile[]; onUndo?: Undo }): JSX.Element {
  const [limit, setLimit] = useState(PAGE)
  const cards = useRef<HTMLDivElement>(null)
  function reveal(index: number): void {
    const card = cards.current?.children[index]
    if (!(card instanceof HTMLDetailsElement)) return
    card.open = true
    card.querySelector('summary')?.focus({ preventScroll: true })
    card.scrollIntoView({ block: 'start' })
  }
  return useMemo(() => {
    const counted = files.map((file) => ({ ...file, ...lineCounts(file.patch) }))
    const sum = (kind: 'added' | 'removed'): number => counted.reduce((total, file) => total + file[kind], 0)
    const shown = counted.slice(0, limit)
    // A file that someone else changed between two calls is listed twice.
    const keyOf = (path: string, index: number): string => (files[index - 1]?.path === path ? `${index}/${path}` : path)
    return (
      <div class="changes-body">
        <nav class="changes-list" aria-label="Changed files">
          <h2>
            {count(new Set(files.map(({ path }) => path)).size, 'file')}{' '}
            <DiffCounts added={sum('added')} removed={sum('removed')} />
          </h2>
          {shown.map(({ path, status, added, removed }, index) => (
            <button
              key={keyOf(path, index)}
              type="button"
              class="quiet"
              title={visible(path)}
              onClick={() => reveal(index)}
            >
              <i class={status} aria-hidden="true">
                {status.charAt(0).toUpperCase()}
              </i>
              <span>{visible(path)}</span>
              <DiffCounts added={added} removed={removed} />
            </button>
          ))}
          {files.length > limit && (
            <button type="button" onClick={() => setLimit(limit + PAGE)}>
              Show more ({files.length - limit} left)
            </button>
          )}
        </nav>
        <div class="changes-cards" ref={cards}>
          {shown.map((file, index) => (
            <Card key={keyOf(file.path, index)} file={file} startsOpen={index < OPEN_FILES} onUndo={onUndo} />
          ))}
          <p class="muted">
            Checkpoints leave out dependency and build folders, and all outside the workspace and its added folders.
          </p>
        </div>
      </div>
    )
  }, [files, limit, onUndo === undefined])
}

function Card({ file, startsOpen, onUndo }: { file: ChangedFile; startsOpen: boolean; onUndo?: Undo }): JSX.Element {
  const [isOpen, setOpen] = useState(startsOpen)
  return (
    <details open={isOpen} aria-label={visible(file.path)} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{visible(file.from ? `${file.from} → ${file.path}` : file.path)}</code>{' '}
        {onUndo && (
          <button type="button" class="quiet" aria-label={`Undo ${visible(file.path)}`} onClick={() => onUndo(file)}>
            Undo
          </button>
        )}
        <span class={`badge ${TONES[file.status]}`}>{file.status}</span>
      </summary>
      {isOpen && <Diff patch={file.patch} fold={120} />}
    </details>
  )
}
