import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { constants, networkInterfaces } from 'node:os'
import { findProgram } from '../../machine/process/find-program.ts'

/** Whether harnesses could reach only loopback; and by what means, or else why not. */
export interface Network {
  isolated: boolean
  detail: string
}

/** A way to start a command in a network namespace. */
export interface Isolator {
  name: string
  argv: readonly [string, ...string[]]
}

const INSIDE = 'REPRISE_PROBE_NAMESPACE'

/** How this process came to be in a namespace, if `rerunIsolated` put it there and it indeed has only loopback. */
export function currentIsolation(): Network | undefined {
  const detail = process.env[INSIDE]
  if (!detail) return undefined
  const isolated = Object.values(networkInterfaces()).every((addresses) => addresses?.every(({ internal }) => internal))
  return { isolated, detail: isolated ? detail : 'the namespace has more than loopback' }
}

/** The first way that works here: as root, through bubblewrap, or in a user namespace. */
export function findIsolator(): Isolator | undefined {
  if (process.platform !== 'linux') return undefined
  const [unshare, bwrap] = ['unshare', 'bwrap'].map((name) => findProgram(name, process.env.PATH))
  const ip = findProgram('ip', `${process.env.PATH}:/usr/sbin:/sbin`)
  const ways: Isolator[] = []
  const byUnshare = (...flags: string[]): void => {
    if (!unshare || !ip) return
    const argv = [unshare, ...flags, '/bin/sh', '-c', '"$0" link set lo up && exec "$@"', ip] as const
    ways.push({ name: `unshare ${flags.join(' ')}`, argv })
  }
  byUnshare('--net')
  if (bwrap) ways.push({ name: 'bwrap --unshare-net', argv: [bwrap, '--unshare-net', '--dev-bind', '/', '/', '--'] })
  byUnshare('--map-root-user', '--net')
  return ways.find(
    ({ argv: [program, ...args] }) =>
      spawnSync(program, [...args, '/bin/sh', '-c', ':'], { stdio: 'ignore', timeout: 10_000 }).status === 0,
  )
}

/** Runs this same command again in a namespace, and gives its exit status. */
export async function rerunIsolated(
  { name, argv: [program, ...args] }: Isolator,
  signal: AbortSignal,
): Promise<number> {
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)]
  // A wrapper may die of a signal without passing it on. So none reaches it, and the end of stdin says to stop.
  const child = spawn(program, [...args, ...command], {
    env: { ...process.env, [INSIDE]: name },
    stdio: ['pipe', 'inherit', 'inherit'],
    detached: true,
  })
  signal.addEventListener('abort', () => child.stdin.destroy())
  const [code, killer] = (await once(child, 'exit')) as [number | null, NodeJS.Signals]
  return code ?? 128 + constants.signals[killer]
}

/** Calls `stop` when the process that put this one in its namespace is interrupted, or dies. */
export function followParent(stop: () => void): void {
  process.stdin.on('error', stop).on('end', stop).resume()
}
