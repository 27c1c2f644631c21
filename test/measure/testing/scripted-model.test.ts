import { describe, expect, test } from 'vitest'
import { pairingViolation } from '../../../src/measure/testing/chat.ts'
import type { ScriptedModel } from '../../../src/measure/testing/index.ts'
import { ask, blocksOf, collect, failureOf, KEY, startModel } from '../../core/wire/chat-wire.ts'

const USER = { role: 'user', content: 'Go' }
const tool = (name: string): object => ({ type: 'function', function: { name } })
const result = (id: string): object => ({ role: 'tool', tool_call_id: id, content: '' })
const calling = (id: string, args = '{}'): object => ({
  role: 'assistant',
  content: '',
  tool_calls: [{ id, type: 'function', function: { name: 'ls', arguments: args } }],
})

function post({ url }: ScriptedModel, fields: object): ReturnType<typeof ask> {
  const body = { model: 'm', stream: true, tools: [tool('ls')], messages: [USER], ...fields }
  return ask(url, { body: [Buffer.from(JSON.stringify(body))] })
}

describe('a script', () => {
  test('streams reasoning, text, calls and usage', async () => {
    const text = 'A line\nwith 😀 that takes several deltas.'
    const calls = [
      { name: 'ls', arguments: { path: '.' } },
      { name: 'ls', arguments: '{"cut' },
    ]
    const usage = { input: 9, output: 4, cacheRead: 3 }
    const model = await startModel([{ reasoning: 'Hm', text, calls, usage, finish: 'length', delayMs: 1 }])
    const events = await collect(ask(model.url))
    expect(blocksOf(events).map((block) => block.text)).toEqual(['Hm', text, '{"path":"."}', '{"cut'])
    expect(events.at(-1)).toEqual({ type: 'finish', stop: 'length', usage })
    expect(model.violations).toEqual([])
  })

  test('that is a function hears of accepted requests only, after pushed replies', async () => {
    const model = await startModel((request, index) => ({ text: `${request.json.model} ${index}` }))
    model.push({ text: 'pushed' })
    await failureOf(post(model, { stream: false }))
    expect(blocksOf(await collect(ask(model.url)))[0]?.text).toBe('pushed')
    expect(blocksOf(await collect(ask(model.url)))[0]?.text).toBe('m 1')
    expect(model.requests).toHaveLength(3)
  })

  test('that runs out or throws fails the request for good', async () => {
    const throws = (): never => {
      throw new Error('oops')
    }
    const [empty, broken] = [await startModel(), await startModel(throws)]
    for (const { url } of [empty, broken]) {
      expect(await failureOf(ask(url))).toMatchObject({ status: 400, retryable: false })
    }
    expect(empty.violations).toEqual(['the script has no reply left for request 1'])
    expect(broken.violations).toEqual(['the script failed: oops'])
  })

  test.each(['Hello', { content: 'Hello' }])('that holds %j is told what a reply is', async (reply) => {
    const model = await startModel([reply as never])
    await failureOf(post(model, {}))
    expect(model.violations).toEqual([expect.stringMatching(/Hello.* is no reply.*text, reasoning, calls/)])
  })

  test('on the wire learns that the client hung up', async () => {
    let closed: Promise<void> | undefined
    const model = await startModel([
      (wire) => {
        closed = wire.closed
        wire.delta({ content: 'Hi' })
      },
    ])
    for await (const event of ask(model.url)) if (event.type === 'delta') break
    await closed
    expect(model.requests[0]?.closed).toBe(true)
  })

  test('gives call ids that no other model gives', async () => {
    const ids = [1, 2].map(async () => {
      const { url } = await startModel([{ calls: [{ name: 'ls' }] }])
      return blocksOf(await collect(ask(url)))[0]?.id
    })
    expect(new Set(await Promise.all(ids)).size).toBe(2)
  })
})

describe('the model refuses', () => {
  test.each<[object, RegExp]>([
    [{ messages: [USER, calling('a')] }, /has no result/],
    [{ messages: [USER, calling('a'), USER, result('a')] }, /has no result/],
    [{ messages: [USER, result('a')] }, /answers no open call/],
    [{ messages: [USER, calling('a'), result('a'), calling('a'), result('a')] }, /used twice/],
    [{ messages: [USER, calling(''), result('')] }, /has no id/],
    [{ messages: [USER, calling('a', '{"cut'), result('a')] }, /not a JSON object/],
    [{ messages: [USER, { role: 'assistant', content: '' }] }, /is empty/],
    [{ messages: [{ role: 'user', content: 'half \ud83d' }] }, /lone surrogate/],
    [{ messages: [null] }, /no known role/],
    [{ messages: [USER, calling('a'), result('a')], thinking: { type: 'enabled' } }, /must be passed back/],
    [{ stream: undefined }, /stream must be true/],
    [{ tools: [] }, /not empty/],
    [{ tools: [tool('a.b')] }, /does not match/],
    [{ tools: [tool('ls'), tool('ls')] }, /declared twice/],
  ])('invalid request %#', async (fields, why) => {
    const model = await startModel([{ text: 'Never.' }])
    expect(await failureOf(post(model, fields))).toMatchObject({ status: 400, message: expect.stringMatching(why) })
    expect(model.violations).toEqual([expect.stringMatching(why)])
  })

  test('a call that comes back without its reasoning', async () => {
    const model = await startModel([{ reasoning: 'Hm', calls: [{ name: 'ls', id: 'a' }] }, { text: 'Done.' }])
    await collect(post(model, {}))
    const back = (reasoning: string): ReturnType<typeof ask> =>
      post(model, { messages: [USER, { ...calling('a'), reasoning_content: reasoning }, result('a')] })
    expect((await failureOf(back(''))).message).toContain('must be passed back')
    expect(blocksOf(await collect(back('Hm')))[0]?.text).toBe('Done.')
  })

  test('a wrong key', async () => {
    const [other, ours] = [
      await startModel([], { apiKey: 'other' }),
      await startModel([{ text: 'Hi' }], { apiKey: KEY }),
    ]
    expect((await failureOf(ask(other.url))).code).toBe('AUTH')
    expect((await collect(ask(ours.url))).at(-1)?.type).toBe('finish')
    expect(ours.config.providers.scripted.apiKey).toBe(KEY)
  })
})

test('calls that are null pair up as no calls', () => {
  expect(
    pairingViolation([USER, { role: 'assistant', content: 'Hi', tool_calls: null as never }, USER]),
  ).toBeUndefined()
})
