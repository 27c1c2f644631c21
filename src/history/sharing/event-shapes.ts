// The rest of the program trusts an event's type, so one from elsewhere is checked against these first.
import { type EventType, isCoreType, TURN_REASONS } from '../../core/protocol/events.ts'
import type { JsonSchema } from '../../core/protocol/json.ts'
import { checkSchema, describeProblems } from '../../core/protocol/schema.ts'
import { MODES, PRESENTATIONS } from '../../core/protocol/settings.ts'

type Fields = Record<string, JsonSchema>

const object = (required: Fields, optional: Fields = {}): JsonSchema => ({
  type: 'object',
  required: Object.keys(required),
  properties: { ...required, ...optional },
})
const list = (items: JsonSchema): JsonSchema => ({ type: 'array', items })
const oneOf = (...values: string[]): JsonSchema => ({ enum: values })
const matching = (pattern: string): JsonSchema => ({ type: 'string', pattern })

/** An object whose other fields depend on its `kind`. */
const byKind = (kinds: Record<string, JsonSchema>): JsonSchema => ({
  ...object({ kind: oneOf(...Object.keys(kinds)) }),
  allOf: Object.entries(kinds).map(([kind, shape]) => ({
    if: { not: object({ kind: { const: kind } }) },
    else: shape,
  })),
})

const text = { type: 'string' }
const texts = list(text)
const flag = { type: 'boolean' }
const number = { type: 'number' }
const whole = { type: 'integer', minimum: 0, maximum: Number.MAX_SAFE_INTEGER }
const record = { type: 'object' }
const hash = matching('^[0-9a-f]{64}$')
const source = matching('^(user$|model$|tool:|file:|plugin:)')
const images = list(object({ blob: hash, mediaType: matching('^image/[\\w.+-]+$') }))
const stop = oneOf('end', 'calls', 'length', 'refusal', 'cancelled')
const usage = object(
  { input: number, output: number },
  { cacheRead: number, cacheWrite: number, reasoning: number, cost: number },
)
const spent = object({ provider: text, model: text }, { usage, partial: flag })
const input = { source, content: text }
const inputExtras = { images, topic: text, by: source }
const reason = oneOf(...TURN_REASONS)
const failure = { code: text, message: text }
const intents = list(
  object({ action: text, resource: text }, { via: text, aliases: texts, certain: text, leadsTo: text }),
)
const by = byKind({
  mode: object({ mode: oneOf(...MODES) }),
  rule: object({ rule: text, origin: text }),
  grant: object({ rule: text }),
  plugin: object({ plugin: text }),
  person: object({ channel: text }, { user: text }),
  nobody: record,
})
const card = object(
  {},
  {
    kind: text,
    label: text,
    verb: text,
    subject: text,
    file: text,
    line: whole,
    input: text,
    language: text,
    within: text,
    summary: text,
    text,
    omit: text,
  },
)
const permitSubject = { id: text, name: text, arguments: record, intents }
const block = byKind({
  text: object({ text }),
  reasoning: object({ text }),
  call: object({ id: text, name: text, arguments: text }, { malformed: text }),
})

const DATA: Record<EventType, JsonSchema> = {
  'session/start': object(
    { format: whole, id: text, cwd: text, version: text },
    { parent: text, ancestors: texts, forkOf: text, title: text, redacted: { const: true } },
  ),
  'session/settings': object(
    {
      model: text,
      mode: oneOf(...MODES),
      cwd: text,
      addDirs: texts,
      rules: object({ allow: texts, ask: texts, deny: texts }),
      gates: texts,
    },
    {
      effort: text,
      sandbox: oneOf('on', 'off'),
      tools: oneOf(...PRESENTATIONS),
      allowedTools: texts,
      safeguards: text,
    },
  ),
  'session/origin': object(
    { kind: oneOf('repair', 'fork', 'import'), from: text },
    { lost: list(object({ from: whole, to: whole })) },
  ),
  'inbox/queued': object({ ...input, id: whole, kind: oneOf('follow-up', 'steer', 'context') }, inputExtras),
  'inbox/removed': object({ ids: list(whole), by: source }, { reason: text }),
  'turn/start': object({ turn: whole }, { input: whole }),
  'turn/stop': object({ reason }, failure),
  'turn/end': object({ turn: whole, reason }, failure),
  'step/start': object({ step: whole }),
  'step/end': object({ step: whole }),
  'user/message': object(input, { ...inputExtras, input: whole }),
  'request/header': object({
    spec: object(
      { provider: text, model: text, protocol: text, revision: whole },
      {
        dialect: text,
        effort: text,
        maxTokens: number,
        temperature: number,
        vision: flag,
        toolCalls: flag,
        cacheKey: text,
        body: record,
      },
    ),
    system: list(object({ id: text, source, text })),
    tools: list(object({ name: text, source, description: text, parameters: record })),
    reason: text,
  }),
  'request/sent': object(
    { n: whole, attempt: whole, bytes: whole, sha256: hash },
    { lost: { const: true }, purpose: text, input: object({ source, prompt: text }, { before: whole }) },
  ),
  'request/failed': object(failure, {
    status: number,
    purpose: text,
    spent,
  }),
  'request/answered': object({ n: whole, provider: text, model: text, stop }, { usage, purpose: text }),
  'compaction/prune': object({ results: list(object({ seq: whole, content: text })), source }, { reason: text }),
  'compaction/summary': object({ ...input, before: whole, keep: list(whole) }),
  'assistant/chunk': object({ parts: list(object({ index: whole, kind: oneOf('text', 'reasoning', 'call'), text })) }),
  'assistant/message': object({ provider: text, model: text, blocks: list(block), stop }, { usage, spent }),
  'tool/call': object(
    { callId: text, name: text, arguments: record },
    { written: object({ name: text, arguments: record }), parent: text, card },
  ),
  'approval/asked': object(
    { callId: text, reason: text, by },
    { intents, preview: object({ kind: oneOf('command', 'diff', 'plan', 'text'), text }), grants: texts },
  ),
  'approval/decided': object(
    { callId: text, answer: oneOf('once', 'always', 'reject'), by },
    { feedback: text, grants: texts },
  ),
  'tool/dispatched': object({ callId: text, by }, { intents, resumable: flag }),
  'tool/result': object(
    { callId: text, name: text, isError: flag, content: text },
    { images, code: text, termination: text, parent: text, target: text, details: record, card, by, intents },
  ),
  'permit/asked': object({ ...permitSubject, reason: text, by, grants: texts }, { parent: text, card }),
  'permit/decided': object(
    { ...permitSubject, verdict: oneOf('allow', 'deny', 'undecided') },
    { card, parent: text, by, reason: text, answer: oneOf('once', 'always', 'reject'), feedback: text, grants: texts },
  ),
}

/** The latest time that a `Date` can hold. */
const LAST_TIME = 8.64e15
const ENVELOPE = object({ seq: whole, time: { ...whole, maximum: LAST_TIME }, type: text, data: {} })

/** Why `value` is not an event that this version knows, if it is not. */
export function faultOfShape(value: unknown): string | undefined {
  const outer = checkSchema(ENVELOPE, value)
  if (outer.length > 0) return `in an event, ${describeProblems(outer)}`
  const { type, data, ignorable } = value as { type: string; data: unknown; ignorable?: unknown }
  if (type.startsWith('plugin:')) return ignorable === true ? undefined : "a plugin's event must be ignorable"
  if (!isCoreType(type)) return 'an event has a type that only a newer version knows'
  if (ignorable !== undefined) return `${type} cannot be ignorable`
  const inner = checkSchema(DATA[type as EventType], data)
  return inner.length > 0 ? `in ${type}, ${describeProblems(inner)}` : undefined
}
