// Node's "pipes" are sockets, and Linux will not open a socket by name: `echo x > /dev/stderr` would fail.
// So there a program writes to a real pipe, made as a FIFO and unlinked at once.

import { execFileSync } from 'node:child_process'
import { closeSync, constants, openSync, readdirSync, rmdirSync, unlinkSync } from 'node:fs'
import { join } from 'node:path'
import { makeTempFolder } from '../temp-folder.ts'

/** The file descriptors of a pipe's two ends. */
export interface Pipe {
  read: number
  write: number
}

/** Making them takes a process, so several are made at a time. */
const BATCH = 8
const spare: Pipe[] = []

/** A new pipe for the caller to close; none where a socket does as well, or where no FIFO can be made. */
export function takePipe(): Pipe | undefined {
  stockPipes()
  return spare.pop()
}

export function stockPipes(): void {
  try {
    if (process.platform === 'linux' && spare.length === 0) makePipes()
  } catch {
    // Without `mkfifo` or a temporary folder, the caller's socket serves nearly every command.
  }
}

function makePipes(): void {
  const folder = makeTempFolder('reprise-pipes-')
  try {
    const paths = Array.from({ length: BATCH }, (_, index) => join(folder, `${index}`))
    execFileSync('mkfifo', paths, { stdio: 'ignore', env: { PATH: '/usr/bin:/bin:/run/current-system/sw/bin' } })
    for (const path of paths) spare.push(openEnds(path))
  } finally {
    for (const name of readdirSync(folder)) unlinkSync(join(folder, name))
    rmdirSync(folder)
  }
}

function openEnds(path: string): Pipe {
  const read = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
  try {
    return { read, write: openSync(path, constants.O_WRONLY) }
  } catch (error) {
    closeSync(read)
    throw error
  }
}
