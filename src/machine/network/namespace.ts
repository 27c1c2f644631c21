import { spawn } from 'node:child_process'
import { closeSync, fstatSync, openSync, statSync } from 'node:fs'
import { messageOf } from '../../protocol/errors.ts'
import { isolationArgs, KERNEL_MOUNTS } from '../sandbox/bubblewrap.ts'
import { type Backend, failureOf, NOTHING, PROBE_MS, type Unavailable } from '../sandbox/probe.ts'

/** A network namespace with only a loopback. Our descriptors keep it, so it needs no process and dies with us. */
export interface SharedNetwork {
  /** Runs the program that follows it in the namespace. */
  enter: readonly [string, ...string[]]
  close(): void
}

/** Makes a network for commands to share, and tries a sandbox in it. It never fails. */
export async function shareNetwork({ program, nsenter }: Backend): Promise<SharedNetwork | Unavailable> {
  if (!nsenter) return { cause: 'nsenter is not on PATH outside the workspace', remedy: 'Install util-linux' }
  const held: number[] = []
  const close = (): void => {
    for (const fd of held.splice(0)) closeSync(fd)
  }
  const hold = (pid: number, kind: 'net' | 'user'): string[] => {
    const fd = openSync(`/proc/${pid}/ns/${kind}`, 'r')
    held.push(fd)
    if (fstatSync(fd).ino !== statSync(`/proc/self/ns/${kind}`).ino) return [`--${kind}=/proc/${process.pid}/fd/${fd}`]
    // Root gets no user namespace. But a command must never be left on the host's network.
    if (kind === 'net') throw new Error('no namespace was made')
    return []
  }
  try {
    const namespaces = await inNewNetwork(program, (pid) => [...hold(pid, 'user'), ...hold(pid, 'net')])
    const args = [...namespaces, '--preserve-credentials', '--']
    const trial = [program, ...isolationArgs(true), '--ro-bind', '/', '/', ...KERNEL_MOUNTS, '--', ...NOTHING]
    const failure = await failureOf(nsenter, [...args, ...trial])
    if (failure) throw new Error(failure)
    return { enter: [nsenter, ...args], close }
  } catch (error) {
    close()
    return { cause: `a network could not be shared (${messageOf(error)})`, remedy: 'Allow nested user namespaces' }
  }
}

/** Calls `visit` with the pid of a process that waits in a new network, whose loopback is up. */
async function inNewNetwork<T>(bubblewrap: string, visit: (pid: number) => T): Promise<T> {
  // With --dev, bubblewrap would go on into a second user namespace, which has no rights over the network.
  const args = ['--unshare-net', '--die-with-parent', '--ro-bind', '/', '/', '--', '/bin/sh', '-c', 'echo $$; read _']
  const child = spawn(bubblewrap, args, { cwd: '/', env: {}, stdio: ['pipe', 'pipe', 'ignore'], timeout: PROBE_MS })
  try {
    const pid = await new Promise<number>((resolve, reject) => {
      child.on('error', reject).on('close', () => reject(new Error('bubblewrap ended early')))
      child.stdout.once('data', (line: Buffer) => resolve(Number(line.toString())))
    })
    return visit(pid)
  } finally {
    child.stdin?.destroy()
  }
}
