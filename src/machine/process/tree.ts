import { type ProcessId, processTable, survey, sweep, type Tree } from './sweep.ts'

/** How long processes have to obey TERM. */
export const TERM_MS = 1000
/** How long they then have to vanish after KILL. */
export const KILL_MS = 2000

/** Whether processes are known to be gone, or may still be running. */
export type Ending = 'killed' | 'abandoned'

/** Ends every process of `tree`, and checks. It never fails: what cannot be checked is `abandoned`. */
export async function endTree(tree: Tree): Promise<Ending> {
  return (await sweep(tree, TERM_MS, KILL_MS).catch(() => false)) ? 'killed' : 'abandoned'
}

/** The process that has `pid` now, if it can be seen. */
export function identify(pid: number): ProcessId | undefined {
  try {
    const [row] = processTable(pid)
    return row && { pid, start: row.start }
  } catch {
    return undefined
  }
}

/** The tree of a child that was just started. Node reaps it on a later turn of the event loop, so the pid is still its own. */
export function treeOf(pid: number, mark: string): Tree {
  const leader = identify(pid)
  return { mark, since: leader?.start ?? 0, known: leader ? [leader] : [], sessions: [] }
}

/** The living processes of `tree`, as far as they can be seen. */
export function membersOf(tree: Tree): ProcessId[] {
  try {
    return survey(tree, processTable()).members.map(({ pid, start }) => ({ pid, start }))
  } catch {
    return []
  }
}

/** Whether the process group `id` has a member. It costs one system call. */
export function groupExists(id: number): boolean {
  try {
    return process.kill(-id, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM'
  }
}
