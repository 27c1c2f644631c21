import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished, vi } from 'vitest'
import { processTable } from '../../src/machine/process/sweep.ts'

/** Long-lived processes for a command to start. Any that a test leaves alive are killed after it. */
export interface Sleepers {
  folder: string
  /** A command that notes its pid and sleeps. It needs no environment. */
  command: string
  /** The pids of the first `count` sleepers, once they have started. */
  started(count: number): Promise<number[]>
  alive(): number[]
}

export function isAlive(pid: number): boolean {
  return processTable(pid).some(({ zombie }) => !zombie)
}

export function until<T>(check: () => T): Promise<T> {
  return vi.waitUntil(check, { timeout: 30_000, interval: 10 })
}

export function sleepers(): Sleepers {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'reprise-sleepers-')))
  const file = join(folder, 'pids')
  writeFileSync(file, '')
  writeFileSync(join(folder, 'sleeper'), `echo $$ >> '${file}'\nexec /bin/sleep 300\n`)
  const pids = (): number[] => readFileSync(file, 'utf8').split('\n').filter(Boolean).map(Number)
  const alive = (): number[] => pids().filter(isAlive)
  onTestFinished(() => {
    for (const pid of alive()) process.kill(pid, 'SIGKILL')
    rmSync(folder, { recursive: true, force: true })
  })
  async function started(count: number): Promise<number[]> {
    await until(() => pids().length >= count)
    return pids()
  }
  return { folder, command: `/bin/sh ${folder}/sleeper`, started, alive }
}

/** A command that starts `command` in a new session, as `setsid` would, and exits. */
export function inNewSession(command: string): string {
  const script = `require("child_process").spawn("/bin/sh", ["-c", "exec ${command}"], { detached: true, stdio: "inherit" }).unref()`
  return `'${process.execPath}' -e '${script}'`
}
