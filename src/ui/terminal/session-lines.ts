import { count } from '../../core/protocol/text.ts'
import type { Conversation } from '../conversation/conversation.ts'
import type { Entry, Todo } from '../view/entries.ts'
import { Feed } from './feed.ts'
import { type Look, renderNote, renderTodos } from './render/index.ts'
import { activityLines, queuedLines } from './status-lines.ts'

/** One session on the screen: its finished lines, and the live ones above the editor. */
export class SessionLines {
  readonly id: string
  readonly #conversation: Conversation
  readonly #feed: Feed
  #entries: readonly Entry[]
  #begun = false

  constructor(conversation: Conversation) {
    this.#conversation = conversation
    this.id = conversation.status.id
    this.#entries = conversation.transcript.entries
    this.#feed = new Feed(this.#entries)
  }

  finished(look: Look): string[] {
    const { status, transcript } = this.#conversation
    // A reload folds the same log anew, and the feed goes on where it was.
    if (status.id === this.id) this.#entries = transcript.entries
    const lines = this.#feed.finished(this.#entries, look)
    if (this.#begun || lines.length === 0) return lines
    this.#begun = true
    const { skipped } = this.#feed
    const text = `${count(skipped, 'earlier entry', 'earlier entries')} above. Ctrl+O shows them.`
    return ['', ...(skipped > 0 ? [look.theme.dim(`… ${text}`), ''] : []), ...lines]
  }

  /** The entries get the rows that the rest leaves. While a dialog is `asking`, the agent is not at work. */
  above(look: Look, rows: number, asking: boolean): string[] {
    const { status, transcript } = this.#conversation
    const { activity, notices, queued, tally } = transcript
    const cutShort = { level: 'warning', text: 'The last turn was cut short. /continue takes it up.' } as const
    const waiting = queuedLines(queued, look)
    const paragraphs = [
      [...notices, ...(status.unfinished ? [cutShort] : [])].flatMap((note) => renderNote(note, look)),
      [
        ...(status.busy && !asking ? currentTodo(tally.todos, look) : []),
        ...(activity && status.busy && !asking ? activityLines(activity, look) : []),
        ...(waiting.length > 0 ? [...waiting, look.theme.dim('  Alt+Up takes them back to edit')] : []),
      ],
    ]
    const rest = paragraphs.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : []))
    // What a crash left open is not running, so its clock stands where the log ends.
    const now = status.busy ? look.now : (this.#entries.at(-1)?.time ?? look.now)
    const live = this.#feed.live(this.#entries, { ...look, now, isCutShort: status.unfinished }, rows - rest.length)
    return [...(this.#begun || live.length === 0 ? [] : ['']), ...live, ...rest]
  }
}

/** The transcript has the whole list at each change, so only the item at hand stays in view. */
function currentTodo(todos: readonly Todo[], look: Look): string[] {
  const open = todos.filter(({ status }) => status !== 'completed')
  const current = open.find(({ status }) => status === 'in_progress') ?? open[0]
  if (!current) return []
  const progress = ` · ${todos.length - open.length} of ${todos.length} done`
  const [line = ''] = renderTodos([current], { ...look, width: Math.max(10, look.width - progress.length) })
  return [line + look.theme.dim(progress)]
}
