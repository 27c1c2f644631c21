import type { Exit, RunningProcess } from '../../machine/process/running.ts'

/** A command that was started, in the sandbox or not. */
export interface Started {
  running: RunningProcess
  /** Why later commands cannot reach a server that it starts, if they cannot. */
  unreachable?: string
  /** Once it has exited: how, and what the model should know of the sandbox's part, given the output. */
  conclude(output: string): Promise<{ exit: Exit; note?: string }>
}
