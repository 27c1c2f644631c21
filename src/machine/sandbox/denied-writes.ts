// Holds a command to the rules that deny writes. What exists is made read-only. Nothing can be mounted on a path that
// does not exist, or on a link, so those are looked at afterwards.
import {
  constants,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
} from 'node:fs'
import { basename, dirname, join } from 'node:path'
import type { Agent } from '../../core/protocol/agent.ts'
import { attempt } from '../../core/protocol/attempt.ts'
import { sha256 } from '../../core/protocol/hash.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import type { WriteDenials } from '../../core/protocol/services.ts'
import { stampOf } from '../files.ts'
import { lineage, visibleEntry } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { type Layout, layoutOf, mountAt, type Policy, shows } from './layout.ts'

/** Each mount slows every command, and thousands would stop it. Further files are copied, to be put back. */
const MAX_FROZEN_FILES = 200
const TICK_MS = 200
/** A job's files are searched every second, or after this many times as long as the last search took. */
const REST_FACTOR = 20
const MAX_NAMED = 5
const REFUSED = /read-only file ?system|EROFS|resource busy|EBUSY|operation not permitted|EPERM/i
const FINAL = 'Do not try another way.'

interface Folders {
  /** For copies, which end with the session. */
  copies: string
  /** For what is taken out of the project. It is never deleted on the spot, since the user may have written it. */
  aside: string
}

/** One command's denied paths. */
export class DeniedWrites {
  /** The real paths to make read-only. */
  readonly frozen: string[] = []
  readonly #agent: Agent
  readonly #denials: WriteDenials
  readonly #folders: Folders
  readonly #layout: Layout
  readonly #places: string[]
  /** What was there before, by real path, with the rule that covers it. */
  #known = new Map<string, string>()
  /** The links on the way to a denied path, with their texts. */
  #links = new Map<string, string>()
  #copies = new Map<string, { stamp: string; copy: string }>()
  #work: Promise<unknown> = Promise.resolve()
  #timer: NodeJS.Timeout | undefined
  /** Between turns, a change is taken for the user's. */
  #isInTurn = true

  private constructor(agent: Agent, denials: WriteDenials, policy: Policy, folders: Folders) {
    this.#agent = agent
    this.#denials = denials
    this.#folders = folders
    this.#layout = layoutOf(policy)
    const places = [...policy.workspace, ...policy.repositories, ...policy.writable].map(realPath)
    this.#places = [...new Set(places)].filter((path) => this.#isOpen(path))
  }

  /** Finds what is denied in the places that `policy` lets a command write. */
  static async under(agent: Agent, denials: WriteDenials, policy: Policy, folders: Folders): Promise<DeniedWrites> {
    const denied = new DeniedWrites(agent, denials, policy, folders)
    await denied.#survey(true)
    // However many they are: putting a copy back would not mend the file that such a name shares.
    for (const path of await denials.linksIn(denied.#places)) if (denied.#isOpen(path)) denied.frozen.push(path)
    return denied
  }

  /** Follows the turns while the command runs. A job may run for hours, so it is checked meanwhile. */
  watch(isJob: () => boolean): void {
    let due = Date.now() + 1000
    const check = async (): Promise<void> => {
      const start = Date.now()
      const text = await this.#takeBack('A running command')
      if (text) this.#agent.inject(text)
      due = Date.now() + Math.max(1000, REST_FACTOR * (Date.now() - start))
    }
    this.#timer = setInterval(() => {
      const was = this.#isInTurn
      this.#isInTurn = this.#agent.state.turn !== undefined
      if (was === this.#isInTurn && !(was && isJob() && Date.now() > due)) return
      if (was) due = Number.POSITIVE_INFINITY
      // It fails only in a session that is closing, and the command's end has a check of its own.
      this.#work = this.#work.then(() => (was ? check() : this.#survey(false))).catch(() => {})
    }, TICK_MS).unref()
  }

  /** Once the command has ended: takes back what it did against the rules, and says so. */
  async finish(): Promise<string | undefined> {
    clearInterval(this.#timer)
    await this.#work
    return this.#isInTurn ? this.#takeBack('The command') : undefined
  }

  /** What to tell the model if `output` shows a write that a rule refused. Unless it `isSure`, the cause may be another. */
  refusalIn(output: string): { text: string; isSure: boolean } | undefined {
    if (this.frozen.length === 0) return undefined
    if (/\bEXDEV\b|cross-device link/i.test(output)) {
      const text =
        'A folder that holds a file which is denied for writing is a mount of its own. Move other files with mv.'
      return { text, isSure: false }
    }
    const lines = output.split('\n').filter((line) => REFUSED.test(line))
    if (lines.length === 0) return undefined
    const names = new Set(lines.flatMap((line) => line.split(/[\s'"`‘’:,()/]+/)))
    const named = this.frozen.filter((path) => names.has(basename(path)))
    if (named.length > 0) return { text: `A write was refused: ${this.#covered(named)}. ${FINAL}`, isSure: true }
    const text = `A rule may have refused this, since ${this.#covered(this.frozen)}. If so, do not try another way.`
    return { text, isSure: false }
  }

  async #survey(freezes: boolean): Promise<void> {
    const found = await this.#found()
    const links = [...new Set([...found, ...this.#denials.bases].flatMap(lineage))].filter((path) => this.#isLink(path))
    this.#links = new Map(links.map((path) => [path, attempt(() => readlinkSync(path)) ?? '']))
    this.#known = new Map(found.map((path) => [realPath(path), this.#denials.ruleOn(path) ?? '']))
    this.#copies = new Map()
    let room = MAX_FROZEN_FILES
    for (const path of this.#known.keys()) {
      const entry = visibleEntry(path)
      if (!entry) this.#known.delete(path)
      if (!entry || !this.#isOpen(path) || (!freezes && this.frozen.includes(path))) continue
      if (freezes && (!entry.isFile() || room-- > 0)) this.frozen.push(path)
      else if (entry.isFile()) {
        const stamp = stampOf(entry)
        const copy = join(this.#folders.copies, sha256(`${path}\0${stamp}`))
        if (visibleEntry(copy) || attempt(() => copyTo(path, copy))) this.#copies.set(path, { stamp, copy })
        else if (freezes) this.frozen.push(path)
      }
    }
  }

  async #takeBack(who: string): Promise<string | undefined> {
    const [undone, failed]: [string[], string[]] = [[], []]
    let aside: string | undefined
    const undo = (path: string, restore?: () => void): void => {
      try {
        if (visibleEntry(path)) {
          mkdirSync(this.#folders.aside, { recursive: true })
          aside ??= mkdtempSync(`${this.#folders.aside}/`)
          moveTo(path, join(aside, path.startsWith(`${this.#agent.cwd}/`) ? path.slice(this.#agent.cwd.length) : path))
        }
        if (restore) mkdirSync(dirname(path), { recursive: true })
        restore?.()
        undone.push(path)
      } catch {
        failed.push(path)
      }
    }
    // Through a link that the command made, this would move or write files that are none of its own.
    const clearWay = (path: string): void => {
      for (const above of lineage(dirname(path)).reverse())
        if (this.#isLink(above) && !this.#links.has(above)) undo(above)
    }
    const isDirect = (path: string): boolean => realPath(dirname(path)) === dirname(path)
    for (const [path, text] of [...this.#links].sort(([a], [b]) => a.length - b.length)) {
      clearWay(path)
      if (isDirect(path) && attempt(() => readlinkSync(path)) !== text) undo(path, () => symlinkSync(text, path))
    }
    for (const [path, { stamp, copy }] of this.#copies) {
      if (stampOf(visibleEntry(path)) === stamp) continue
      clearWay(path)
      if (!isDirect(path)) failed.push(path)
      else if (!isSame(path, copy)) undo(path, () => copyTo(copy, path))
    }
    for (const spelt of await this.#found()) {
      if (this.#known.has(spelt)) continue
      clearWay(spelt)
      const path = join(realPath(dirname(spelt)), basename(spelt))
      if (!this.#known.has(path) && !this.#links.has(path) && this.#isOpen(path) && visibleEntry(path)) undo(path)
    }
    if (undone.length + failed.length === 0) return undefined
    const text = [
      undone.length > 0 && `${who} made a change that is denied, so it was taken back: ${this.#covered(undone)}.`,
      failed.length > 0 && `${who} made a denied change that could not be taken back: ${this.#covered(failed)}.`,
    ].filter(Boolean)
    const kept = aside ? [`What was written is kept in ${aside}.`] : []
    this.#agent.notify({ type: 'notice', level: 'warning', text: [...text, ...kept].join(' ') })
    return [...text, FINAL].join(' ')
  }

  /** A search passes over a link that leads nowhere. */
  async #found(): Promise<string[]> {
    const { bases, ruleOn, existingIn } = this.#denials
    const named = bases.filter((path) => this.#isLink(path) && ruleOn(path))
    return [...new Set([...(await existingIn(this.#places)), ...named])]
  }

  #covered(paths: readonly string[]): string {
    const ruleOf = (path: string): string | undefined => this.#denials.ruleOn(path) ?? this.#known.get(path)
    const parts = [...new Set(paths.map(ruleOf))].map((rule) => {
      const own = paths.filter((path) => ruleOf(path) === rule)
      const shown = own.slice(0, MAX_NAMED).map((path) => displayPath(this.#agent.cwd, path))
      const list = shown.join(', ') + (own.length > MAX_NAMED ? ` and ${own.length - MAX_NAMED} more` : '')
      return rule ? `the deny rule ${rule} covers ${list}` : `a denied path goes through ${list}`
    })
    return parts.slice(0, MAX_NAMED).join('; ')
  }

  #isLink(path: string): boolean {
    return visibleEntry(path)?.isSymbolicLink() === true && this.#isOpen(join(realPath(dirname(path)), basename(path)))
  }

  #isOpen(path: string): boolean {
    return shows(this.#layout, path) && mountAt(this.#layout, path).access === 'write'
  }
}

function copyTo(from: string, to: string): true {
  cpSync(from, to, {
    recursive: true,
    verbatimSymlinks: true,
    preserveTimestamps: true,
    mode: constants.COPYFILE_FICLONE,
  })
  return true
}

function moveTo(from: string, to: string): void {
  mkdirSync(dirname(to), { recursive: true })
  try {
    renameSync(from, to)
  } catch {
    // The project is on another disk.
    copyTo(from, to)
    rmSync(from, { recursive: true })
  }
}

function isSame(path: string, copy: string): boolean {
  const [now, before] = [visibleEntry(path), visibleEntry(copy)]
  if (!now || now.mode !== before?.mode || now.size !== before.size) return false
  return attempt(() => readFileSync(path).equals(readFileSync(copy))) ?? false
}
