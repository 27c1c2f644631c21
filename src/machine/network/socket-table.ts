// What Linux tells of sockets in /proc. `pid` is a process in the network that is meant.
// Any read may fail: the process has ended, or the machine has no IPv6.
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from 'node:fs'
import { attempt } from '../../core/protocol/attempt.ts'
import { processTable } from '../process/sweep.ts'

/** A TCP socket that listens, and can be reached on the loopback at `hosts`. */
export interface Listener {
  port: number
  hosts: readonly string[]
  inode: string
}

type Pid = number | 'self'

const LISTENING = '0A'
/** The addresses as the table spells them, on a little-endian machine. */
const REACHED_AT: Readonly<Record<string, readonly string[]>> = {
  '00000000': ['127.0.0.1'],
  '0100007F': ['127.0.0.1'],
  '0000000000000000FFFF00000100007F': ['127.0.0.1'],
  '00000000000000000000000001000000': ['::1'],
  '00000000000000000000000000000000': ['127.0.0.1', '::1'],
}

function rowsOf(text: string): { address: string; port: number; state: string; inode: string }[] {
  return [...text.matchAll(/^ *\d+: (\w+):(\w+) \S+ (\w+)(?: +\S+){5} +(\d+) /gm)].map(
    ([, address = '', port = '', state = '', inode = '']) => ({ address, port: Number(`0x${port}`), state, inode }),
  )
}

/** How many TCP sockets of each family are in use, which is far cheaper to learn than which. Nothing if it is not told. */
export function socketCounts(pid: Pid): number[] | undefined {
  const text = ['', '6'].map((family) => attempt(() => readFileSync(`/proc/${pid}/net/sockstat${family}`, 'utf8')))
  if (!/^sockets: used [1-9]/.test(text[0] ?? '')) return undefined
  return text.map((each) => Number(/^TCP6?: inuse (\d+)/m.exec(each ?? '')?.[1] ?? 0))
}

export function listeners(pid: Pid): Listener[] {
  const counts = socketCounts(pid)
  return ['tcp', 'tcp6']
    .flatMap((table, at) => (counts?.[at] === 0 ? [] : rowsOf(attempt(() => head(`/proc/${pid}/net/${table}`)) ?? '')))
    .flatMap(({ address, port, state, inode }) => {
      const hosts = REACHED_AT[address]
      return hosts && state === LISTENING ? { port, hosts, inode } : []
    })
}

/** Listeners come first. The rest takes milliseconds, since the kernel walks a hash table that is nearly empty. */
function head(table: string): string {
  const fd = openSync(table, 'r')
  try {
    const piece = Buffer.alloc(128)
    let text = ''
    for (let size = 1; size > 0 && !/:\w{4} 0[1-9B] /.test(text.slice(-2 * piece.length)); ) {
      size = readSync(fd, piece)
      text += piece.toString('latin1', 0, size)
    }
    return text
  } finally {
    closeSync(fd)
  }
}

/** The inodes of the sockets that send from `port`. */
export function sendersFrom(pid: Pid, protocol: 'tcp' | 'udp', port: number): string[] {
  return [protocol, `${protocol}6`]
    .flatMap((table) => rowsOf(attempt(() => readFileSync(`/proc/${pid}/net/${table}`, 'latin1')) ?? ''))
    .flatMap((row) => (row.port === port && row.state !== LISTENING ? row.inode : []))
}

/** For each socket that a descendant of one of `roots` holds, by its inode: that root. */
export function socketOwners(roots: readonly number[]): Map<string, number> {
  const parents = new Map(processTable().map(({ pid, parent }) => [pid, parent]))
  const owners = new Map<string, number>()
  for (const pid of parents.keys()) {
    let root: number | undefined = pid
    while (root && !roots.includes(root)) root = parents.get(root)
    if (!root) continue
    for (const fd of attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const inode = /^socket:\[(\d+)\]$/.exec(attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? '')?.[1]
      if (inode) owners.set(inode, root)
    }
  }
  return owners
}
