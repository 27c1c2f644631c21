import { execFileSync } from 'node:child_process'
import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { held } from '../../support/conversation.ts'
import { drawn, PNG } from '../../support/images.ts'
import { sleepers, until } from '../../support/processes.ts'
import { call, DONE, editor, pick } from './editor.ts'

const FULL = { args: ['--mode', 'full'] }

test('the official client drives a task with an approval and a cancel', async () => {
  const e = await editor({ args: ['--mode', 'ask', '--sandbox', 'off'] })
  const path = e.write('a.txt', 'one\ntwo\nthree\n')
  const sleeper = sleepers()
  e.answers.permission = () => pick('once')
  const session = await e.open()
  const turn = session.prompt(
    'Fix it.',
    {
      reasoning: 'It needs an edit.',
      text: 'Editing.',
      ...call('edit', { file_path: 'a.txt', old_string: 'two', new_string: '2' }),
    },
    call('bash', { command: `echo running; ${sleeper.command}` }),
  )
  await sleeper.started(1)
  await until(() => e.cards()[1]?.content?.[0].content.text === '```\nrunning\n```')
  expect(e.cards()[1]).toMatchObject({ kind: 'execute', status: 'in_progress' })
  await session.cancel()

  expect(await turn).toBe('cancelled')
  expect(sleeper.alive()).toEqual([])
  expect(e.read('a.txt')).toBe('one\n2\nthree\n')
  const diff = { type: 'diff', path, oldText: 'one\ntwo\nthree\n', newText: 'one\n2\nthree\n' }
  expect(e.asked[0].toolCall.content[0]).toEqual(diff)
  expect(e.cards()).toMatchObject([
    { title: 'Edit a.txt', kind: 'edit', status: 'completed', content: [diff], locations: [{ path, line: 2 }] },
    { status: 'failed', rawOutput: { code: 'ABORTED', termination: 'killed' } },
  ])
  expect([e.said('agent_thought_chunk'), e.said()]).toEqual([
    'It needs an edit.',
    'Editing.\n\n```\nChanged 1 file: a.txt · /diff 1\n```\n\n',
  ])
  expect(await session.prompt('Go on.', DONE)).toBe('end_turn')
  const decided = (await e.events()).find(({ type }) => type === 'approval/decided')
  expect(decided.data.by).toEqual({ kind: 'person', channel: 'acp' })
  expect((await e.cli('verify', 'last')).code).toBe(0)
})

test('text arrives while the model streams, and a cancel also stops the prompt that waits', async () => {
  const e = await editor()
  const session = await e.open()
  const first = session.prompt('Talk.', (wire) => wire.delta({ content: 'So far' }))
  await until(() => e.said() === 'So far')
  const second = session.prompt('And more.')
  await session.cancel()
  expect([await first, await second, e.said()]).toEqual(['cancelled', 'cancelled', 'So far'])
  expect(e.model.requests).toHaveLength(1)
})

test('a cancel right behind its prompt is not lost', async () => {
  const e = await editor()
  const session = await e.open()
  const turn = session.prompt('Talk.', () => {})
  await session.cancel()
  expect(await turn).toBe('cancelled')
})

test('a new file, distant hunks and a missing last newline show as old and new text', async () => {
  const e = await editor(FULL)
  const middle = Array.from({ length: 20 }, (_, n) => `${n}\n`).join('')
  const long = 'line\n'.repeat(5000)
  e.write('b.txt', `x\n${middle}x`)
  const session = await e.open()
  await session.prompt(
    'Go.',
    call('write', { file_path: 'new.txt', content: long }),
    call('edit', { file_path: 'b.txt', old_string: 'x', new_string: 'y', replace_all: true }),
    call('write', { file_path: 'new.txt', content: 'short\n' }),
    DONE,
  )
  const [created, edited, rewritten] = e.cards()
  expect(created.content).toMatchObject([{ oldText: null, newText: long }])
  expect(edited.content).toMatchObject([
    { oldText: 'x\n0\n1\n2\n⋮ line 19\n17\n18\n19\nx', newText: 'y\n0\n1\n2\n⋮ line 19\n17\n18\n19\ny' },
  ])
  expect(edited.locations.map(({ line }) => line)).toEqual([1, 22])
  expect(rewritten.content[0].content.text).toMatch(/^```diff\n.*\[diff cut: /s)
})

test('the todo list is the plan, and usage follows each reply', async () => {
  const e = await editor()
  const todos = [{ content: 'Look', status: 'in_progress' }]
  await (await e.open()).prompt('Plan it.', call('todo', { todos }), { ...DONE, usage: { input: 900, output: 100 } })
  expect(e.of('plan')).toMatchObject([{ entries: [{ ...todos[0], priority: 'medium' }] }])
  const usage = e.of('usage_update').at(-1)
  expect(usage).toMatchObject({ used: 1000, size: expect.any(Number) })
  expect(usage.cost?.amount).toBe(JSON.parse((await e.cli('stats', 'last', '--json')).stdout).total.cost)
})

test('the cost is still given after a cancel, with a mark', async () => {
  const e = await editor({ args: ['-m', 'deepseek/deepseek-flash'] })
  const session = await e.open()
  const first = session.prompt('Talk.', (wire) => wire.delta({ content: 'So far' }))
  await until(() => e.said() === 'So far')
  await Promise.all([session.cancel(), first])
  await session.prompt('Again.', { ...DONE, usage: { input: 900, output: 100 } })
  const { cost, _meta } = e.of('usage_update').at(-1)
  expect([cost.amount > 0, _meta]).toEqual([true, { reprise: { atLeast: true } }])
})

test('images, embedded text and linked files reach the model, within the read rules', async () => {
  const e = await editor({ args: ['--deny', 'read(secret.txt)', '-m', 'deepseek/deepseek-flash'] })
  const uri = (file: string, content: string) => pathToFileURL(e.write(file, content)).href
  await (await e.open()).prompt(
    [
      { type: 'text', text: 'Compare' },
      { type: 'resource_link', name: 'my notes', uri: `${uri('my notes.txt', 'first-line\nsecond-line\n')}#L2:2` },
      { type: 'resource_link', name: 'secret', uri: uri('secret.txt', 'hunter2') },
      { type: 'resource', resource: { uri: uri('open.txt', 'as-saved'), text: 'unsaved @open.txt' } },
      { type: 'image', mimeType: 'image/jpeg', data: PNG.toString('base64') },
      { type: 'image', mimeType: 'image/png', data: drawn(4000, 10).toString('base64') },
    ],
    DONE,
  )
  expect(e.sent()).toMatch(/second-line/)
  expect(e.sent()).toMatch(/unsaved @open.txt/)
  expect(e.sent()).not.toMatch(/first-line|hunter2|as-saved/)
  expect(e.said()).toContain('@secret.txt was not attached')
  const prompt = (await e.events()).find(({ type, data }) => type === 'user/message' && data.images)
  expect(prompt.data.images).toMatchObject([{ mediaType: 'image/png' }, { mediaType: 'image/png' }])
  expect(e.sent()).toContain('[Image 2: 4000x10 pixels, shown as image/png at 2000x5]')
  const title = 'Compare @"my notes.txt":2-2 @secret.txt open.txt'
  expect(e.of('session_info_update')).toMatchObject([{ title }])
  expect((await e.agent.request('session/list', {})).sessions).toMatchObject([{ title }])
})

test('a prompt that cannot be sent is refused with its cause, and stores nothing', async () => {
  const e = await editor()
  const session = await e.open()
  const refused = (cause: string) => ({
    code: -32602,
    data: { code: 'USAGE' },
    message: expect.stringContaining(cause),
  })
  const media = { mimeType: 'image/png', data: 'AAAA' }
  await expect(session.prompt(' ')).rejects.toMatchObject(refused('empty'))
  await expect(session.prompt([{ type: 'image', ...media }])).rejects.toMatchObject(refused('not a PNG'))
  await expect(session.prompt([{ type: 'audio', ...media }])).rejects.toMatchObject(refused('no audio'))
  expect(await e.store.list()).toEqual([])
})

test('commands and skills are announced and run', async () => {
  const e = await editor()
  e.write('.agents/commands/greet.md', 'Say hello to $ARGUMENTS.')
  e.write('.agents/skills/tidy/SKILL.md', '---\nname: tidy\ndescription: Tidies up.\n---\nTidy.')
  const session = await e.open()
  const { availableCommands } = await until(() => e.of('available_commands_update')[0])
  const names = availableCommands.map(({ name }) => name)
  expect(names).toEqual(expect.arrayContaining('help mode rewind undo diff reload compact greet tidy'.split(' ')))
  expect(names.filter((name) => /^(new|clear|resume|login|quit|exit)$/.test(name))).toEqual([])
  await session.prompt('/greet Ada', DONE)
  expect(e.sent()).toContain('Say hello to Ada.')
})

test('/diff, /undo and /redo work on the last turn, and the model is not asked', async () => {
  const e = await editor(FULL)
  e.write('a.txt', 'old\n')
  const session = await e.open()
  await session.prompt('Go.', call('edit', { file_path: 'a.txt', old_string: 'old', new_string: 'new' }), DONE)
  expect(e.said()).toContain('Changed 1 file: a.txt · /diff 1')
  expect(await session.prompt('/diff')).toBe('end_turn')
  expect(e.said()).toMatch(/```diff\n.*a\.txt.*-old\n\+new/s)
  await session.prompt('/undo')
  expect([e.read('a.txt'), e.said()]).toEqual(['old\n', expect.stringContaining('Undid the changes to a.txt')])
  await session.prompt('/redo')
  await session.prompt('/stats')
  expect([e.read('a.txt'), e.said()]).toEqual(['new\n', expect.stringMatching(/^Requests +2$/m)])
  expect(e.model.requests).toHaveLength(2)
})

const text = (words: string) => ({ type: 'text', text: words }) as const
const RULES = 'Sharing `AGENTS.md`:\n\n---\nBe brief.\n---'

test.each([
  ['text before it', [text(RULES)], []],
  ['text in tags', [text('<rules>Be brief.</rules>')], []],
  ['text on both sides', [text(RULES)], [text('Diagnostics for `a.ts`:\n\nNone.')]],
  ['a resource', [{ type: 'resource', resource: { uri: 'rules:AGENTS.md', text: 'Be brief.' } } as const], []],
])('what was typed is the title and the command, though the editor sends %s', async (_, before, after) => {
  const e = await editor(FULL)
  const session = await e.open()
  await session.prompt(
    [...before, text('Make a file.'), ...after],
    call('write', { file_path: 'a', content: '' }),
    DONE,
  )
  const title = expect.stringMatching(/^Make a file\./)
  expect(e.of('session_info_update')).toMatchObject([{ title }])
  expect((await e.agent.request('session/list', {})).sessions).toMatchObject([{ title }])
  expect(e.sent()).toContain('Be brief.')
  await session.prompt([...before, text('/undo'), ...after])
  expect([e.exists('a'), e.model.requests.length]).toEqual([false, 2])
})

test('a chat follows a command into another session, which can be loaded', async () => {
  const e = await editor({ args: ['--mode', 'ask'] })
  e.answers.permission = () => pick('once')
  const session = await e.open()
  await session.prompt('First.', DONE)
  await session.prompt('Second.', DONE)
  await session.prompt('/rewind 2 conversation')
  const [, id] = /This chat goes on in session (\w+)/.exec(e.said())
  await session.prompt('Third.', call('write', { file_path: 'a.txt', content: 'a\n' }), { text: 'Written.' })
  expect([
    e.read('a.txt'),
    e.said().endsWith('Written.\n\n```\nChanged 1 file: a.txt (new) · /diff 2\n```\n\n'),
    e.sent().includes('Second.'),
  ]).toEqual(['a\n', true, false])
  expect(e.updates.filter(({ sessionId }) => sessionId !== session.sessionId)).toEqual([])
  await e.load(id)
  expect(e.said('user_message_chunk')).toBe('First.Third.')
})

test("the editor's id follows its chat after a restart, and each session that it left is listed", async () => {
  const first = await editor()
  const { sessionId: chat, prompt } = await first.open()
  for (const text of ['First.', 'Second.']) await prompt(text, DONE)
  await prompt('/rewind 2 conversation')
  await prompt('Third.', DONE)
  await prompt('/fork')
  await prompt('Fourth.', DONE)
  await first.quit()

  const e = await editor({ world: first.world })
  const listed = async () => (await e.agent.request('session/list', {})).sessions.map(({ sessionId }) => sessionId)
  async function pastOf(id: string) {
    e.updates.length = 0
    await e.load(id)
    return e
      .of('user_message_chunk')
      .flatMap(({ sessionId, content }) => (sessionId === id ? content.text : []))
      .join('')
  }
  const ids = await listed()
  expect(ids).toEqual([chat, expect.any(String), `${chat}~1`])
  const pasts = []
  for (const id of ids) pasts.push(await pastOf(id))
  expect(pasts).toEqual(['First.Third.Fourth.', 'First.Third.', 'First.Second.'])
  await (await e.load(`${chat}~1`)).prompt('/fork')
  expect(await listed()).toContain(`${chat}~2`)
  await (await e.load(chat, 'session/resume')).prompt('Fifth.', DONE)
  expect(e.sent()).toContain('Fourth.')
})

test('a chat that went into a worktree is loaded there', async () => {
  const e = await editor(FULL)
  e.write('a.txt', 'a')
  for (const args of ['init -q', 'add .', '-c user.name=t -c user.email=t@example.test commit -qm a'])
    execFileSync('git', args.split(' '), { cwd: e.cwd })
  const session = await e.open()
  await session.prompt('First.', DONE)
  await session.prompt('/fork --worktree')
  await (await e.load(session.sessionId)).prompt('Go.', call('write', { file_path: 'b.txt', content: 'b' }), DONE)
  expect([e.exists('b.txt'), e.said()]).toEqual([false, expect.stringContaining('b.txt (new)')])
})

test('a deny rule holds for what the editor embeds, in any form and under any name', async () => {
  const e = await editor({ args: ['--deny', 'read(private/**)', '-m', 'deepseek/deepseek-flash'] })
  symlinkSync(e.write('private/a.txt', 'saved'), join(e.cwd, 'link'))
  const uri = (file: string) => pathToFileURL(join(e.cwd, file)).href
  const data = PNG.toString('base64')
  await (await e.open()).prompt(
    [
      text('Sharing `private/shared.txt`:\n\nhunter2'),
      text('<attachment filepath="private/tagged.txt">hunter2</attachment>'),
      text('Look.'),
      ...['private/a.txt', 'private/unsaved.txt', 'link'].map(
        (file) => ({ type: 'resource', resource: { uri: `${uri(file)}#L1:2`, text: 'hunter2' } }) as const,
      ),
      { type: 'resource', resource: { uri: uri('private/b.png'), blob: data } },
      { type: 'image', uri: uri('private/c.png'), mimeType: 'image/png', data },
      { type: 'resource', resource: { uri: uri('open.txt'), text: 'harmless' } },
    ],
    DONE,
  )
  expect(e.sent()).toContain('harmless')
  expect(e.sent() + JSON.stringify(await e.events())).not.toMatch(/hunter2|image\/png/)
  expect(e.said().match(/was not attached: a rule denies reading it/g)).toHaveLength(7)
})

test('a command that the editor has its own way for is refused, and a leading ! is only text', async () => {
  const e = await editor()
  const session = await e.open()
  for (const text of ['/new', '/clear'])
    await expect(session.prompt(text)).rejects.toThrow(/^USAGE: there is no command/)
  await session.prompt('!important', DONE)
  expect(e.sent()).toContain('!important')
})

test("a plugin's immediate command is shown and starts no turn, and cannot take a built-in one's name", async () => {
  const world = await cliWorld()
  const source = `export const name = 'mine'
    export function apply(ctx) {
      for (const name of ['hello', 'undo'])
        ctx.commands.register({ name, description: '', immediate: 'always', run: (args) => 'Hello, ' + args })
    }`
  const e = await editor({ world, args: ['--plugin', world.write('mine.mjs', source)] })
  const session = await e.open()
  await session.prompt('/hello Ada')
  await session.prompt('/undo')
  expect(e.said()).toMatch(/Hello, Ada.*There is nothing to undo/s)
  expect(await e.store.list()).toEqual([])
})

test('limits and refusals have their stop reasons, and a failure is an error that leaves the session usable', async () => {
  const e = await editor({ args: ['--max-steps', '1'] })
  const session = await e.open()
  expect(await session.prompt('Go.', call('glob', { pattern: '*' }))).toBe('max_turn_requests')
  expect(e.said()).toContain('STEP_LIMIT: the turn reached its limit of 1 step')
  expect(await session.prompt('Go.', { text: 'No', finish: 'content_filter' })).toBe('refusal')
  await expect(session.prompt('Go.', { status: 400, message: 'bad shape' })).rejects.toMatchObject({
    message: expect.stringMatching(/^INVALID_REQUEST: .*bad shape/),
    data: { code: 'INVALID_REQUEST' },
  })
  await expect(session.prompt('Go.', { status: 401 })).rejects.toMatchObject({ code: -32000, data: { code: 'AUTH' } })
  expect(await session.prompt('Go.', DONE)).toBe('end_turn')
})

test('an answer that stays cut off stops with max_tokens', async () => {
  const e = await editor()
  const cut = Array.from({ length: 10 }, (_, n) => ({ text: `Part ${n}`, finish: 'length' }))
  expect(await (await e.open()).prompt('Go.', ...cut)).toBe('max_tokens')
})

test('/btw is answered while a turn runs, and a prompt that waits for the turn waits for it too', async () => {
  const e = await editor(FULL)
  const session = await e.open()
  const [main, late] = [held('Working'), held('Later')]
  const turn = session.prompt('Go.', main.reply)
  await until(() => e.said().includes('Working'))
  expect(await session.prompt('/btw why?', { text: 'Because.' })).toBe('end_turn')
  expect(e.said()).toContain('By the way: why?\n\nBecause.')
  const aside = session.prompt('/btw when?', late.reply)
  await until(() => e.model.requests.length === 3)
  const next = session.prompt('Next.', DONE)
  main.release()
  expect(await turn).toBe('end_turn')
  late.release()
  expect(await Promise.all([aside, next])).toEqual(['end_turn', 'end_turn'])
  expect(e.sent()).toContain('Next.')
  expect(e.sent()).not.toContain('Because.')
})
