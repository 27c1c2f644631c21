import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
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
  expect([parent.content[0].content.text, e.said(), e.read('a.txt')]).toEqual([
    'Written.',
    'Done.\n\n```\nChanged 1 file: a.txt (new) · /diff 1\n```\n\n',
    'a\n',
  ])
})

test("a race's attempt is approved in the chat that started it", async () => {
  const e = await editor(ASK)
  e.answers.permission = () => pick('once')
  const session = await e.open()
  await session.prompt('/race --attempts 1 --until "test -e a.txt" Write it.', WRITE, DONE)
  expect(e.asked).toContainEqual(expect.objectContaining({ toolCall: expect.objectContaining({ kind: 'edit' }) }))
  expect(e.read('a.txt')).toBe('a\n')
})

test("the card of an attempt's call ends as the call does", async () => {
  const e = await editor(ASK)
  const picks = ['reject', 'once']
  e.answers.permission = () => pick(picks.shift())
  const other = call('write', { path: 'b.txt', content: '' })
  await (await e.open()).prompt('/race --attempts 1 --until "test -e a.txt" Write it.', other, WRITE, DONE)
  const ids = e.asked.map(({ toolCall }) => toolCall.toolCallId)
  expect(e.cards()).toMatchObject([
    { toolCallId: ids[0], status: 'failed' },
    { toolCallId: ids[1], status: 'completed' },
  ])
})

test('an approved plan changes the mode that the editor shows', async () => {
  const e = await editor()
  e.answers.permission = () => pick('once')
  const session = await e.open()
  await e.agent.request('session/set_mode', { sessionId: session.sessionId, modeId: 'plan' })
  await session.prompt('Go.', WRITE, call('exit_plan', { plan: '# Plan' }), DONE)
  expect(e.exists('a.txt')).toBe(false)
  expect(e.asked[0].toolCall).toMatchObject({ kind: 'switch_mode', content: [{ content: { text: '# Plan' } }, {}] })
  expect(e.said()).toContain('# Plan')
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

test('without forms, an editor that knows options only by kind gives the chosen answer', async () => {
  const e = await editor()
  e.answers.permission = ({ options, toolCall }) => {
    const kind = toolCall.title.includes('Accept answers "Green"') ? 'allow_once' : 'reject_once'
    return pick(options.findLast((option) => option.kind === kind).optionId)
  }
  const question = call('ask_user', { question: 'Which?', choices: ['Red', 'Green', 'Blue'] })
  await (await e.open()).prompt('Go.', question, DONE)
  expect(e.asked.map(({ options }) => options.map(({ name }) => name))).toEqual([
    ['Red', 'Next choice'],
    ['Green', 'Next choice'],
  ])
  expect(e.asked[0].toolCall.title).toContain('Which? · 1. Red · 2. Green · 3. Blue')
  expect(e.sent()).toContain('The user answered: Green')
})

test('without forms, an open question goes to the chat, as does one whose choices are all passed over', async () => {
  const e = await editor()
  e.answers.permission = () => pick('pass')
  await (await e.open()).prompt('Go.', QUESTION, call('ask_user', { question: 'Why?' }), DONE)
  expect(e.asked).toHaveLength(2)
  expect(e.sent().match(/Ask it in your answer/g)).toHaveLength(2)
})

test('the title names the rule that "always" saves, since an editor may not show the option\'s name', async () => {
  const e = await editor(ASK)
  await (await e.open()).prompt('Go.', call('bash', { command: 'touch made' }), DONE)
  const [{ toolCall, options }] = e.asked
  const [, rule] = /^Always allow (.+) in this project$/.exec(options[1].name)
  expect(toolCall.title).toContain(`"Always" saves: ${rule}`)
})

test("an approval's title holds all of a command, and first says that there is no sandbox", async () => {
  const e = await editor(ASK)
  e.write('sub/a.txt', '')
  const long = `echo ${'word '.repeat(600)}`
  await (await e.open()).prompt('Go.', call('bash', { command: `${long}\ntouch made`, workdir: 'sub' }), DONE)
  expect(e.asked[0].toolCall.title).toContain(`No sandbox · ${long}␊touch made · workdir: sub · Why it asks: `)
})

test('the first diff of an approval holds every hunk', async () => {
  const e = await editor(ASK)
  e.write('a.txt', `old\n${'same\n'.repeat(20)}old\n`)
  const edit = call('edit', { file_path: 'a.txt', old_string: 'old', new_string: 'new', replace_all: true })
  await (await e.open()).prompt('Go.', edit, DONE)
  const text = (word: string) => `${word}\nsame\nsame\nsame\n⋮ line 19\nsame\nsame\nsame\n${word}\n`
  expect(e.asked[0].toolCall.content[0]).toMatchObject({ oldText: text('old'), newText: text('new') })
  expect(e.said()).toBe('Done.')
})

test.each([
  ['several files', '*** Add File: b.txt\n+b\n*** Add File: c.txt\n+c', 'b.txt, c.txt', /\+b\n.*\+c\n/s],
  ['a deletion', '*** Delete File: a.txt', 'a.txt', /\+\+\+ \/dev\/null/],
])('a patch of %s does not pass for one edit, and is put in the chat', async (_, body, names, diff) => {
  const e = await editor(ASK)
  e.write('a.txt', 'a\n')
  await (await e.open()).prompt('Go.', call('apply_patch', { input: `*** Begin Patch\n${body}\n*** End Patch` }), DONE)
  const { title, content } = e.asked[0].toolCall
  expect([title, content[0].type, e.said()]).toEqual([
    expect.stringContaining(names),
    'content',
    expect.stringMatching(diff),
  ])
})

test("a plugin's call is approved by its fields, not as JSON", async () => {
  const world = await cliWorld()
  const source = `export const name = 'mine'
    export function apply(ctx) {
      ctx.tools.register({ name: 'post', description: 'Posts.', parameters: { type: 'object' }, execute: () => 'ok' })
    }`
  const e = await editor({ world, args: ['--ask', 'post', '--plugin', world.write('mine.mjs', source)] })
  await (await e.open()).prompt('Go.', call('post', { to: ['ada'], body: 'Hi,\n"you"' }), DONE)
  const { title, content } = e.asked[0].toolCall
  expect(content[0].content.text).toBe('```\nto:\n  - ada\nbody: |\n  Hi,\n  "you"\n```')
  expect(title).toMatch(/^post to:.*ada.*Hi,.*"you" · Why it asks/)
})
