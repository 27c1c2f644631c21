import { expect, test } from 'vitest'
import { until } from '../../support/processes.ts'
import { call, DONE, editor, pick } from './editor.ts'

const ASK = { args: ['--mode', 'ask', '--sandbox', 'off'] }
const WRITE = call('write', { file_path: 'a.txt', content: 'a\n' })
const QUESTION = call('ask_user', { question: 'Which?', choices: ['Red', 'Blue'] })

test('"always" names the rule that it saves, and the next such call is not asked about', async () => {
  const e = await editor(ASK)
  e.answers.permission = () => pick('always')
  const touch = call('bash', { command: 'touch made' })
  await (await e.open()).prompt('Go.', touch, touch, DONE)
  expect(e.asked).toHaveLength(1)
  const [{ options, toolCall }] = e.asked
  expect(toolCall.content.map(({ content }) => content.text)).toEqual([
    '```sh\ntouch made\n```',
    expect.stringContaining('Why it asks: '),
  ])
  const { grants } = (await e.events()).find(({ type }) => type === 'approval/decided').data
  expect(options[1]).toMatchObject({ kind: 'allow_always', name: `Always allow ${grants.join(', ')} in this project` })
  expect(e.cards().map(({ status }) => status)).toEqual(['completed', 'completed'])
})

test.each([
  ['a rejection', () => pick('reject')],
  ['an unknown option', () => pick('yes')],
  ['an "always" that was not offered', () => pick('always')],
  ['a malformed answer', () => ({ outcome: 'once' })],
  ['a failed request', () => Promise.reject(new Error('no dialog'))],
])('%s never allows', async (_, answer) => {
  const e = await editor({ args: ['--ask', 'write(a.txt)'] })
  e.answers.permission = answer
  expect(await (await e.open()).prompt('Go.', WRITE, DONE)).toBe('end_turn')
  expect(e.asked[0].options.map(({ optionId }) => optionId)).toEqual(['once', 'reject'])
  expect(e.exists('a.txt')).toBe(false)
  expect(e.cards()).toMatchObject([{ status: 'failed', rawOutput: { code: 'DENIED' } }])
})

test('a cancelled permission request cancels the turn', async () => {
  const e = await editor(ASK)
  e.answers.permission = () => ({ outcome: { outcome: 'cancelled' } })
  expect(await (await e.open()).prompt('Go.', WRITE)).toBe('cancelled')
  expect([e.exists('a.txt'), e.model.requests.length]).toEqual([false, 1])
})

test('an approval that comes after a cancel does nothing', async () => {
  const e = await editor(ASK)
  let approve: (answer: unknown) => void
  e.answers.permission = () => new Promise((resolve) => (approve = resolve))
  const session = await e.open()
  const turn = session.prompt('Go.', WRITE)
  await until(() => approve)
  await session.cancel()
  expect(await turn).toBe('cancelled')
  approve(pick('once'))
  expect(await session.prompt('Well?', DONE)).toBe('end_turn')
  expect(e.exists('a.txt')).toBe(false)
})

test("a subagent's call shows, and is approved, in its parent's session", async () => {
  const e = await editor(ASK)
  e.answers.permission = () => pick('once')
  const session = await e.open()
  await session.prompt('Go.', call('subagent', { prompt: 'Write it.' }), WRITE, { text: 'Written.' }, DONE)
  const [parent, child] = e.cards()
  expect(e.asked).toMatchObject([{ sessionId: session.sessionId, toolCall: { toolCallId: child.toolCallId } }])
  expect(child).toMatchObject({ title: 'Subagent: Write a.txt', status: 'completed' })
  expect([parent.content[0].content.text, e.said(), e.read('a.txt')]).toEqual(['Written.', 'Done.', 'a\n'])
})

test('an approved plan changes the mode that the editor shows', async () => {
  const e = await editor()
  e.answers.permission = () => pick('once')
  const session = await e.open()
  await e.agent.request('session/set_mode', { sessionId: session.sessionId, modeId: 'plan' })
  await session.prompt('Go.', WRITE, call('exit_plan', { plan: '# Plan' }), DONE)
  expect(e.exists('a.txt')).toBe(false)
  expect(e.asked[0].toolCall).toMatchObject({ kind: 'switch_mode', content: [{ content: { text: '# Plan' } }, {}] })
  expect(e.of('current_mode_update').map(({ currentModeId }) => currentModeId)).toEqual(['plan', 'auto'])
})

test('a question is a form where the editor has forms', async () => {
  const e = await editor({ capabilities: { elicitation: { form: {} } } })
  e.answers.form = () => ({ action: 'accept', content: { answer: 'Green' } })
  await (await e.open()).prompt('Go.', QUESTION, DONE)
  expect(e.asked).toMatchObject([
    {
      message: 'Which?',
      toolCallId: e.cards()[0].toolCallId,
      requestedSchema: { properties: { choice: { enum: ['Red', 'Blue'] } } },
    },
  ])
  expect(e.sent()).toContain('The user answered: Green')
})

test('without forms, choices are options and an open question goes to the chat', async () => {
  const e = await editor()
  e.answers.permission = ({ options }) => pick(options.find(({ name }) => name === 'Blue').optionId)
  await (await e.open()).prompt('Go.', QUESTION, call('ask_user', { question: 'Why?' }), DONE)
  expect(e.asked).toHaveLength(1)
  expect(e.sent()).toMatch(/The user answered: Blue.*Ask it in your answer/)
})
