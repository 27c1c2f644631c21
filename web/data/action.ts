import { useState } from 'preact/hooks'

export interface Action {
  isPending: boolean
  /** Of the last run. */
  error?: unknown
  run(work: () => Promise<unknown>): Promise<void>
}

/** The state of something that a person asked for. */
export function useAction(isPending = false): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ isPending })
  async function run(work: () => Promise<unknown>): Promise<void> {
    setState({ isPending: true })
    try {
      await work()
      setState({ isPending: false })
    } catch (error) {
      setState({ isPending: false, error })
    }
  }
  return { ...state, run }
}
