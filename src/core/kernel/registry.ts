import { RepriseError } from '../protocol/errors.ts'
import { compareText } from '../protocol/text.ts'

/** Undoes a registration. */
export type Disposer = () => void

/** Ids of plugins to come before or after. `*` stands for all that do not say `*` on the same side. */
export interface Order {
  /** Ids of plugins, or `'*'`. Ties go by id, never by load order. */
  before?: readonly string[]
  after?: readonly string[]
}

/** The plugin behind a registration, and the one agent that it is for, if not for all. */
export interface Owner {
  readonly plugin: string
  readonly order: Order
  readonly agent?: string
  /** Has `dispose` run when the owner goes. Returns a disposer that runs it early. */
  hold(dispose: () => unknown): Disposer
}

export interface Entry<T> {
  readonly value: T
  readonly plugin: string
  readonly order: Order
  readonly agent?: string
}

/** Registrations of one sort, in their declared order. Ties go by plugin id, never by when a plugin loaded. */
export class Registry<T> {
  readonly #what: string
  #entries: readonly Entry<T>[] = []
  #anyScoped = false
  readonly #byAgent = new Map<string | undefined, readonly Entry<T>[]>()

  constructor(what: string) {
    this.#what = what
  }

  get all(): readonly Entry<T>[] {
    return this.#entries
  }

  add(owner: Owner, value: T, order: Order = owner.order): Disposer {
    const entry: Entry<T> = { value, plugin: owner.plugin, order, agent: owner.agent }
    this.#replace([...this.#entries, entry])
    return owner.hold(() => this.#replace(this.#entries.filter((other) => other !== entry)))
  }

  /** The entries that apply to `agent`, or to any in a list such as `parent/child`. It is the same array until they may have changed. */
  for(agent?: string): readonly Entry<T>[] {
    const key = this.#anyScoped ? agent : undefined
    let entries = this.#byAgent.get(key)
    if (!entries) {
      entries = this.#entries.filter((entry) => entry.agent === undefined || key?.split('/').includes(entry.agent))
      this.#byAgent.set(key, entries)
    }
    return entries
  }

  #replace(entries: readonly Entry<T>[]): void {
    this.#entries = inDeclaredOrder(entries, this.#what)
    this.#anyScoped = entries.some((entry) => entry.agent !== undefined)
    this.#byAgent.clear()
  }
}

/** Each entry goes in right after those that must precede it, so a named order outranks `*`. */
function inDeclaredOrder<T>(entries: readonly Entry<T>[], what: string): Entry<T>[] {
  const preferred = entries.toSorted((a, b) => rank(a.order) - rank(b.order) || compareText(a.plugin, b.plugin))
  // A server may bring a thousand tools, none with an order, and they must not each be compared with all.
  const leading = preferred.filter(({ order }) => order.before?.length)
  const sorted = new Set<Entry<T>>()
  const place = (entry: Entry<T>, path: readonly Entry<T>[]): void => {
    if (sorted.has(entry)) return
    if (path.includes(entry)) {
      const cycle = path.slice(path.indexOf(entry)).map(({ plugin }) => plugin)
      throw new RepriseError(
        'PLUGIN_LOAD_FAILED',
        `the order declared for ${what} has a cycle among ${cycle.join(', ')}. Remove a "before" or an "after".`,
      )
    }
    for (const other of entry.order.after?.length ? preferred : leading)
      if (precedes(other, entry)) place(other, [...path, entry])
    sorted.add(entry)
  }
  for (const entry of preferred) place(entry, [])
  return [...sorted]
}

function precedes(a: Entry<unknown>, b: Entry<unknown>): boolean {
  return a.plugin !== b.plugin && Boolean(a.order.before?.includes(b.plugin) || b.order.after?.includes(a.plugin))
}

function rank({ before, after }: Order): number {
  return Number(after?.includes('*') ?? false) - Number(before?.includes('*') ?? false)
}
