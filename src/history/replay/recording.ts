import type { Blobs } from '../../core/protocol/agent.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import { type CoreEvent, type EventData, isSideQuestion } from '../../core/protocol/events.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import type { SessionState } from '../../core/protocol/state.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { type Remote, remoteIn } from '../checkpoints/records.ts'
import { soundEvents } from '../requests.ts'

/** A core event, and the state that it met. */
export interface Entry {
  event: CoreEvent
  before: SessionState
}

/** All that was logged of one call. */
export interface RecordedCall {
  seq: number
  call: EventData['tool/call']
  asked?: EventData['approval/asked']
  decided?: EventData['approval/decided']
  dispatched?: EventData['tool/dispatched']
  result?: EventData['tool/result']
  /** The calls that it made in turn. */
  made: RecordedCall[]
}

export interface RecordedRequest {
  seq: number
  sent: EventData['request/sent']
  before: SessionState
  outcome?: CoreEvent<'assistant/message' | 'request/failed' | 'request/answered'>
  /** The summary that was made of an auxiliary request's answer. */
  summary?: string
}

/** A session's log, indexed for playing it back. */
export interface Recording {
  start: EventData['session/start']
  /** Those that it started under. */
  settings: Settings
  /** Its workspace on this machine, if it was recorded on another. */
  importedTo?: string
  entries: readonly Entry[]
  calls: ReadonlyMap<string, RecordedCall>
  requests: readonly RecordedRequest[]
  /** By step, for those whose tools worked on another machine. */
  remotes: ReadonlyMap<number, Remote>
  /** The steps that were resumed after a failed request. */
  resumed: ReadonlySet<number>
  blobs: Blobs
}

/** Reads a session. It takes no lock and changes nothing. */
export async function readRecording(store: SessionStore, id: string): Promise<Recording> {
  const entries: Entry[] = []
  const remotes = new Map<number, Remote>()
  const resumed = new Set<number>()
  for await (const { event, before } of soundEvents(store, id)) {
    if (event.type === 'plugin:core/resumed') resumed.add(before.counts.steps)
    const remote = remoteIn(event)
    if (remote) remotes.set(before.counts.steps, remote)
    // Nothing follows from a side question.
    if (!event.ignorable && event.type !== 'assistant/chunk' && !isSideQuestion(event)) entries.push({ event, before })
  }
  const start = entries[0]?.event
  const settings = entries.find(({ event }) => event.type === 'session/settings')?.event
  if (start?.type !== 'session/start' || settings?.type !== 'session/settings') {
    throw new RepriseError('USAGE', `session ${id} never began a turn, so it has nothing to replay.`)
  }
  const indexes = { calls: callsOf(entries), requests: requestsOf(entries), remotes, resumed }
  const isImported = entries.some(({ event }) => event.type === 'session/origin' && event.data.kind === 'import')
  const importedTo = isImported ? start.data.cwd : undefined
  return { start: start.data, settings: settings.data, importedTo, entries, ...indexes, blobs: await store.blobs(id) }
}

function callsOf(entries: readonly Entry[]): Map<string, RecordedCall> {
  const calls = new Map<string, RecordedCall>()
  for (const { seq, type, data } of entries.map(({ event }) => event)) {
    if (type === 'tool/call') {
      const recorded = { seq, call: data, made: [] }
      calls.set(data.callId, recorded)
      if (data.parent !== undefined) calls.get(data.parent)?.made.push(recorded)
    }
    const recorded = 'callId' in data ? calls.get(data.callId) : undefined
    if (!recorded) continue
    if (type === 'approval/asked') recorded.asked ??= data
    else if (type === 'approval/decided') recorded.decided = data
    else if (type === 'tool/dispatched') recorded.dispatched = data
    else if (type === 'tool/result') recorded.result = data
  }
  return calls
}

function requestsOf(entries: readonly Entry[]): RecordedRequest[] {
  const requests: RecordedRequest[] = []
  for (const { event, before } of entries) {
    const last = requests.at(-1)
    if (event.type === 'request/sent') requests.push({ seq: event.seq, sent: event.data, before })
    else if (last && isOutcome(event)) last.outcome ??= event
    else if (last && event.type === 'compaction/summary') last.summary ??= event.data.content
  }
  return requests
}

export function isOutcome(event: CoreEvent): event is NonNullable<RecordedRequest['outcome']> {
  return event.type === 'assistant/message' || event.type === 'request/failed' || event.type === 'request/answered'
}

/** Whether policy had its say on the call, to the end: it was not refused at admission, nor stopped while it waited. */
export function wasJudged({ dispatched, decided, asked, result }: RecordedCall): boolean {
  return Boolean(dispatched || decided?.answer === 'reject' || (result?.by && (!asked || decided)))
}

/** Whether `source` is one of these plugins. */
export function isFrom(source: string | undefined, plugins: ReadonlySet<string>): boolean {
  return source?.startsWith('plugin:') === true && plugins.has(source.slice('plugin:'.length))
}
