import { useEffect, useRef } from 'preact/hooks'
import { isEvalCopy } from '../../src/core/protocol/eval.ts'
import type { Choices } from '../../src/ui/server/api.ts'
import type { Status } from '../../src/ui/view/exchange.ts'
import { keepChoices, tabChoices } from '../chat/storage.ts'
import { get, post } from '../data/api.ts'
import { RACE_WORKTREE } from './tree.ts'

/** Tells the server, for other tabs. If that fails, they only start with the defaults. */
export const shareChoices = (choices: Partial<Choices>): void => void post('/choices', choices).catch(() => {})

/** The last session's choices, with those that are given. Leave to run anything was given for one folder alone. */
export async function choicesFor(cwd: string | undefined, model: string | undefined): Promise<Partial<Choices>> {
  const last = tabChoices() ?? (await get<Partial<Choices>>('/choices'))
  const isElsewhere = cwd !== undefined && cwd !== last.cwd
  const mode = isElsewhere && last.mode === 'full' ? undefined : last.mode
  return { cwd: cwd ?? last.cwd, mode, model: model ?? last.model, effort: model ? undefined : last.effort }
}

/** Remembers the choices of the session that is shown. Only what the person changes is shared, so a config's defaults still count. */
export function useKeptChoices(conversation: Status | undefined): void {
  const before = useRef<Choices | undefined>(undefined)
  const { cwd, model, effort, mode } = conversation ?? {}
  useEffect(() => {
    if (!cwd || !model || !mode || isEvalCopy(cwd)) return
    const now = { cwd: cwd.replace(RACE_WORKTREE, ''), model, effort, mode }
    const was = before.current ?? now
    before.current = now
    keepChoices(now)
    shareChoices({
      cwd: now.cwd,
      ...((model !== was.model || effort !== was.effort) && { model, effort }),
      ...(mode !== was.mode && { mode }),
    })
  }, [cwd, model, effort, mode])
}
