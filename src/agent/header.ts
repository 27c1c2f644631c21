import { asLogged } from '../protocol/json.ts'
import type { ModelSpec, RequestHeader } from '../protocol/requests.ts'
import type { Journal } from '../session/journal.ts'
import type { Runtime } from './runtime.ts'

/** Logs a `request/header` when, and only when, the model, the system prompt or the tools have changed. */
export class HeaderKeeper {
  readonly #runtime: Runtime
  readonly #journal: Journal
  /** What the logged header was last checked against, so that an ordinary step compares four values. */
  #checked: readonly unknown[] = []

  constructor(runtime: Runtime, journal: Journal) {
    this.#runtime = runtime
    this.#journal = journal
  }

  /** The header of the next request, as the log has it. */
  current(spec: ModelSpec): RequestHeader {
    const { id, header: logged, settings } = this.#journal.state
    const sections = this.#runtime.sections.for(id)
    const { specs } = this.#runtime.tools.toolset(id)
    const inputs = [JSON.stringify(spec), sections, specs, settings.allowedTools]
    if (logged && inputs.every((input, at) => input === this.#checked[at])) return logged

    const system = sections.map(({ plugin, value }) => ({ ...value, source: `plugin:${plugin}` as const }))
    const tools = specs.filter(({ name }) => settings.allowedTools?.includes(name) ?? true)
    const wanted = asLogged<RequestHeader>({ spec, system, tools }, (text) => this.#runtime.providers.redact(text))
    const reason = logged ? differences(logged, wanted).join('; ') : 'first request'
    if (reason) this.#journal.append('request/header', { reason, ...wanted })
    this.#checked = inputs
    return this.#journal.state.header ?? wanted
  }
}

function differences(before: RequestHeader, after: RequestHeader): string[] {
  const settings = (header: RequestHeader): [string, unknown][] => Object.entries(header.spec)
  const sections = (header: RequestHeader): [string, unknown][] => header.system.map((one) => [one.id, one])
  const tools = (header: RequestHeader): [string, unknown][] => header.tools.map((one) => [one.name, one])
  return [
    ...changed('model settings', settings(before), settings(after)),
    ...changed('system sections', sections(before), sections(after)),
    ...changed('tools', tools(before), tools(after)),
  ]
}

function changed(what: string, before: [string, unknown][], after: [string, unknown][]): string[] {
  if (JSON.stringify(before) === JSON.stringify(after)) return []
  const [old, now] = [new Map(before), new Map(after)]
  const names = [...new Set([...old.keys(), ...now.keys()])].filter(
    (name) => JSON.stringify(old.get(name)) !== JSON.stringify(now.get(name)),
  )
  return [`${what} changed: ${names.join(', ') || 'their order'}`]
}
