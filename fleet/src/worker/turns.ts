import type { Session, SessionStore, TurnResult } from 'reprise-harness'
import type { Claim } from './claim.ts'

/** What a task is owed beyond its open turn. It is read off the log, so that each is done once through any crash. */
export interface Agenda {
  /** The prompts that the log lacks. */
  prompts: string[]
  /** It was told to go on, and no turn has begun or stopped since. */
  goesOn: boolean
}

const CANCELLED: TurnResult = { reason: 'cancelled', answer: '', unanswered: 0 }

export async function agendaOf(claim: Claim, store: SessionStore, isNew: boolean): Promise<Agenda> {
  const prompts = await claim.prompts()
  let goesOn = claim.goOnFrom !== null
  for await (const batch of isNew ? [] : store.read(claim.id)) {
    for (const { seq, type, data } of batch) {
      const since = prompts[0]?.since ?? Infinity
      if (type === 'inbox/queued' && data.source === 'user' && seq >= since) prompts.shift()
      if (type.startsWith('turn/') && seq >= (claim.goOnFrom ?? 0)) goesOn = false
    }
  }
  return { prompts: prompts.map(({ text }) => text), goesOn }
}

/** Does whatever the log still owes, and then gives each prompt a turn. */
export async function finish(
  session: Session,
  { prompts, goesOn }: Agenda,
  cancelled: AbortSignal,
  aside: AbortSignal,
): Promise<TurnResult> {
  const stopped = AbortSignal.any([cancelled, aside])
  // With the log sealed, a cancel ends the work and records nothing.
  const cancel = (): void => void session.cancel().catch(() => {})
  const attend = (running: Promise<unknown>): Promise<unknown> => {
    if (stopped.aborted) cancel()
    return running
  }
  stopped.addEventListener('abort', cancel)
  const { turn, inbox } = session.state
  const unsent = inbox.filter(({ source }) => source === 'user')
  if (turn ? !goesOn : unsent.some(({ kind }) => kind === 'follow-up')) await attend(session.settle())
  // A turn that failed or met a limit has ended too, and is taken up only on request. A new prompt takes its place.
  else if (goesOn && (turn || unsent.length > 0 || prompts.length === 0)) await attend(session.run())
  for (const prompt of prompts) {
    if (stopped.aborted) return CANCELLED
    await session.run(prompt)
  }
  return session.state.lastTurn ?? CANCELLED
}
