import { onTestFinished } from 'vitest'
import type { ModelError } from '../../../src/core/protocol/errors.ts'
import type { StreamEvent } from '../../../src/core/protocol/requests.ts'
import { openaiChat } from '../../../src/core/wire/codecs.ts'
import { streamResponse, type TransportRequest } from '../../../src/core/wire/transport.ts'
import { type ScriptedModel, scriptedModel } from '../../../src/measure/testing/index.ts'

export const KEY = 'sk-test-0123456789'

/** A scripted model that closes when the test ends. */
export async function startModel(...args: Parameters<typeof scriptedModel>): Promise<ScriptedModel> {
  const model = await scriptedModel(...args)
  onTestFinished(() => model.close())
  return model
}

/** The events of a small, valid request to the server at `baseUrl`. */
export function ask(baseUrl: string, overrides: Partial<TransportRequest> = {}): AsyncGenerator<StreamEvent> {
  const parts = ['{"model":"m","stream":true,"messages":[', '{"role":"user","content":"Grüß dich"}', ']}']
  return streamResponse({
    route: { url: baseUrl + openaiChat.path, headers: openaiChat.headers(KEY) },
    body: parts.map((part) => Buffer.from(part)),
    signal: new AbortController().signal,
    decoder: openaiChat.decoder(),
    provider: 'acme',
    keyHint: 'ACME_API_KEY',
    env: {},
    ...overrides,
  })
}

export async function collect(stream: AsyncIterable<StreamEvent>): Promise<StreamEvent[]> {
  const events: StreamEvent[] = []
  for await (const event of stream) events.push(event)
  return events
}

/** What `stream` throws. It must throw. */
export async function failureOf(stream: AsyncIterable<StreamEvent>): Promise<ModelError> {
  try {
    await collect(stream)
  } catch (error) {
    return error as ModelError
  }
  throw new Error('The stream did not fail.')
}

/** A chunk that holds one delta. */
export function chunk(delta: object, reason: string | null = null): object {
  return { choices: [{ index: 0, delta, finish_reason: reason }] }
}

export function sse(...frames: (object | string)[]): string {
  return frames.map((frame) => `data: ${typeof frame === 'string' ? frame : JSON.stringify(frame)}\n\n`).join('')
}

/** The events that the decoder makes of `frames`, up to the end of the stream. */
export function decode(...frames: (object | string)[]): StreamEvent[] {
  const decoder = openaiChat.decoder()
  const data = frames.map((frame) => (typeof frame === 'string' ? frame : JSON.stringify(frame)))
  return [...data.flatMap((each) => decoder.push({ data: each })), ...decoder.end()]
}

export interface SeenBlock {
  kind: string
  text: string
  id?: string
  name?: string
  replay?: unknown
}

/** The blocks that `events` describe. It throws if they break the order of start, deltas and end. */
export function blocksOf(events: readonly StreamEvent[]): SeenBlock[] {
  const blocks: SeenBlock[] = []
  const open = new Map<number, SeenBlock>()
  for (const event of events) {
    if (event.type === 'connected' || event.type === 'finish') continue
    if (event.type === 'block-start') {
      if (event.index !== blocks.length) throw new Error('A block starts out of order.')
      const block = { kind: event.kind, text: '' }
      blocks.push(block)
      open.set(event.index, block)
      continue
    }
    if (event.type === 'working') continue
    const block = open.get(event.index)
    if (!block) throw new Error('An event is for a block that is not open.')
    if (event.type === 'delta') {
      if (!event.text) throw new Error('A delta is empty.')
      block.text += event.text
    } else {
      Object.assign(block, { id: event.id, name: event.name, replay: event.replay })
      open.delete(event.index)
    }
  }
  if (open.size > 0) throw new Error('A block never ends.')
  return blocks
}
