// What each kind of search is sent, and how its answer is read. No field of an answer is taken on trust.
import { isRecord, type JsonObject } from '../../api.ts'

type Fields = Record<string, unknown>

export interface Found {
  title: string
  url: string
  snippet: string
}

export interface Answer {
  /** A page may come several times, each with a part of what is known of it. */
  found: Found[]
  /** How many searches ran, and so are charged for. */
  searches: number
  faults: string[]
}

export const MAX_RESULTS = 8
/** A model may search several times for one query, and each time has its fee. */
const MAX_SEARCHES = 3
const MAX_TOKENS = 4096

export const MODEL_FORMATS = {
  anthropic: {
    body: (prompt: string): JsonObject => ({
      max_tokens: MAX_TOKENS,
      messages: [{ role: 'user', content: [{ type: 'text', text: prompt }] }],
      tools: [{ type: 'web_search_20250305', name: 'web_search', max_uses: MAX_SEARCHES }],
    }),
    read: readMessage,
  },
  'openai-responses': {
    body: (prompt: string): JsonObject => ({
      input: prompt,
      tools: [{ type: 'web_search' }],
      tool_choice: 'required',
      include: ['web_search_call.action.sources'],
      max_tool_calls: MAX_SEARCHES,
      max_output_tokens: MAX_TOKENS,
      store: false,
    }),
    read: readResponse,
  },
}

export const API_FORMATS = {
  searxng: {
    parameters: { format: 'json' },
    refused: 'Its settings.yml must list json in search.formats.',
    read: readSearxng,
  },
  brave: {
    parameters: { count: `${MAX_RESULTS}`, text_decorations: 'false' },
    refused: 'Check BRAVE_API_KEY, and keep the query short.',
    read: readBrave,
  },
}

function readMessage({ content, usage, error }: Fields): Answer {
  const outcomes = ofType(content, 'web_search_tool_result').map((block) => block.content)
  const lists = outcomes.filter(Array.isArray)
  const citations = ofType(content, 'text').flatMap(({ citations }) => ofType(citations, 'web_search_result_location'))
  const codes = outcomes.filter(isRecord).map(({ error_code: code }) => textIn(code) || 'an error')
  return {
    found: [...ofType(lists.flat(), 'web_search_result'), ...citations].map((page) => foundIn(page, page.cited_text)),
    searches: countIn(fieldsOf(fieldsOf(usage).server_tool_use).web_search_requests) || lists.length,
    // To have reached our own limit is no failure of the searches before it.
    faults: [...codes.filter((code) => code !== 'max_uses_exceeded'), ...faultsIn(error)],
  }
}

function readResponse({ output, error }: Fields): Answer {
  const calls = ofType(output, 'web_search_call')
  const done = calls.filter(({ status }) => status === 'completed').map(({ action }) => fieldsOf(action))
  const cited = ofType(output, 'message').flatMap(({ content }) => ofType(content, 'output_text').flatMap(citedIn))
  return {
    found:
      done.length > 0 ? [...cited, ...done.flatMap(({ sources }) => listIn(sources).map((one) => foundIn(one)))] : [],
    // Opening a page, and looking in it, have no fee.
    searches: done.filter(({ type = 'search' }) => type === 'search').length,
    faults: [
      ...(calls.some(({ status }) => status === 'failed') ? ['that its search failed'] : []),
      ...faultsIn(error),
    ],
  }
}

/** OpenAI quotes no page. A citation marks a link in the model's text, and the words before that say what the page does. */
function citedIn({ text, annotations }: Fields): Found[] {
  const characters = [...textIn(text)]
  let from = 0
  return ofType(annotations, 'url_citation').map((citation) => {
    const before = characters.slice(from, countIn(citation.start_index)).join('')
    from = countIn(citation.end_index)
    const line = before.split('\n').at(-1) ?? ''
    return foundIn(citation, line.replace(/^[\s.,;*-]+/, ''))
  })
}

function readSearxng({ results, unresponsive_engines: silent }: Fields): Answer | undefined {
  if (!Array.isArray(results)) return undefined
  return {
    found: listIn(results).map((page) => foundIn(page, page.content)),
    searches: 1,
    // It answers 200 with no results even when all of its engines failed.
    faults: Array.isArray(silent) ? silent.map((pair) => [pair].flat().map(textIn).join(': ')) : [],
  }
}

/** With no results, there is no `web`. */
function readBrave({ type, web }: Fields): Answer | undefined {
  if (type !== 'search' && !isRecord(web)) return undefined
  const pages = listIn(fieldsOf(web).results)
  const found = pages.map((page) => foundIn({ ...page, title: unescaped(page.title) }, unescaped(page.description)))
  return { found, searches: 1, faults: [] }
}

const ENTITIES: Readonly<Record<string, string>> = { amp: '&', lt: '<', gt: '>', quot: '"', '#x27': "'", '#39': "'" }

/** Brave's text is HTML. */
function unescaped(html: unknown): string {
  return textIn(html)
    .replace(/<\/?strong>/g, '')
    .replace(/&(amp|lt|gt|quot|#x27|#39);/g, (entity, name: string) => ENTITIES[name] ?? entity)
}

function foundIn({ title, url }: Fields, snippet?: unknown): Found {
  return { title: textIn(title), url: textIn(url), snippet: textIn(snippet) }
}

function faultsIn(error: unknown): string[] {
  return error ? [textIn(fieldsOf(error).message ?? error) || 'an error'] : []
}

const fieldsOf = (value: unknown): Fields => (isRecord(value) ? value : {})
const listIn = (value: unknown): Fields[] => (Array.isArray(value) ? value.filter(isRecord) : [])
const ofType = (value: unknown, type: string): Fields[] => listIn(value).filter((item) => item.type === type)
const textIn = (value: unknown): string => (typeof value === 'string' ? value : '')
const countIn = (value: unknown): number => (Number.isSafeInteger(value) ? Math.max(0, Number(value)) : 0)
