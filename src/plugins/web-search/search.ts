import {
  isRecord,
  type JsonObject,
  messageOf,
  oneLine,
  type PluginContext,
  plainRequest,
  readText,
  type ToolContext,
  ToolError,
} from '../../api.ts'
import { type Answer, API_FORMATS, type Found, MAX_RESULTS, MODEL_FORMATS } from './formats.ts'

/** Who searches, in which format, and at what address. */
export type Engine =
  | { kind: 'searxng' | 'brave'; url: string }
  | { kind: 'anthropic' | 'openai-responses'; url: string; provider: string; model: string; root?: string }

/** A search that was answered. One with a `fault` gave nothing, and may have been paid for all the same. */
export interface Searched {
  results: Found[]
  fault?: string
  /** Its fee. `llm.post` counts the tokens. */
  spent: JsonObject[]
}

type ModelEngine = Extract<Engine, { model: string }>
type ApiEngine = Exclude<Engine, ModelEngine>

/** The vendors' list prices in USD for one search. DeepSeek lists none beyond the tokens. */
const FEES: Readonly<Record<string, number>> = { anthropic: 0.01, openai: 0.01, brave: 0.005 }
const BRAVE_KEY = 'BRAVE_API_KEY'
const MAX_URL_LENGTH = 2000

/** Asks `engine`. It throws if no answer comes. */
export async function search(
  ctx: PluginContext,
  engine: Engine,
  query: string,
  fee: number | undefined,
  call: ToolContext,
): Promise<Searched> {
  const { signal } = call
  const provider = 'model' in engine ? engine.provider : engine.kind
  const asking = 'model' in engine ? askModel(ctx, engine, query, call) : askApi(engine, query, ctx.host.env(), signal)
  const { found, searches, faults } = await asking.catch((error) => {
    signal.throwIfAborted()
    const transient = error.transient ?? error.retryable
    throw new ToolError(`The search failed: ${messageOf(error)}`, { code: 'SEARCH_FAILED', transient, cause: error })
  })
  const cost = searches * (fee ?? FEES[provider] ?? 0)
  const spent = cost > 0 ? [{ provider, model: 'web-search', usage: { input: 0, output: 0, cost } }] : []
  const results = shortlist(found)
  if (results.length > 0 || (searches > 0 && faults.length === 0)) return { results, spent }
  const fault =
    faults.length > 0
      ? `The search failed: ${provider} reported ${oneLine([...new Set(faults)].join(', '), 300)}.`
      : `No search ran: ${provider} answered without searching. It may have no search at this address.`
  return { results, spent, fault: `${fault} This says nothing of what is on the web.` }
}

async function askModel(
  { llm }: PluginContext,
  { kind, provider, model, root }: ModelEngine,
  query: string,
  { agent, signal }: ToolContext,
): Promise<Answer> {
  const { body, read } = MODEL_FORMATS[kind]
  const prompt = `Search the web once for the query below. Then cite each useful result, with one sentence on what it says.\n\n${query}`
  return read(
    await llm.post({ model: `${provider}/${model}`, protocol: kind, root, body: body(prompt), agent, signal }),
  )
}

async function askApi(
  { kind, url: base }: ApiEngine,
  query: string,
  env: Record<string, string>,
  signal: AbortSignal,
): Promise<Answer> {
  const { parameters, read, refused } = API_FORMATS[kind]
  const url = new URL(base)
  url.pathname = url.pathname.replace(/(\/search)?\/*$/, '/search')
  for (const [name, value] of Object.entries({ q: query, ...parameters })) url.searchParams.set(name, value)
  const key = kind === 'brave' ? env[BRAVE_KEY]?.trim() : undefined
  if (kind === 'brave' && !key) throw new ToolError(`brave needs a key. Set ${BRAVE_KEY}.`)
  const headers = { accept: 'application/json', ...(key && { 'x-subscription-token': key }) }
  let status: number
  let text: string
  try {
    const response = await plainRequest(url, { env, signal, headers })
    status = response.statusCode ?? 0
    text = await readText(response)
  } catch (error) {
    const cause = messageOf(error) || 'the connection failed'
    throw new ToolError(`no answer from ${kind} at ${url.host} (${cause}).`, { transient: true })
  }
  if (status >= 300) {
    const said = text.trimStart().startsWith('<') ? '' : oneLine(key ? text.replaceAll(key, '[key]') : text, 300)
    const transient = status === 429 || status >= 500
    const way = transient ? 'Try later.' : [401, 403, 422].includes(status) ? refused : 'Check its url in the config.'
    throw new ToolError(`${kind} at ${url.host} answered ${status}${said && ` (${said})`}. ${way}`, { transient })
  }
  const answer = read(objectIn(text))
  if (!answer) throw new ToolError(`${url.host} did not answer as ${kind} does. Check its url in the config.`)
  return answer
}

function objectIn(text: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(text)
    return isRecord(value) ? value : {}
  } catch {
    return {}
  }
}

/** One entry for each page, those with a snippet first. Each field is one line, so that none can pass for another result. */
function shortlist(found: readonly Found[]): Found[] {
  const pages = new Map<string, Found>()
  for (const { title, url: given, snippet } of found) {
    const url = URL.parse(given)
    if (!url || !/^https?:$/.test(url.protocol) || url.href.length > MAX_URL_LENGTH) continue
    // OpenAI adds this to the pages that it cites, and not to those that it lists.
    if (url.searchParams.get('utm_source') === 'openai') url.searchParams.delete('utm_source')
    const known = pages.get(url.href)
    const more = known?.snippet.includes(snippet) ? '' : snippet
    pages.set(url.href, { title: known?.title || title, url: url.href, snippet: `${known?.snippet ?? ''} ${more}` })
  }
  return [...pages.values()]
    .map(({ title, url, snippet }) => ({ title: oneLine(title, 120), url, snippet: oneLine(snippet, 300) }))
    .sort((a, b) => Number(!a.snippet) - Number(!b.snippet))
    .slice(0, MAX_RESULTS)
}
