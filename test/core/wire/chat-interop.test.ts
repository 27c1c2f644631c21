import { LLMock } from '@copilotkit/aimock'
import { expect, onTestFinished, test } from 'vitest'
import { type Plugin, verify } from '../../../src/index.ts'
import { callTo, toolPlugin } from '../../support/plugins.ts'
import { typeErrors } from '../../support/wire-types.ts'
import { world } from '../../support/world.ts'
import { startModel } from './chat-wire.ts'

const PROTOCOLS = ['openai-chat', 'openai-responses']
const PIXEL = Buffer.from('R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7', 'base64')

function worldOn(protocol: string, baseUrl: string, plugins: Plugin[] = []) {
  const acme = { protocol, baseUrl, dialect: 'openai', vision: true, effort: 'low', maxTokens: 4096 }
  return world({ plugins, config: { model: 'acme/gpt-5', providers: { acme } } })
}

test.each(PROTOCOLS)('%s completes a turn with a tool against aimock', async (protocol) => {
  const mock = new LLMock({ host: '127.0.0.1', port: 0 })
  mock.onToolResult('call_1', { content: 'It is written.' })
  mock.onMessage('Write a note.', {
    toolCalls: [
      { id: 'call_1', name: 'write', arguments: JSON.stringify({ file_path: 'note.txt', content: 'Grüße' }) },
    ],
  })
  const url = await mock.start()
  onTestFinished(() => mock.stop())
  const w = await worldOn(protocol, `${url}/v1`)

  expect(await w.run('Write a note.', [])).toMatchObject({ answer: 'It is written.' })
  expect(w.read('note.txt')).toBe('Grüße')
  expect(await verify(w.store, (await w.session()).id)).toMatchObject({ ok: true })
})

test.each([
  ['openai-chat', 'Chat.ChatCompletionCreateParamsStreaming'],
  ['openai-responses', 'Responses.ResponseCreateParamsStreaming'],
])("%s bodies have the types of OpenAI's SDK", { timeout: 60_000 }, async (protocol, type) => {
  // Chat Completions as OpenAI speaks it has no reasoning to send back.
  const reasoning = protocol === 'openai-responses' ? 'Hm.' : undefined
  const model = await startModel([
    { reasoning, ...callTo('look') },
    { reasoning, text: 'A dot.' },
    { text: 'Once more.', ...callTo('read', { file_path: 'missing' }) },
    { text: 'Done.' },
  ])
  const w = await worldOn(protocol, model.url, [toolPlugin('look', { render: () => ({ content: 'Here.', images }) })])
  const session = await w.session()
  const images = [{ blob: await session.blobs.put(PIXEL), mediaType: 'image/gif' }]
  await session.run('Look.', { images })
  await w.run('Look again.', [])
  expect(model.violations).toEqual([])
  expect(model.requests[3]?.body.toString().match(/data:image\/gif;base64,/g)).toHaveLength(2)

  const bodies = model.requests.map(({ json }) => json)
  const errors = typeErrors("import type OpenAI from 'openai'", `OpenAI.${type}`, [
    ...bodies,
    { ...bodies[0], novel: 1 },
  ])
  expect(errors).toEqual([expect.stringMatching(/^body 4: .*novel/)])
})
