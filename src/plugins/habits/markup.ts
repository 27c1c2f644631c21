// The forms in which models write calls as text.
import { isRecord, type Json, type JsonSchema, readJson } from '../../api.ts'

/** A call as it was written. */
export interface WrittenCall {
  /** Empty if it has none that can be read. */
  name: string
  /** JSON text. Absent if the call is cut off or malformed. */
  arguments?: string
  markup: string
}

export interface Reading {
  schemaOf(tool: string): JsonSchema | undefined
  /** The output limit ended the text, so a missing closing tag may hide missing arguments. */
  isCut: boolean
}

/** How calls start. */
export const OPENERS = ['<tool_call>', '<function=', '<｜', '<|', '[TOOL_CALLS]']

/** A pattern whose `DSML` is DeepSeek's mark, with the bars and the space that its models and servers give it. */
function spelt({ source, flags }: RegExp): RegExp {
  return new RegExp(source.replaceAll('DSML', '[｜|]{1,2}DSML[｜|]{1,2} ?'), flags)
}

/** An opener with enough after it to be more than the tag's name. */
export const HEAD = spelt(
  /<tool_call>(?=[ \t]*(?:[\r\n{[<]|$|[\w.-]+(?:[\r\n<({]|$| \{)))|<function=|<DSML(?=invoke|\w*calls)|<[｜|]tool[▁_]calls?[▁_](?:section_)?begin|\[TOOL_CALLS\](?=\s*(?:[[{]|$|[\w.-]+(?:[[{]|$)))/,
)

/** The start of a reply that is a call's JSON alone, as Llama 3 and Qwen2.5-Coder write, or in the wrong tag. */
export const BARE = /^\s*(?:<tool_response>|<\|python_tag\|>)?\s*(?=\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:)/

/** A form with a pair of tags for each argument. */
interface TagForm {
  /** Captures the tool's name. */
  start: RegExp
  /** Captures the argument's name and, if the form says so, whether it is a string. */
  open: RegExp
  close: RegExp
  end: RegExp
  /** A value stands on lines of its own. */
  padded?: boolean
}

const TAG_FORMS: readonly TagForm[] = [
  // Qwen
  {
    start: /(?:<tool_call>\s*)?<function=["']?([^\s<>"']+)["']?>/y,
    open: /<parameter=["']?([^\s<>"']+)["']?>/y,
    close: /<\/parameter>/y,
    end: /<\/function>|<\/tool_call>/y,
    padded: true,
  },
  // DeepSeek
  {
    start: spelt(/<DSMLinvoke\s+name="([^"]+)"\s*>/y),
    open: spelt(/<DSMLparameter\s+name="([^"]+)"(?:\s+string="(true|false)")?\s*>/y),
    close: spelt(/<\/DSMLparameter>/y),
    end: spelt(/<\/DSMLinvoke>/y),
  },
  // GLM
  {
    start: /<tool_call>\s*([\w.-]+)(?=\s*<(?:arg_key|\/tool_call)>)/y,
    open: /<arg_key>([^<]+)<\/arg_key>\s*<arg_value>/y,
    close: /<\/arg_value>/y,
    end: /<\/tool_call>/y,
  },
]

function anyOf(...patterns: RegExp[]): RegExp {
  return spelt(new RegExp(patterns.map(({ source }) => source).join('|'), 'y'))
}

/** What comes before a call's JSON. It captures the tool's name, unless the JSON holds that. */
const JSON_START = anyOf(
  // Hermes and Mistral
  /(?:<tool_call>|\[TOOL_CALLS\])\s*(?:([\w.-]+)\s*(?:\[ARGS\])?)?/,
  // Llama
  /(?:<tool_call>\s*)?<function=([\w.-]+)>/,
  // DeepSeek V4, V3 and V3.1
  /<DSMLinvoke name="([^"]+)">/,
  /<｜tool▁call▁begin｜>function<｜tool▁sep｜>([\w.-]+)\s*```json/,
  /<｜tool▁call▁begin｜>([\w.-]+)<｜tool▁sep｜>/,
  // Kimi
  /<\|tool_call_begin\|>\s*(?:functions\.)?([\w.-]+):\d+\s*<\|tool_call_argument_begin\|>/,
)
/** What may lie around calls: their outer tags, and an end token that the server let through. */
const AROUND = anyOf(
  /\s|<\/?DSML\w*calls>|<\/(?:tool_call|function|DSMLinvoke|s)>|<\|im_end\|>|<｜end▁of▁sentence｜>/,
  /(?:```\s*)?<[｜|]tool[▁_](?:call[▁_]end|calls[▁_](?:section_)?(?:begin|end))[｜|]>/,
)
const BETWEEN = new RegExp(`(?:${AROUND.source})*`, 'y')
const HEAD_HERE = new RegExp(HEAD.source, 'y')
const LAST_TAG = spelt(/<\/(?:tool_call|function|DSMLinvoke)>/g)
const NAME =
  /name["']?\s*[:=]\s*["']([\w.-]+)["']|<function=([\w.-]+)|^(?:<tool_call>|\[TOOL_CALLS\])\s*([\w.-]+)\s*[<([{]/

/** No value nests this deep. Without a bound, each of many unclosed values would be read to the text's end. */
const MAX_DEPTH = 50

interface Read {
  calls: Omit<WrittenCall, 'markup'>[]
  end: number
}

/** The calls that stand one after another from `from`, where `HEAD` matches, and where they end. There is at least one. */
export function readCalls(text: string, from: number, reading: Reading): { calls: WrittenCall[]; end: number } {
  const calls: WrittenCall[] = []
  let at = skip(BETWEEN, text, from)
  while (matchAt(HEAD_HERE, text, at)) {
    const read = readTags(text, at, reading) ?? readJsonCall(text, at) ?? readBroken(text, at)
    for (const call of read.calls) calls.push({ ...call, markup: text.slice(at, read.end) })
    at = skip(BETWEEN, text, read.end)
  }
  return { calls: calls.length > 0 ? calls : [{ name: '', markup: text.slice(from, at) }], end: at }
}

/** The call that the whole of `text` is, if it names a tool that the model has and gives it arguments. */
export function readBare(text: string, { schemaOf }: Reading): WrittenCall | undefined {
  const from = BARE.exec(text)?.[0].length
  const json = from === undefined ? undefined : jsonAt(text, from)
  if (!json || !isRecord(json.value) || !/^\s*(<\/tool_response>\s*)?$/.test(text.slice(json.end))) return undefined
  const { name, type: _, arguments: args, parameters = args, ...others } = json.value
  const isCall = typeof name === 'string' && schemaOf(name) && isRecord(parameters) && Object.keys(others).length === 0
  return isCall ? { name, arguments: JSON.stringify(parameters), markup: text.slice(from, json.end) } : undefined
}

function readTags(text: string, from: number, { schemaOf, isCut }: Reading): Read | undefined {
  const form = TAG_FORMS.find(({ start }) => matchAt(start, text, from))
  if (!form) return undefined
  const name = matchAt(form.start, text, from)?.[1] ?? ''
  const properties = schemaOf(name)?.properties
  const schemas = new Map(Object.entries(isRecord(properties) ? properties : {}))
  const args = new Map<string, unknown>()
  let at = skip(/\s*/y, text, skip(form.start, text, from))
  for (let tag = matchAt(form.open, text, at); tag; tag = matchAt(form.open, text, at)) {
    const [{ length }, key = '', isString] = tag
    const end = endOfValue(text, at + length, form, schemas)
    if (end === undefined) return undefined
    const raw = text.slice(at + length, end)
    const value = form.padded ? raw.replace(/^\r?\n/, '').replace(/\r?\n$/, '') : raw
    args.set(key, isString === 'true' ? value : typed(value, isString ? undefined : schemas.get(key)))
    at = skip(/\s*/y, text, skip(form.close, text, end))
  }
  const isWhole = matchAt(form.end, text, at) || (at === text.length && args.size > 0 && !isCut)
  const call = { name, arguments: JSON.stringify(Object.fromEntries(args)) }
  return isWhole ? { calls: [call], end: skip(form.end, text, at) } : undefined
}

/** Values are not escaped, so one ends at the closing tag that balances its own and that the call goes on from. */
function endOfValue(text: string, from: number, form: TagForm, known: Map<string, unknown>): number | undefined {
  const { open, close, end } = form
  const tags = new RegExp(`${open.source}|${close.source}`, 'g')
  const goesOn = new RegExp(`\\s*(?:${open.source}|${end.source}|$)`, 'y')
  let depth = 0
  let first: number | undefined
  let mayBeUnclosed = false
  for (let tag = matchAt(tags, text, from); tag && depth < MAX_DEPTH; tag = tags.exec(text)) {
    if (!tag[0].startsWith('</')) {
      depth++
      // An argument of this tool at the start of a line is more likely the next one than a part of this value.
      mayBeUnclosed ||= first === undefined && text[tag.index - 1] === '\n' && known.has(tag[1] ?? '')
      continue
    }
    if (matchAt(goesOn, text, tags.lastIndex)) {
      if (depth === 0) return tag.index
      first ??= tag.index
    }
    depth = Math.max(0, depth - 1)
  }
  if (mayBeUnclosed) return undefined
  // Models often leave the last value open.
  const next = ({ source }: RegExp): number | undefined => matchAt(new RegExp(source, 'g'), text, from)?.index
  return first ?? (next(close) === undefined ? next(end) : undefined)
}

/** `text` as the type that `schema` asks for. What does not fit stays a string, for admission to explain. */
function typed(text: string, schema: unknown): unknown {
  const types = typesOf(schema)
  if (types.includes('string') && !(text === 'null' && types.includes('null'))) return text
  // Templates print values as Python does.
  const { value } = readJson(
    text.trim().replace(/^(?:True|False|None)$/, (word) => (word === 'None' ? 'null' : word.toLowerCase())),
  )
  return value === undefined ? text : value
}

function typesOf(schema: unknown): unknown[] {
  if (!isRecord(schema)) return []
  const listed = (key: string): unknown[] => [schema[key] ?? []].flat()
  const values = [...listed('enum'), ...listed('const')].map((value) => typeof value)
  return [...listed('type'), ...values, ...['anyOf', 'oneOf', 'allOf'].flatMap(listed).flatMap(typesOf)]
}

function readJsonCall(text: string, from: number): Read | undefined {
  const start = matchAt(JSON_START, text, from)
  if (!start) return undefined
  const name = start.slice(1).find(Boolean)
  const calls: Read['calls'] = []
  let end = from + start[0].length
  for (let json = jsonAt(text, end); json; json = name ? undefined : jsonAt(text, end)) {
    calls.push(...(name ? [{ name, arguments: JSON.stringify(json.value) }] : [json.value].flat().map(callIn)))
    end = json.end
  }
  // Anything else before the closing tag, such as a brace too many, puts in doubt what was read.
  const isClosed = text[from] === '[' || !matchAt(/\s*[^\s<][^<]*<\/tool_call>/y, text, end)
  return calls.length > 0 && isClosed ? { calls, end } : undefined
}

function callIn(value: unknown): Read['calls'][number] {
  const call = isRecord(value) && isRecord(value.function) ? value.function : value
  if (!isRecord(call) || typeof call.name !== 'string') return { name: '' }
  const { name, ...rest } = call
  const args = rest.arguments ?? rest.parameters ?? ('arguments' in rest ? {} : rest)
  return { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) }
}

/** The object or list that comes next. A string may hold line breaks and tabs as they are. */
function jsonAt(text: string, from: number): { value: Json; end: number } | undefined {
  if (!matchAt(/[\s,]*(?!\[TOOL_CALLS)[[{]/y, text, from)) return undefined
  const marks = /\\.|["[\]{}\n\r\t]/gs
  let at = skip(/[\s,]*/y, text, from)
  let [json, depth, inString] = ['', 0, false]
  for (let mark = matchAt(marks, text, at); mark; mark = marks.exec(text)) {
    const [char] = mark
    json += text.slice(at, mark.index) + (inString && char < ' ' ? JSON.stringify(char).slice(1, -1) : char)
    at = marks.lastIndex
    if (char === '"') inString = !inString
    else if (!inString && '[{'.includes(char)) depth++
    else if (!inString && ']}'.includes(char) && --depth === 0) break
  }
  const value = readJson(json).value as Json | undefined
  return value === undefined ? undefined : { value, end: at }
}

function readBroken(text: string, from: number): Read {
  const last = matchAt(LAST_TAG, text, from)
  const end = last ? last.index + last[0].length : text.length
  const name = NAME.exec(text.slice(from, end))?.slice(1).find(Boolean) ?? ''
  return { calls: [{ name }], end }
}

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at
  return pattern.exec(text)
}

function skip(pattern: RegExp, text: string, at: number): number {
  return at + (matchAt(pattern, text, at)?.[0].length ?? 0)
}
