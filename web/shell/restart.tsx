import type { JSX } from 'preact'
import { useEffect } from 'preact/hooks'
import type { Choices } from '../../src/ui/server/api.ts'
import type { Status } from '../../src/ui/view/exchange.ts'
import { draftOf, keepDraft } from '../chat/storage.ts'
import { useAction } from '../data/action.ts'
import { post } from '../data/api.ts'
import { go, linkTo } from '../data/route.ts'
import { Failed, Loading } from '../ui/states.tsx'

/** Puts a new session in the place of one that the server closed before anything was said in it. */
export function Restart({ id, choices }: { id: string; choices: Choices }): JSX.Element {
  const { run, error } = useAction()
  const restart = (): void =>
    void run(async () => {
      const from = location.hash
      const { effort, ...rest } = choices
      const started = await post<Status>('/sessions', rest)
      if (effort !== started.effort) await post(`/sessions/${started.id}/settings`, { effort })
      keepDraft(started.id, draftOf(id))
      if (location.hash === from) go(linkTo(started.id), { replace: true })
    })
  useEffect(restart, [])
  return error ? <Failed error={error} retry={restart} /> : <Loading what="Starting a session" />
}
