import { type ChildProcess, spawn } from 'node:child_process'
import type { Socket as Datagrams } from 'node:dgram'
import { closeSync, fstatSync, openSync, statSync } from 'node:fs'
import type { Server, Socket } from 'node:net'
import { getSystemErrorName } from 'node:util'
import { messageOf } from '../../core/protocol/errors.ts'
import { within } from '../../core/protocol/signals.ts'
import { type Backend, failureOf, PROBE_MS, trialArgs, type Unavailable } from '../sandbox/probe.ts'
import { relayArgv } from './relay.ts'

/** A network namespace with only a loopback, in which we can open sockets. It dies with us. */
export interface Namespace {
  /** Runs the program that follows it in the namespace. */
  enter: readonly [string, ...string[]]
  /** A process in it. */
  pid: number
  listen(host: string, port: number): Promise<Server>
  connect(host: string, port: number): Promise<Socket>
  bindUdp(host: string, port: number): Promise<Datagrams>
  close(): void
}

/** Makes a network for commands to share, and tries a sandbox in it, calling `meanwhile`. It never fails. */
export async function makeNamespace(
  { program, nsenter, perl }: Backend,
  meanwhile?: () => void,
): Promise<Namespace | Unavailable> {
  if (!nsenter) return { cause: 'nsenter is not on PATH outside the workspace', remedy: 'Install util-linux' }
  // Our descriptors name the namespace, since a pid could come to name another.
  const held: number[] = []
  const hold = (pid: number, kind: 'net' | 'user'): string[] => {
    const fd = openSync(`/proc/${pid}/ns/${kind}`, 'r')
    held.push(fd)
    if (fstatSync(fd).ino !== statSync(`/proc/self/ns/${kind}`).ino) return [`--${kind}=/proc/${process.pid}/fd/${fd}`]
    // Root gets no user namespace. But a command must never be left on the host's network.
    if (kind === 'net') throw new Error('no namespace was made')
    return []
  }
  let relay: ChildProcess | undefined
  const close = (): void => {
    for (const fd of held.splice(0)) closeSync(fd)
    relay?.kill('SIGKILL')
  }
  try {
    relay = startRelay(program, perl)
    const request = requester(relay)
    const pid = await within(pidOf(relay), PROBE_MS)
    if (!pid) throw new Error('bubblewrap did not start it')
    const args = [...hold(pid, 'user'), ...hold(pid, 'net'), '--preserve-credentials', '--']
    const trying = failureOf(nsenter, [...args, program, ...trialArgs(true)])
    meanwhile?.()
    const failure = await trying
    if (failure) throw new Error(failure)
    return {
      enter: [nsenter, ...args],
      pid,
      listen: (host, port) => request('listen', host, port),
      connect: (host, port) => request('connect', host, port),
      bindUdp: (host, port) => request('udp', host, port),
      close,
    }
  } catch (error) {
    close()
    return { cause: `a network could not be shared (${messageOf(error)})`, remedy: 'Allow nested user namespaces' }
  }
}

function startRelay(bubblewrap: string, perl: string | undefined): ChildProcess {
  // With --dev, bubblewrap would go on into a second user namespace, which has no rights over the network.
  const args = ['--unshare-net', '--die-with-parent', '--cap-add', 'CAP_NET_BIND_SERVICE', '--ro-bind', '/', '/']
  // Perl opens it for a program that is given as an argument.
  return spawn(bubblewrap, [...args, '--dev-bind', '/dev/null', '/dev/null', '--', ...relayArgv(perl)], {
    cwd: '/',
    // Node's own build may need it to start.
    env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
    stdio: ['ignore', 'pipe', 'ignore', 'ipc'],
    // Ctrl+C is for the turn, and must not take the network along.
    detached: true,
  })
}

function pidOf(relay: ChildProcess): Promise<number | undefined> {
  return new Promise((resolve, reject) => {
    relay.on('error', reject).on('exit', () => resolve(undefined))
    relay.stdout?.once('data', (line: Buffer) => {
      relay.stdout?.destroy()
      resolve(Number(line.toString()))
    })
  })
}

/** Gives the way to ask `relay` for a socket. Only a request that waits keeps this process alive. */
function requester(relay: ChildProcess): <T>(kind: string, host: string, port: number) => Promise<T> {
  const waiting = new Map<number, (error: string | undefined, socket?: unknown) => void>()
  let lastId = 0
  relay.on('message', ({ id, error }: { id: number; error?: string | number }, socket) =>
    waiting.get(id)?.(typeof error === 'number' ? getSystemErrorName(error) : error, socket),
  )
  relay.on('disconnect', () => {
    for (const settle of waiting.values()) settle('its helper has ended')
  })
  relay.unref()
  relay.channel?.unref()
  return <T>(kind: string, host: string, port: number) =>
    new Promise<T>((resolve, reject) => {
      const id = ++lastId
      waiting.set(id, (error, socket) => {
        waiting.delete(id)
        if (waiting.size === 0) relay.channel?.unref()
        if (socket) resolve(socket as T)
        else reject(new Error(`${kind} ${host}:${port}: ${error}`))
      })
      relay.channel?.ref()
      relay.send({ id, kind, host, port }, (error) => error && waiting.get(id)?.(error.message))
    })
}
