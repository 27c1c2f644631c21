import { LLMock } from '@copilotkit/aimock'
import { expect, onTestFinished, test } from 'vitest'
import { verify } from '../../../src/index.ts'
import { typeErrors } from '../../support/wire-types.ts'
import { world } from '../../support/world.ts'
import { KEY, startModel } from './chat-wire.ts'

const READ = { name: 'read', arguments: { file_path: 'a.txt' } }

/** A world whose provider `claude` is a scripted Messages endpoint, beside the usual `scripted`. */
async function messagesWorld(model: string, effort?: string) {
  const claude = await startModel([], { protocol: 'anthropic', apiKey: KEY })
  const config = { model: `claude/${model}`, providers: { claude: { ...claude.config.providers.scripted, effort } } }
  const w = await world({ config })
  w.write('a.txt', 'quince\n')
  onTestFinished(() => expect(claude.violations).toEqual([]))
  const parts = (type: string) =>
    claude.requests
      .at(-1)
      .json.messages.flatMap(({ content }) => content)
      .filter((part) => part.type === type)
  return { w, claude, parts, thoughts: () => parts('thinking').map(({ thinking }) => thinking) }
}

test('a turn uses a tool, keeps its thinking over a resume, and verifies', async () => {
  const { w, claude, parts, thoughts } = await messagesWorld('claude-opus-5-5')
  claude.push({ reasoning: 'Read it.', calls: [READ] }, { reasoning: 'Say it.', text: 'Quince.' }, { text: 'Yes.' })
  expect(await w.run('What is in it?', [])).toMatchObject({ answer: 'Quince.' })
  expect(parts('tool_result')[0].content[0].text).toContain('quince')
  const { id } = await w.reopen()
  expect(await w.run('Sure?', [])).toMatchObject({ answer: 'Yes.' })
  expect(thoughts()).toEqual(['Read it.', 'Say it.'])
  const [first, second, third] = claude.requests.map(({ body }) => body.toString().slice(0, -2))
  expect([second.startsWith(first), third.startsWith(second)]).toEqual([true, true])
  expect(await verify(w.store, id)).toMatchObject({ ok: true })
  const type = 'Anthropic.MessageCreateParamsStreaming'
  expect(typeErrors("import type Anthropic from '@anthropic-ai/sdk'", type, [claude.requests[2].json])).toEqual([])
})

test.each([
  ['claude-opus-5-5', []],
  ['claude-sonnet-4-5', ['Read it.']],
])('after the system prompt changes, %s gets the thinking that it can take', async (model, kept) => {
  const { w, claude, thoughts } = await messagesWorld(model, 'high')
  claude.push({ reasoning: 'Read it.', calls: [READ] }, { text: 'Quince.' }, { text: 'Yes.' })
  await w.run('Go.', [])
  await w.reopen({ plugins: [{ name: 'more', apply: (ctx) => ctx.prompt.section({ id: 'more', text: 'Be kind.' }) }] })
  await w.run('Sure?', [])
  expect(claude.requests[2].json.system[0].text).toContain('Be kind.')
  expect(thoughts()).toEqual(kept)
})

test('thinking that held the key is dropped, since the log hides the key', async () => {
  const { w, claude, thoughts } = await messagesWorld('claude-opus-5-5')
  claude.push({ reasoning: `It is ${KEY}.`, calls: [READ] }, { text: 'Quince.' })
  expect(await w.run('Go.', [])).toMatchObject({ answer: 'Quince.' })
  expect(thoughts()).toEqual([])
})

test('a session changes provider both ways, and model', async () => {
  const { w, claude, parts, thoughts } = await messagesWorld('claude-opus-5-5')
  const session = await w.session()
  claude.push({ reasoning: 'Mine.', calls: [READ] }, { text: 'One.' }, { calls: [READ] }, { text: 'Three.' })
  await w.run('First.', [])
  session.configure({ model: 'scripted/model' })
  await w.run('Second.', [{ reasoning: 'Theirs.', calls: [{ ...READ, id: 'functions.read:0' }] }, { text: 'Two.' }])
  expect(w.model.requests[1].body.toString()).not.toContain('Mine.')
  session.configure({ model: 'claude/claude-sonnet-4-5' })
  expect(await w.run('Third.', [])).toMatchObject({ answer: 'Three.' })
  expect([thoughts(), parts('tool_result').length]).toEqual([['Mine.'], 3])
  expect(await verify(w.store, session.id)).toMatchObject({ ok: true })
})

test('a turn uses a tool against aimock', async () => {
  const mock = new LLMock({ host: '127.0.0.1', port: 0 })
  mock.on({ hasToolResult: true }, { content: 'It says quince.' })
  mock.on({ hasToolResult: false }, { toolCalls: [{ name: 'read', arguments: JSON.stringify(READ.arguments) }] })
  const baseUrl = await mock.start()
  onTestFinished(() => mock.stop())
  const providers = { mock: { protocol: 'anthropic', baseUrl, apiKey: KEY } }
  const w = await world({ config: { model: 'mock/claude-sonnet-4-5', providers } })
  w.write('a.txt', 'quince\n')
  expect(await w.run('What is in it?', [])).toMatchObject({ answer: 'It says quince.' })
  expect((await w.events('tool/result'))[0].data.content).toContain('quince')
})
