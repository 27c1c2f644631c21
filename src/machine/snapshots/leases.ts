// A hard link is no help against a write in place. So while a call runs, each linked file has one of Linux's read leases,
// which holds up whoever opens it for writing until a copy has taken the link's place. All paths here are raw.
import { type ChildProcess, spawn } from 'node:child_process'
import { readFileSync, statfsSync } from 'node:fs'
import type { Socket } from 'node:net'
import { attempt } from '../../core/protocol/attempt.ts'
import { findPerl } from '../network/relay.ts'
import { LEASE_HOLDER } from './lease-holder.ts'
import { rawOf, statsAt } from './raw.ts'
import { stopWriters } from './writers.ts'

/** What is copied for one call. All calls together leave half of the room that the disk had. */
const ROOM = 4 * 1024 ** 3
/** The leases outlast a watch by enough for a job's next one to begin. The files stay open for longer. */
const [LEASED_MS, OPEN_MS] = [1000, 300_000]
/** Where a process may have few files open, no more than these are started. */
const MAX_HOLDERS = 64

export class Leases {
  /** If this is set, our commands are stopped from writing a file that cannot be copied, and it hears of that. */
  onStopped?: (path: string) => void
  readonly #mirror: string
  readonly #workspace: string
  readonly #holders: Holder[] = []
  /** By the list that a file was last given in. */
  #lists = new Set<readonly string[]>()
  readonly #holderOf = new Map<string, Holder>()
  #unleased?: Set<string>
  #reserve?: number
  #isOff = false
  #users = 0
  #timer?: NodeJS.Timeout

  constructor(mirror: string, workspace: string) {
    this.#mirror = mirror
    this.#workspace = workspace
  }

  get hasHolders(): boolean {
    return this.#holders.length > 0
  }

  /** Keeps the leases that are taken from being dropped, until the function that it gives is called. */
  use(): () => void {
    let isUsed = true
    this.#users++
    clearTimeout(this.#timer)
    return () => {
      if (isUsed) this.#users--
      isUsed = false
      this.#dropLater()
    }
  }

  /** Leases these files of the mirror, and no others. A list that it had the last time stands for the same files. */
  async take(lists: readonly (readonly string[])[]): Promise<void> {
    const [known, wanted] = [this.#lists, new Set(lists)]
    const added = new Set(lists.filter((list) => !known.has(list)).flat())
    for (const path of [...known].filter((list) => !wanted.has(list)).flat()) if (!added.has(path)) this.#forget(path)
    for (const path of added) this.#add(path)
    this.#lists = wanted
    this.#unleased ??= new Set()
    if (!this.hasHolders) return
    const { bavail, bsize } = statfsSync(this.#mirror)
    this.#reserve ??= (bavail * bsize) / 2
    const room = Math.min(ROOM, (bavail * bsize - this.#reserve) / this.#holders.length)
    for (const holder of this.#holders) holder.send(`T${room}`)
    await this.unleased()
    this.#dropLater()
  }

  /** Leaves these files alone until the next `take`. */
  async release(...lists: Iterable<string>[]): Promise<void> {
    if (!this.hasHolders) return
    for (const list of lists) for (const path of list) this.#holderOf.get(path)?.send(`R${path}`)
    await this.unleased()
  }

  /** Leaves all files alone until the next `take`. */
  async drop(): Promise<void> {
    for (const holder of this.#holders) holder.send('D')
    this.#unleased = undefined
    await this.unleased()
  }

  /** The files that have been without a lease since those were taken: copies, and what someone had open. Nothing, if that may be any. */
  async unleased(): Promise<string[] | undefined> {
    await Promise.all(this.#holders.map((holder) => holder.caughtUp()))
    return this.#isOff || !this.#unleased ? undefined : [...this.#unleased]
  }

  #add(path: string): void {
    const holder = this.#holderOf.get(path) ?? this.#holders.find(({ room }) => room > 0) ?? this.#start()
    if (!holder) return
    if (!this.#holderOf.has(path)) holder.room--
    this.#holderOf.set(path, holder)
    holder.send(`+${path}`)
  }

  #forget(path: string): void {
    const holder = this.#holderOf.get(path)
    if (!holder) return
    holder.room++
    holder.send(`-${path}`)
    this.#holderOf.delete(path)
  }

  #start(): Holder | undefined {
    const mayStart = !this.#isOff && process.platform === 'linux' && this.#holders.length < MAX_HOLDERS
    const perl = mayStart && findPerl([this.#workspace])
    this.#isOff = !perl
    if (!perl) return undefined
    const holder: Holder = new Holder(perl, this.#mirror, (kind, path) => {
      if (kind === 'lost') this.#isOff = true
      else this.#unleased?.add(path)
      if (kind === '?') void this.#refuse(path, holder)
    })
    this.#holders.push(holder)
    return holder
  }

  async #refuse(path: string, holder: Holder): Promise<void> {
    const [{ onStopped }, stats] = [this, statsAt(`${rawOf(this.#mirror)}/${path}`)]
    if (!onStopped || !stats) return holder.send(`R${path}`)
    await stopWriters(stats.ino, () => onStopped(path))
    holder.send(`L${path}`)
  }

  /** Between calls the user's own programs are not held up. */
  #dropLater(): void {
    clearTimeout(this.#timer)
    if (this.#users > 0 || !this.hasHolders) return
    const close = (): void => {
      for (const holder of this.#holders.splice(0)) holder.close()
      this.#holderOf.clear()
      this.#lists.clear()
    }
    this.#timer = setTimeout(() => {
      void this.drop()
      this.#timer = setTimeout(close, OPEN_MS).unref()
    }, LEASED_MS).unref()
  }
}

/** One process, which has `room` for as many files as it may have open. It ends with its input. */
class Holder {
  room =
    Number(
      /^Max open files +(\d+)/m.exec(attempt(() => readFileSync('/proc/self/limits', 'utf8')) ?? '')?.[1] ?? 1024,
    ) - 32
  readonly #child: ChildProcess
  readonly #waiting: (() => void)[] = []
  #unsent = ''
  #isOver = false

  constructor(perl: string, mirror: string, hear: (kind: string, path: string) => void) {
    // Without its buffers, an open file costs Perl next to nothing.
    const env = { PERLIO: ':unix' }
    this.#child = spawn(perl, ['-e', LEASE_HOLDER, mirror], {
      cwd: '/',
      env,
      detached: true,
      stdio: ['pipe', 'pipe', 'ignore'],
    })
    let rest = ''
    this.#child.stdout?.setEncoding('latin1').on('data', (text: string) => {
      const messages = (rest + text).split('\0')
      rest = messages.pop() ?? ''
      for (const message of messages) {
        if (message === '.') this.#waiting.shift()?.()
        else hear(message.charAt(0), message.slice(1))
      }
      if (this.#waiting.length === 0) this.#output?.unref()
    })
    const ended = (): void => {
      if (!this.#isOver) hear('lost', '')
      this.#isOver = true
      for (const resolve of this.#waiting.splice(0)) resolve()
    }
    this.#child.on('error', ended).unref()
    this.#child.stdin?.on('error', ended)
    if (this.#output) this.#output.on('close', ended)
    else ended()
  }

  get #output(): Socket | undefined {
    return (this.#child.stdout as Socket | null) ?? undefined
  }

  send(message: string): void {
    if (!this.#unsent) queueMicrotask(() => this.#flush())
    this.#unsent += `${message}\0`
  }

  /** Once it has done all that it was told, and all that it said is heard. */
  async caughtUp(): Promise<void> {
    if (this.#isOver) return
    this.send('.')
    this.#output?.ref()
    await new Promise<void>((resolve) => this.#waiting.push(resolve))
  }

  close(): void {
    this.#isOver = true
    this.#child.stdin?.end()
  }

  #flush(): void {
    if (!this.#isOver) this.#child.stdin?.write(this.#unsent, 'latin1')
    this.#unsent = ''
  }
}
