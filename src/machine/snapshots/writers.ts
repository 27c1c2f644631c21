// Nobody can refuse an open that a lease holds up, but the command that waits in it can be ended.
import { readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { attempt } from '../../core/protocol/attempt.ts'

/** Ends each sandbox of this process in which someone waits to write the file `inode`. `onStopped` hears first, unless only others wait. */
export async function stopWriters(inode: number, onStopped: () => void): Promise<void> {
  const find = (): number[] => writersOf(inode).flatMap((pid) => sandboxOf(pid) ?? [])
  let sandboxes = find()
  // A writer that would not wait, as `truncate` does not, has been refused already.
  if (sandboxes.length > 0 || writersOf(inode).length === 0) onStopped()
  // One that was killed, and still waits, would empty the file on its way out.
  for (; sandboxes.length > 0; sandboxes = find()) {
    for (const pid of sandboxes) attempt(() => process.kill(pid, 'SIGKILL'))
    await setTimeout(20)
  }
}

/** The kernel lists those who wait under the number of the lease. */
function writersOf(inode: number): number[] {
  const locks = textOf('locks')
  const leases = [...locks.matchAll(new RegExp(`^(\\d+): LEASE +BREAKING .*:${inode} `, 'gm'))].map(([, id]) => id)
  const waiting = [...locks.matchAll(/^(\d+): +-> LEASE +BREAKER +\w+ +(\d+) /gm)]
  return waiting.flatMap(([, id, pid]) => (leases.includes(id) ? Number(pid) : []))
}

/** Process 1 of the sandbox that `pid` runs in, if this process made that. */
function sandboxOf(pid: number): number | undefined {
  let first: number | undefined
  for (let each = pid; each !== process.pid; ) {
    const status = textOf(`${each}/status`)
    if (/^NSpid:.*\d\t1$/m.test(status)) first = each
    each = Number(/^PPid:\t(\d+)/m.exec(status)?.[1])
    if (!each) return undefined
  }
  return first
}

function textOf(path: string): string {
  return attempt(() => readFileSync(`/proc/${path}`, 'latin1')) ?? ''
}
