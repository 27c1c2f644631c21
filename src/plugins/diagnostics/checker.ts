import { basename, join, relative, sep } from 'node:path'
import { type Command, decodeText, isBinary, type Machine, shellWord } from '../../api.ts'
import type { Client } from './client.ts'
import { linesOf, type Problem, without } from './problems.ts'
import { type Installation, type ServerKind, serves } from './servers.ts'

const MAX_TEXT_BYTES = 2_000_000
/** Each open file is checked again at every edit. */
const MAX_OPEN = 10
const MAX_USERS = 5
const MAX_WATCHED = 20_000
/** A first `cargo check` takes minutes. A server that needs more has hung. */
const ROUND_MS = 300_000
const MAX_CRASHES = 3

/** By path, the text that a file had before it was edited. Nothing for a new one. */
export type Edits = Map<string, string | undefined>

/** The terms on which a server may run now. It is started anew when their `key` changes. */
export interface Terms extends Pick<Command, 'sandboxed' | 'readable'> {
  key: string
  isHidden(path: string): boolean
}

/** Finds what edits break in one project, by showing a server the files as they were and then as they are. */
export class Checker {
  readonly kind: ServerKind
  /** A command has run since the server started, and may have installed something. */
  mayLackLibraries = false
  readonly #machine: Machine
  readonly #place: Installation
  readonly #terms: () => Promise<Terms>
  #programs: string[]
  #client: Client | undefined
  #key: string | undefined
  #crashes = 0
  #working: Promise<void> | undefined
  #waiting: Edits = new Map()
  #open: string[] = []
  /** Open besides, until what the edits broke in them has been told. */
  #users: string[] = []
  /** The version of each of the project's files, as the server knows it. */
  #versions: Map<string, string> | undefined
  /** The errors that are no news: older than the edits, or told already. */
  #old: Problem[] = []

  constructor(kind: ServerKind, place: Installation, machine: Machine, terms: () => Promise<Terms>) {
    this.kind = kind
    this.#place = place
    this.#programs = place.programs
    this.#machine = machine
    this.#terms = terms
  }

  get isBusy(): boolean {
    return this.#working !== undefined || this.#client?.isBusy === true
  }

  /** Checks these edits, and whatever else has changed on disk. It never fails. */
  check(edits: Edits = new Map()): Promise<void> {
    this.#waiting = new Map([...edits, ...this.#waiting])
    this.#working ??= this.#work()
    return this.#working
  }

  /** The errors that edits brought and that have not been told. None while they may be out of date. */
  news(): Problem[] {
    return this.isBusy ? [] : this.#fresh()
  }

  markTold(problems: readonly Problem[]): void {
    this.#old = [...this.#old, ...problems]
  }

  async close(): Promise<void> {
    this.#programs = []
    await this.#stop()
  }

  #fresh(): Problem[] {
    return without(this.#client?.errors() ?? [], this.#old)
  }

  async #work(): Promise<void> {
    do {
      const edits = this.#waiting
      this.#waiting = new Map()
      const timer = setTimeout(() => void this.close(), ROUND_MS).unref()
      await this.#checkOnce(edits).catch(() => this.#dropFailed())
      clearTimeout(timer)
    } while (this.#waiting.size > 0)
    this.#working = undefined
  }

  #dropFailed(): Promise<void> {
    return ++this.#crashes < MAX_CRASHES ? this.#stop() : this.close()
  }

  async #checkOnce(edits: Edits): Promise<void> {
    if (this.#client?.hasEnded) await this.#dropFailed()
    const terms = this.#programs.length > 0 ? await this.#terms() : undefined
    if (terms?.key !== this.#key) {
      // One of them may be denied now.
      this.#open = []
      await this.#stop()
    }
    const client = this.#client ?? (terms && edits.size > 0 ? await this.#start(terms) : undefined)
    if (!client || !terms) return
    await this.#compare(client, edits, await this.#usersOf(edits, terms).catch(() => []))
    // No server notices all that is installed beside it.
    const unresolved = this.#fresh().filter(({ code = '' }) => this.kind.unresolved?.test(code))
    if (unresolved.length > 0 && this.mayLackLibraries && edits.size > 0) {
      await this.#stop()
      return this.#checkOnce(edits)
    }
    if (unresolved.length === 0 || !this.kind.required) return
    const [file, names] = this.kind.required
    const required = (await textAt(this.#machine, join(this.#place.root, file)))?.match(names) ?? []
    this.markTold(unresolved.filter(({ message }) => required.some((name) => message.includes(name))))
  }

  async #start({ key, sandboxed, readable }: Terms): Promise<Client | undefined> {
    const { Client } = await import('./client.ts')
    const { root, virtualenv } = this.#place
    const env = Object.entries(this.kind.env ?? {}).map(
      ([name, value]) => `${name}=${value.startsWith('~/') ? value : shellWord(value)}`,
    )
    if (virtualenv) env.push(`PATH=${shellWord(virtualenv)}:"$PATH"`)
    this.#key = key
    this.mayLackLibraries = false
    for (let [program] = this.#programs; program; [program] = this.#programs) {
      const argv = [program, ...this.kind.command.slice(1)].map(shellWord)
      // At a lower priority, so that the model's own commands do not wait for it.
      const text = [...env, 'exec $(command -v nice >/dev/null && echo nice -n 5)', ...argv].join(' ')
      const client = new Client(this.kind)
      this.#client = client
      try {
        await client.start(
          this.#machine,
          { sandboxed, readable, text, cwd: root, readOnly: true, isJob: true, offline: true },
          root,
        )
        return client
      } catch {
        this.#programs = this.#programs.slice(1)
        await this.#stop()
      }
    }
    return undefined
  }

  async #stop(): Promise<void> {
    const client = this.#client
    this.#client = undefined
    this.#versions = undefined
    this.#old = []
    await client?.stop()
  }

  /** The nearest few files that mention a name whose declaration the edits changed. */
  async #usersOf(edits: Edits, { isHidden }: Terms): Promise<string[]> {
    const names: string[] = []
    for (const [path, was = ''] of edits) {
      const kept = new Set(linesOf((await textAt(this.#machine, path)) ?? ''))
      names.push(...linesOf(was).flatMap((line) => (kept.has(line) ? [] : (this.kind.declares?.exec(line)?.[1] ?? []))))
    }
    if (names.length === 0) return []
    const users: string[] = []
    const search = { folder: this.#place.root, firstOnly: true, signal: AbortSignal.timeout(ROUND_MS) }
    await this.#machine.grep(search, `\\b(${names.join('|')})\\b`, ({ name }) => {
      const path = join(search.folder, name)
      if (serves(this.kind, name) && !edits.has(path) && !isHidden(path)) users.push(path)
      return users.length < MAX_WATCHED
    })
    const distance = (path: string): number => relative([...edits.keys()][0] ?? '', path).split(sep).length
    return users.sort((a, b) => distance(a) - distance(b)).slice(0, MAX_USERS)
  }

  async #compare(client: Client, edits: Edits, users: string[]): Promise<void> {
    const isCold = !this.#versions
    const [untold, earlier] = [this.#fresh(), client.errors()]
    const edited = [...edits.keys()]
    this.#open = [...new Set([...edited, ...this.#open])].slice(0, Math.max(MAX_OPEN, edited.length))
    this.#users = [...users, ...this.#users.filter((path) => untold.some((each) => each.path === path))]
    const changes = await this.#changesOnDisk()
    const [now, then] = [new Map<string, string>(), new Map<string, string>()]
    for (const path of new Set([...this.#open, ...this.#users])) {
      const text = await textAt(this.#machine, path)
      const was = edits.has(path) ? edits.get(path) : text
      if (text !== undefined) now.set(path, text)
      if (was !== undefined) then.set(path, was)
    }

    // First all that the edits did not do: what commands, undo and the user have changed.
    const others = changes.filter(([path]) => !edits.has(path))
    client.tell(others)
    const isChanged = client.show(then) || others.length > 0
    if (isChanged) await client.settle()
    let before = client.errors().filter(({ path }) => !edits.has(path) || then.has(path))

    client.show(now)
    client.tell(changes.filter(([path]) => edits.has(path)))
    const saved = edited.filter((path) => now.has(path))
    const compiles = this.kind.compiles && (isChanged || edits.size > 0)
    client.save(compiles && saved.length === 0 ? [...now.keys()].slice(0, 1) : saved)
    if (edits.size > 0 || compiles) await client.settle()
    const after = client.errors()

    // A compiler cannot be shown the old text. Unless its last run was on that, only errors in the changed lines are new.
    if (this.kind.compiles && edits.size > 0) {
      const all = new Map([...this.#waiting, ...edits])
      const compiled = [...earlier, ...(isCold || others.length > 0 ? await this.#outsideOf(all, after) : [])]
      before = [...before.filter(({ isPushed }) => !isPushed), ...compiled.filter(({ isPushed }) => isPushed)]
    }
    // A file that was moved takes its errors along.
    const created = edited.filter((path) => !then.has(path))
    const moved = before.flatMap((each) =>
      edits.has(each.path) && !now.has(each.path) ? created.map((path) => ({ ...each, path })) : each,
    )
    this.#old = without(after, without(after, without(moved, untold)))
  }

  /** The `problems` that lie before the first changed line of their file, or after the last. */
  async #outsideOf(edits: Edits, problems: readonly Problem[]): Promise<Problem[]> {
    let outside = [...problems]
    for (const [path, was] of edits) {
      const [old, lines] = [linesOf(was ?? ''), linesOf((await textAt(this.#machine, path)) ?? '')]
      const first = lines.findIndex((line, index) => line !== old[index])
      const last = lines.findLastIndex((line, index) => line !== old[index - lines.length + old.length])
      outside = outside.filter(
        (each) => each.path !== path || each.line <= first || each.line > Math.max(first, last) + 1,
      )
    }
    return outside
  }

  /** What has changed since the last call, among the files that the server may have read. */
  async #changesOnDisk(): Promise<(readonly [string, 1 | 2 | 3])[]> {
    const { root } = this.#place
    const paths: string[] = []
    await this.#machine.files({ folder: root, signal: AbortSignal.timeout(ROUND_MS) }, (name) => {
      if (serves(this.kind, name) || this.kind.manifests?.includes(basename(name))) paths.push(join(root, name))
    })
    const versions = new Map<string, string>()
    for (const path of paths.sort().slice(0, MAX_WATCHED)) {
      const found = await this.#machine.stat(path)
      if (found) versions.set(path, found.version)
    }
    const known = this.#versions ?? versions
    this.#versions = versions
    return [...new Set([...known.keys(), ...versions.keys()])]
      .filter((path) => known.get(path) !== versions.get(path))
      .map((path) => [path, !known.has(path) ? 1 : versions.has(path) ? 2 : 3])
  }
}

/** The text of the regular file at a real path. Nothing if there is none, or it is binary or huge. */
export async function textAt(machine: Machine, path: string): Promise<string | undefined> {
  const found = await machine.stat(path)
  if (found?.kind !== 'file' || found.size > MAX_TEXT_BYTES) return undefined
  // A command may have put a link in place of a folder since the path was judged.
  if ((await machine.realPath(path)) !== path) return undefined
  const bytes = await machine.readStart(path, found, MAX_TEXT_BYTES)
  return isBinary(bytes) ? undefined : decodeText(bytes)
}
