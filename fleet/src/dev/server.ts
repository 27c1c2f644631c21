import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, openSync, readFileSync } from 'node:fs'
import { type AddressInfo, createServer } from 'node:net'
import { setTimeout as delay } from 'node:timers/promises'
import { RepriseError } from 'reprise-harness'

const START_MS = 60_000

/** A server that this process has started. */
export interface Server {
  /** Resolves when it has ended, whatever the cause. */
  ended: Promise<unknown>
  stop(): Promise<void>
}

/** `wanted` if it is free on loopback, or else any port that is. */
export async function freePort(wanted = 0): Promise<number> {
  const probe = createServer().listen(wanted, '127.0.0.1')
  try {
    await once(probe, 'listening')
  } catch {
    return freePort()
  }
  const { port } = probe.address() as AddressInfo
  await once(probe.close(), 'close')
  return port
}

/** Starts a server with its output in the file `log`, and waits until `isReady` resolves. SIGINT stops it. */
export async function startServer(
  [program, ...args]: [string, ...string[]],
  { log, isReady, ...options }: SpawnOptions & { log: string; isReady(): Promise<unknown> },
): Promise<Server> {
  const output = openSync(log, 'w', 0o600)
  // Out of the terminal's reach, so that Ctrl+C drains the worker before it stops the servers.
  const child: ChildProcess = spawn(program, args, { ...options, detached: true, stdio: ['ignore', output, output] })
  closeSync(output)
  const interrupt = (): boolean => child.kill('SIGINT')
  process.once('exit', interrupt)
  let hasEnded = false
  const ended = once(child, 'exit')
    .catch(() => {})
    .then(() => {
      hasEnded = true
      process.off('exit', interrupt)
    })
  const stop = (): Promise<void> => {
    interrupt()
    return ended
  }
  for (const deadline = Date.now() + START_MS; !hasEnded && Date.now() < deadline; await delay(100)) {
    if (
      await isReady().then(
        () => true,
        () => false,
      )
    )
      return { ended, stop }
  }
  await stop()
  const said = readFileSync(log, 'utf8').trim().split('\n').slice(-3).join('\n')
  throw new RepriseError('SERVER_FAILED', `${program} did not start. The end of ${log}:\n${said}`)
}
