import type { Entry } from '../kernel/registry.ts'
import { sha256 } from '../protocol/hash.ts'
import { asLogged } from '../protocol/json.ts'
import type { ModelSpec, Prompt, PromptSection, RequestHeader } from '../protocol/requests.ts'
import type { Journal } from '../session/journal.ts'
import type { Presented } from '../tools/registry.ts'
import type { Section } from './plugin.ts'
import type { Runtime } from './runtime.ts'

const PARTS: Record<string, (header: RequestHeader) => [name: string, value: unknown][]> = {
  'model settings': ({ spec }) => Object.entries(spec),
  'system sections': ({ system }) => system.map((one) => [one.id, one]),
  tools: ({ tools }) => tools.map((one) => [one.name, one]),
}

/** Logs a `request/header` when, and only when, the model, the system prompt or the tools have changed. */
export class HeaderKeeper {
  readonly #runtime: Runtime
  readonly #journal: Journal
  /** What the logged header was last checked against, so that an ordinary step compares three values. */
  #checked: readonly unknown[] = []

  constructor(runtime: Runtime, journal: Journal) {
    this.#runtime = runtime
    this.#journal = journal
  }

  /** What the session is called to a provider's cache. A fork keeps its original's, since it has the same prefix. */
  cacheKey(): string {
    const { id, header } = this.#journal.state
    return header?.spec.cacheKey ?? sha256(id).slice(0, 32)
  }

  /** The header of the next request, as the log has it. */
  async current(spec: ModelSpec): Promise<RequestHeader> {
    const { id, header: logged, settings } = this.#journal.state
    const sections = this.#runtime.sections.for(id)
    const presented = this.#runtime.tools.presented(id, settings)
    const inputs = [JSON.stringify(spec), sections, presented]
    if (logged && inputs.every((input, at) => input === this.#checked[at])) return logged

    const data = { spec, ...this.#runtime.asRecorded(await promptFor(sections, presented)) }
    const redact = this.#journal.redactionOf({ type: 'request/header', data: { ...data, reason: '' } })
    const wanted = asLogged<RequestHeader>(data, redact)
    const reason = logged ? differences(logged, wanted).join('; ') : 'first request'
    if (reason) this.#journal.append('request/header', { reason, ...wanted })
    this.#checked = inputs
    return this.#journal.state.header ?? wanted
  }
}

/** The system prompt and the function definitions for these sections and tools. */
export async function promptFor(sections: readonly Entry<Section>[], { offer, specs }: Presented): Promise<Prompt> {
  const system: PromptSection[] = []
  for (const { plugin, value } of sections) {
    const text = typeof value.text === 'string' ? value.text : await value.text(offer)
    if (text) system.push({ id: value.id, text: String(text), source: `plugin:${plugin}` })
  }
  return { system, tools: specs }
}

function differences(before: RequestHeader, after: RequestHeader): string[] {
  return Object.entries(PARTS).flatMap(([what, partsOf]) => {
    if (JSON.stringify(partsOf(before)) === JSON.stringify(partsOf(after))) return []
    const [old, now] = [new Map(partsOf(before)), new Map(partsOf(after))]
    const names = [...new Set([...old.keys(), ...now.keys()])].filter(
      (name) => JSON.stringify(old.get(name)) !== JSON.stringify(now.get(name)),
    )
    return `${what} changed: ${names.join(', ') || 'their order'}`
  })
}
