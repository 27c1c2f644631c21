import { basename } from 'node:path'
import { oneLine } from '../../core/protocol/text.ts'
import type { Conversation } from '../conversation/conversation.ts'
import { visible } from '../view/visible.ts'
import type { Terminal } from './terminal.ts'

const WAITING = '● Waiting for you'
/** Whoever has pressed a key within this long has seen their command end. */
const AWAY_MS = 3000

/** Keeps the window's title up to date, and calls the person back when work ends or waits for them. */
export function followInTitle(conversation: Conversation, terminal: Terminal): void {
  /** How the last work ended, unless the person is known to be there. */
  let ending: string | undefined
  let announced: string | number | undefined
  /** The work that is no turn: a `!` command, or a slash command such as `/race`. */
  let command: 'shell' | 'slash' | undefined

  function commandEnding(): string | undefined {
    if (terminal.untouchedMs < AWAY_MS) return undefined
    // Only its reply says how a slash command went.
    if (command === 'slash') return 'Finished'
    return conversation.transcript.entries.findLast((entry) => entry.kind === 'shell')?.ending ? '✗ Failed' : '✓ Done'
  }

  function show(): void {
    const { busy, occupied, prompt, cwd } = conversation.status
    const { entries, tally } = conversation.transcript
    if (command && !busy) ending = commandEnding()
    command = busy && !conversation.opened.session.busy ? (occupied ? 'slash' : 'shell') : undefined
    const task = tally.name ?? entries.find((entry) => entry.kind === 'user')?.text ?? ''
    const state = prompt ? WAITING : busy ? 'Working' : ending
    const parts = [state, oneLine(task, 40), oneLine(basename(cwd), 40), 'Reprise']
    const title = visible(parts.filter(Boolean).join(' · '))
    terminal.setTitle(title)
    // Queued turns follow each other with no rest, and only the last one's end is news.
    const news = prompt?.id ?? (busy ? undefined : ending)
    if (news !== undefined && news !== announced) terminal.notify(title)
    announced = news
  }

  conversation.subscribe((update) => {
    if (update.type === 'event' && update.event.type === 'turn/end') {
      const { reason, code } = update.event.data
      ending = reason === 'completed' ? '✓ Done' : reason === 'cancelled' && !code ? undefined : '✗ Stopped'
    }
    if (update.type === 'switched') ending = undefined
    if (update.type === 'status' || update.type === 'switched') show()
  })
  show()
}
