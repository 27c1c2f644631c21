import { messageOf, RepriseError } from '../protocol/errors.ts'
import { type Disposer, type Entry, type Order, type Owner, Registry } from './registry.ts'
import type { NamesOf, SeamMap } from './seams.ts'

type Listener = (input: unknown, next?: unknown) => unknown

export interface HookOptions {
  /** The agent that an input is about, which selects the scoped listeners. */
  agentOf(input: unknown, seam: string): string | undefined
  /** An input as one plugin should see it. */
  present(input: unknown, plugin: string): unknown
  /** Hears of observers that failed. */
  report(error: RepriseError): void
}

/** How a waterfall treats what its listeners hand on and hand back. */
export interface Passage<In, Out> {
  /** The input for those further in, when `plugin` gave `next` a replacement. By default, the two merged. */
  inward?(current: In, replacement: Partial<In>, plugin: string): In
  outward?(output: Out, plugin: string): Out
}

/** What one listener of a gate or an answerer said, or why it could not. */
export type Heard<T> = { plugin: string; said: T } | { plugin: string; error: unknown }

/** The listeners of a set of seams, and one way of calling them for each kind of seam. */
export class Hooks<M extends SeamMap<M>> {
  readonly #options: HookOptions
  readonly #seams = new Map<string, Registry<Listener>>()

  constructor(options: HookOptions) {
    this.#options = options
  }

  on<K extends keyof M & string>(owner: Owner, seam: K, listener: M[K]['listener'], order?: Order): Disposer {
    const registry = this.#seams.get(seam) ?? new Registry<Listener>(seam)
    this.#seams.set(seam, registry)
    return registry.add(owner, listener as Listener, order)
  }

  /** The plugins that listen on `seam`, in the order in which they are called. */
  listeners(seam: keyof M & string, agent?: string): string[] {
    return (this.#seams.get(seam)?.for(agent) ?? []).map(({ plugin }) => plugin)
  }

  /** Whether anyone has ever listened on `seam`, so that an input which nobody would get need not be made. */
  isHeard(seam: keyof M & string): boolean {
    return this.#seams.has(seam)
  }

  /** Whether all that listen on `seam`, for any agent, pass `test`. */
  every(seam: keyof M & string, test: (listener: object) => boolean): boolean {
    return this.#seams.get(seam)?.all.every(({ value }) => test(value)) ?? true
  }

  /** A listener that returns nothing passes: on what `next` last gave it, or else on to `next`. */
  waterfall<K extends NamesOf<M, 'waterfall'>>(
    seam: K,
    input: M[K]['input'],
    core: (input: M[K]['input']) => M[K]['output'] | Promise<M[K]['output']>,
    passage: Passage<M[K]['input'], M[K]['output']> = {},
  ): Promise<M[K]['output']> {
    const entries = this.#entries(seam, input)
    const enter = async (at: number, current: M[K]['input']): Promise<M[K]['output']> => {
      const entry = entries[at]
      if (!entry) return core(current)
      let inner: Promise<M[K]['output']> | undefined
      const next = (replacement?: Partial<M[K]['input']>): Promise<M[K]['output']> => {
        inner = enter(at + 1, carry(current, replacement, entry, passage))
        inner.catch(ignore)
        return inner
      }
      let output: unknown
      try {
        output = await entry.value(this.#options.present(current, entry.plugin), next)
      } catch (error) {
        throw blamed(seam, entry.plugin, error)
      }
      if (output === undefined || output === null) return inner ?? next()
      return passage.outward ? passage.outward(output, entry.plugin) : output
    }
    return enter(0, input)
  }

  stream<K extends NamesOf<M, 'stream'>>(
    seam: K,
    input: M[K]['input'],
    core: (input: M[K]['input']) => M[K]['output'],
    passage: Passage<M[K]['input'], never> = {},
  ): M[K]['output'] {
    const entries = this.#entries(seam, input)
    const enter = (at: number, current: M[K]['input']): unknown => {
      const entry = entries[at]
      if (!entry) return core(current)
      const next = (replacement?: Partial<M[K]['input']>): unknown =>
        enter(at + 1, carry(current, replacement, entry, passage))
      const output = entry.value(this.#options.present(current, entry.plugin), next)
      return output instanceof Promise ? awaited(output, next) : (output ?? next())
    }
    return enter(0, input)
  }

  async serial<K extends NamesOf<M, 'serial'>>(seam: K, input: M[K]['input']): Promise<void> {
    for (const entry of this.#entries(seam, input)) {
      try {
        const outcome = entry.value(this.#options.present(input, entry.plugin))
        // Most listeners have nothing to wait for.
        if (outcome !== undefined) await outcome
      } catch (error) {
        throw blamed(seam, entry.plugin, error)
      }
    }
  }

  /** Every opinion and every failure, in declared order. */
  async gate<K extends NamesOf<M, 'gate'>>(seam: K, input: M[K]['input']): Promise<Heard<M[K]['output']>[]> {
    const heard = await Promise.all(this.#entries(seam, input).map((entry) => this.#hear(entry, input)))
    return heard.filter((opinion) => opinion !== undefined)
  }

  /** The first answer, or the first failure. */
  async ask<K extends NamesOf<M, 'answerer'>>(
    seam: K,
    input: M[K]['input'],
  ): Promise<Heard<M[K]['output']> | undefined> {
    for (const entry of this.#entries(seam, input)) {
      const heard = await this.#hear(entry, input)
      if (heard) return heard
    }
    return undefined
  }

  emit<K extends NamesOf<M, 'observer'>>(seam: K, input: M[K]['input']): void {
    for (const { value: listener, plugin } of this.#entries(seam, input)) {
      const report = (error: unknown): void => this.#options.report(failure(seam, plugin, error))
      try {
        const outcome = listener(this.#options.present(input, plugin))
        if (outcome instanceof Promise) outcome.catch(report)
      } catch (error) {
        report(error)
      }
    }
  }

  #entries(seam: string, input: unknown): readonly Entry<Listener>[] {
    return this.#seams.get(seam)?.for(this.#options.agentOf(input, seam)) ?? []
  }

  async #hear({ value: listener, plugin }: Entry<Listener>, input: unknown): Promise<Heard<unknown> | undefined> {
    try {
      const said = await listener(this.#options.present(input, plugin))
      return said === undefined || said === null ? undefined : { plugin, said }
    } catch (error) {
      return { plugin, error }
    }
  }
}

function carry<In>(
  current: In,
  replacement: Partial<In> | undefined,
  { plugin }: Entry<unknown>,
  { inward }: Pick<Passage<In, never>, 'inward'>,
): In {
  if (!replacement) return current
  return inward ? inward(current, replacement, plugin) : { ...current, ...replacement }
}

async function* awaited(stream: Promise<unknown>, otherwise: () => unknown): AsyncGenerator<unknown> {
  yield* ((await stream) ?? otherwise()) as AsyncIterable<unknown>
}

function blamed(seam: string, plugin: string, error: unknown): RepriseError {
  return error instanceof RepriseError ? error : failure(seam, plugin, error)
}

function failure(seam: string, plugin: string, cause: unknown): RepriseError {
  const message = `plugin "${plugin}" failed in ${seam}: ${messageOf(cause)}. Fix or disable the plugin.`
  return new RepriseError('PLUGIN_FAILED', message, { cause })
}

// A listener may drop the promise that `next` gave it; its failure must not end the process.
function ignore(): void {}
