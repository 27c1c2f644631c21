import { setTimeout as delay } from 'node:timers/promises'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import type { LiveEvent } from '../../core/protocol/events.ts'
import { WakeUp } from '../../core/protocol/wake-up.ts'
import { follow } from '../../history/follow.ts'
import { hasSession } from '../../history/lookup.ts'
import { SHELL_OUTPUT, SHELL_SCREEN, type Transcript } from '../view/transcript.ts'
import type { Standing } from './api.ts'
import { holderOf, type ServerContext } from './context.ts'

/** How much live output waits for a slow client. The oldest is dropped: the call's result will have it all. */
const LIVE_KEPT = 200
/** Another process's lock comes and goes without a word in the log. */
const LOOK_MS = 1000
const DRAFT_LOOK_MS = 25

interface StreamRequest {
  id: string
  from: number
  /** The client has had the live output so far. */
  isReconnect: boolean
  /** Resolves once the client has taken the text. */
  write(text: string): Promise<unknown>
  signal: AbortSignal
}

const isScreen = (event?: LiveEvent): boolean => event?.type === 'progress' && event.callId === SHELL_SCREEN
const message = (event: string, data: unknown): string => `event: ${event}\ndata: ${JSON.stringify(data)}\n\n`

/**
 * Sends a session as server-sent events until `signal` fires. Events are read back from the store at the client's own
 * pace, whoever writes them, so the agent never waits for a client and a reconnect is one more read.
 */
export async function streamSession(context: ServerContext, request: StreamRequest): Promise<void> {
  const { id, write } = request
  const over = new AbortController()
  const signal = AbortSignal.any([request.signal, over.signal])
  const wakeUp = new WakeUp()
  const transcript = context.conversations.peek(id)?.transcript
  const live = transcript && !request.isReconnect ? liveSoFar(transcript) : []
  /** Live output must not pass the event that began its call. */
  const progress = { sent: 0, due: transcript?.seq ?? 0, isDraft: false }
  const unwatch = context.conversations.watch(id, (update) => {
    if (update.type === 'event') return
    // A screen replaces the one before it.
    if (update.type === 'live' && isScreen(update.event) && isScreen(live.at(-1))) live.pop()
    if (update.type === 'live' && live.push(update.event) > LIVE_KEPT) live.shift()
    if (update.type === 'live')
      progress.due = Math.max(progress.sent, context.conversations.peek(id)?.transcript.seq ?? 0)
    wakeUp.notify()
  })
  const timer = setInterval(wakeUp.notify, LOOK_MS)

  async function sendLog(): Promise<void> {
    let isCaughtUp = false
    const caughtUp = async (): Promise<void> => {
      if (!isCaughtUp) await write(message('caught-up', {}))
      isCaughtUp = true
    }
    while (context.conversations.peek(id) && !signal.aborted && !(await hasSession(context.options.store, id))) {
      progress.isDraft = true
      await caughtUp()
      await delay(context.conversations.peek(id)?.status.busy ? DRAFT_LOOK_MS : 4 * DRAFT_LOOK_MS)
    }
    progress.isDraft = false
    for await (const batch of follow(context.options.store, id, request.from, signal)) {
      const last = batch.at(-1)
      if (!last) await caughtUp()
      else await write(batch.map((event) => `id: ${event.seq}\ndata: ${JSON.stringify(event)}\n\n`).join(''))
      progress.sent = last ? last.seq + 1 : Math.max(progress.sent, request.from)
      if (live.length > 0) wakeUp.notify()
    }
  }

  async function sendRest(): Promise<void> {
    for (let told = ''; !signal.aborted; await wakeUp.wait(signal)) {
      const holder = await holderOf(context, id)
      const parked = holder === 'elsewhere' ? await context.approvals?.waiting(id) : undefined
      const open = context.conversations.peek(id)
      const standing: Standing = { holder, conversation: open?.status, takesKeys: open?.shellInput && true, parked }
      const status = message('status', standing)
      // A draft has no log to wait for. But a turn is about to write one, whose events would outdate a countdown.
      const isDue = progress.sent >= progress.due || (progress.isDraft && !live.some((event) => 'until' in event))
      const news = isDue ? live.splice(0).map((event) => message('live', event)) : []
      if (status !== told) news.push(status)
      told = status
      if (news.length > 0) await write(news.join(''))
    }
  }

  try {
    await write('retry: 500\n\n')
    await Promise.all([sendLog(), sendRest()])
  } catch (error) {
    if (!signal.aborted)
      await write(message('failure', { code: codeOf(error) ?? 'INTERNAL', message: messageOf(error) }))
  } finally {
    over.abort()
    clearInterval(timer)
    unwatch()
  }
}

/** What a page that has just loaded has missed. */
function liveSoFar({ entries, notices, activity }: Transcript): LiveEvent[] {
  const outputs = entries.flatMap((entry): LiveEvent[] => {
    if (entry.done || !('output' in entry) || entry.output === '') return []
    return [{ type: 'progress', callId: entry.kind === 'call' ? entry.callId : SHELL_OUTPUT, text: entry.output }]
  })
  const passing = activity?.notice ? [{ level: 'info', transient: true, ...activity.notice } as const] : []
  const said = notices.map(
    ({ level, text, transient }) => ({ level: level === 'info' ? level : 'warning', text, transient }) as const,
  )
  return [...outputs, ...[...said, ...passing].map((notice) => ({ type: 'notice', ...notice }) as const)]
}
