import type { CoreEvent, InboxItem } from '../../core/protocol/events.ts'
import type { Source } from '../../core/protocol/messages.ts'
import { owed } from '../../core/session/owed.ts'
import { type Entry, isOutcome, type Recording, wasJudged } from './recording.ts'

/** A point in a step that no event marks. */
export type Pause = 'pre-step' | 'streamed' | 'turn-stopping'

/** A recorded event that came from outside and is put in again, or else one that the replay must itself produce. */
export interface Cue {
  event: CoreEvent
  key: string
  given: boolean
  waitsFor?: Pause
}

/** Names the events of one log in turn, such that the same event has the same name in another run of it. */
export function eventNamer(): (event: CoreEvent) => string {
  const seen = new Map<string, number>()
  let step = 0
  return (event) => {
    if (event.type === 'step/start') step = event.data.step
    const name = `${step} ${detailOf(event)}`
    const occurrence = (seen.get(name) ?? 0) + 1
    seen.set(name, occurrence)
    return `${name} ${occurrence}`
  }
}

function detailOf(event: CoreEvent): string {
  const { type, data } = event
  if (isOutcome(event)) return isAuxiliary(event) ? 'aside' : 'reply'
  if (type === 'request/sent') return `${type} ${data.purpose}`
  if (type === 'inbox/queued' || type === 'user/message') return `${type} ${data.by ?? data.source}`
  if (type === 'inbox/removed') return `${type} ${data.by}`
  return 'callId' in data ? `${type} ${data.callId}` : type
}

function isAuxiliary({ type, data }: CoreEvent): boolean {
  return (
    type === 'request/answered' || ((type === 'request/sent' || type === 'request/failed') && Boolean(data.purpose))
  )
}

/** The events that a replay keeps in step with. `reused` are the plugins whose doings come from the record. */
export function cuesOf({ entries, calls }: Recording, reused: ReadonlySet<string>): Cue[] {
  const isGiven = (source: Source): boolean => !source.startsWith('plugin:') || reused.has(source.slice(7))
  const nameOf = eventNamer()

  function roleOf(event: CoreEvent): 'given' | 'awaited' | undefined {
    const { type, data } = event
    if (isAuxiliary(event) && reused.has('compaction')) return undefined
    switch (type) {
      case 'session/settings':
      case 'turn/start':
      case 'turn/stop':
        return 'given'
      case 'inbox/queued':
        return isGiven(data.by ?? data.source) ? 'given' : 'awaited'
      case 'inbox/removed':
        return isGiven(data.by) ? 'given' : 'awaited'
      case 'compaction/prune':
      case 'compaction/summary':
        // That of `/compact` bears the name of the plugin that ran the command.
        return reused.has('compaction') || isGiven(data.source) ? 'given' : 'awaited'
      case 'approval/asked':
      case 'tool/dispatched':
      case 'tool/result': {
        const call = calls.get(data.callId)
        const isRepeat = type === 'approval/asked' && call?.asked !== data
        const counts = call && (wasJudged(call) || (type === 'tool/result' && call.call.parent === undefined))
        return counts && !isRepeat ? 'awaited' : undefined
      }
      case 'session/start':
      case 'session/origin':
      case 'request/header':
      case 'tool/call':
      case 'approval/decided':
      case 'permit/asked':
      case 'permit/decided':
        return undefined
      default:
        return 'awaited'
    }
  }

  // A fork's open calls end as unknown, not as stopped, so its stop is held back until they have.
  const held: Cue[] = []
  return entries.flatMap(({ event, before }, at): Cue[] => {
    const [key, role] = [nameOf(event), roleOf(event)]
    if (event.type === 'turn/stop' && before.step?.calls.some(({ inherited }) => inherited)) {
      held.push({ event, key, given: true })
      return []
    }
    if (event.type === 'step/end') return [...held.splice(0), { event, key, given: false }]
    if (role !== 'given') return role ? [{ event, key, given: false }] : []
    return [{ event, key, given: true, waitsFor: pauseFor(entries, at) }]
  })
}

function pauseFor(entries: readonly Entry[], at: number): Pause | undefined {
  const { event, before } = entries[at] as Entry
  if (owed(before).kind === 'finish-turn') return 'turn-stopping'
  if (event.type === 'turn/stop' && before.step?.phase === 'streaming') return 'streamed'
  const isLate = event.type === 'inbox/queued' && before.step?.phase === 'input' && cameLate(event.data, entries, at)
  return isLate ? 'pre-step' : undefined
}

/** Whether `item` came while the step's input was under review: it then misses the step, or overtakes older context. */
function cameLate(item: InboxItem, entries: readonly Entry[], from: number): boolean {
  if (item.kind === 'follow-up') return false
  for (let at = from + 1; entries[at]?.before.step?.phase === 'input'; at++) {
    const { event, before } = entries[at] as Entry
    if (event.type === 'inbox/removed' && event.data.ids.includes(item.id)) return false
    if (event.type === 'turn/stop') return false
    if (event.type === 'user/message' && event.data.input === item.id)
      return before.inbox.some(({ id, kind }) => kind === 'context' && id < item.id)
  }
  return true
}
