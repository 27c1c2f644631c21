import { expect, test } from 'vitest'
import { verify } from '../../../src/index.ts'
import { calling, held, talk, writing } from '../../support/conversation.ts'

test('a session in which nothing was said is never stored', async () => {
  const t = await talk()
  await t.c.submit('/mode plan')
  await t.c.submit('/reload')
  await t.c.submit('/stats')
  expect(t.c.status.mode).toBe('plan')
  expect(await t.store.list()).toEqual([])
  await t.say('Hi.', { text: 'Hello.' })
  expect(await t.store.list()).toMatchObject([{ id: t.c.status.id, title: 'Hi.' }])
  expect((await verify(t.store, t.c.status.id)).ok).toBe(true)
})

test('output that spills after a draft was stored can be read without asking', async () => {
  const t = await talk({ mode: 'ask', rules: { allow: ['bash(seq *)'] } }, (place) =>
    place.write('AGENTS.md', 'Be kind.'),
  )
  expect((await t.c.loaded()).instructions).toEqual(['AGENTS.md'])
  await t.say('Count.', calling('bash', { command: 'seq 1 20000' }), { text: 'Done.' })
  const spill = /saved in (\S+)/.exec(t.c.transcript.entries.find(({ kind }) => kind === 'call').result.content)[1]
  await t.say('Read it.', calling('read', { file_path: spill, limit: 2 }), { text: 'Done.' })
  expect(t.c.transcript.entries.findLast(({ kind }) => kind === 'call').result.isError).toBe(false)
})

test('the transcript of a log that is read back equals the live one', async () => {
  const t = await talk({}, (place) => place.write('.reprise/commands/greet.md', 'Say hello to $ARGUMENTS'))
  const todos = [{ content: 'Write', status: 'in_progress' }]
  await t.say(
    'Go.',
    { status: 500, headers: { 'retry-after': '0' } },
    { reasoning: 'Hmm.', text: 'First.', calls: [{ name: 'todo', arguments: { todos } }] },
    calling('bash', { command: 'echo out' }),
    { text: 'Done.', usage: { input: 1000, output: 10, cacheRead: 900 } },
  )
  await t.say('!echo mine; exit 3')
  await t.say('/greet Ada', { text: 'Hello.' })
  expect(t.lines()).toEqual([
    'user: Go.',
    expect.stringMatching(/^note: Tried again after SERVER: /),
    'reasoning: Hmm.',
    'text: First.',
    'call: todo',
    'call: bash',
    'text: Done.',
    'shell: echo mine; exit 3',
    'user: /greet Ada',
    'text: Hello.',
  ])
  expect(JSON.stringify(t.model.requests.at(-1).json)).toMatch(/exited with code 3.*mine.*Say hello to Ada/)
  const again = await t.reread()
  const plain = ({ entries }) => entries.map(({ revision: _, ...entry }) => entry)
  expect(plain(again)).toEqual(plain(t.c.transcript))
  expect(again.entries.every(({ done }) => done)).toBe(true)
  expect(again.tally.todos).toEqual(todos)
})

test('the cost holds a reply while its call still waits for approval', async () => {
  const model = 'deepseek/deepseek-flash'
  const t = await talk({ mode: 'ask' })
  const c = await t.open({ model, env: { DEEPSEEK_API_KEY: 'sk-test-0123456789', DEEPSEEK_BASE_URL: t.model.url } })
  t.model.push({ text: 'Hello.' }, writing('a.txt', 'one'))
  await c.submit('Hi.')
  await t.until(() => expect(c.status).toMatchObject({ busy: false, cost: expect.any(Number) }))
  const { cost } = c.status
  await c.submit('Write.')
  await t.until(() => expect(c.status.prompt?.kind).toBe('approval'))
  await t.until(() => expect(c.status.cost).toBeGreaterThan(cost))
})

test('an undo of changes that cancel out says that no file was restored', async () => {
  const t = await talk()
  await t.say('Go.', writing('a.txt', 'one'), calling('bash', { command: 'rm a.txt' }), { text: 'Done.' })
  await t.c.submit('/undo')
  await t.until(() => expect(t.lines()).toContain('note: The undo changed no file'))
})

test('steering joins the turn, a follow-up waits for its own, and both show as queued until then', async () => {
  const t = await talk()
  const first = held('One.')
  t.model.push(first.reply, { text: 'Two.' }, { text: 'Three.' })
  await t.c.submit('Start.')
  await t.until(() => expect(t.lines()).toContain('text: One.'))
  await t.c.submit('Later.', { followUp: true })
  await t.c.submit('Now.')
  expect(t.c.transcript.queued.map(({ kind }) => kind)).toEqual(['follow-up', 'steer'])
  first.release()
  await t.rest()
  const said = t.c.transcript.entries.filter(({ kind }) => kind === 'user')
  expect(said.map(({ text, turn }) => `${turn} ${text}`)).toEqual(['1 Start.', '1 Now.', '2 Later.'])
  expect(t.c.transcript.queued).toEqual([])
})

test('a stop keeps the partial answer, gives back what was queued, and /continue takes the turn up', async () => {
  const t = await talk()
  t.model.push(held('Half').reply)
  await t.c.submit('Start.')
  await t.until(() => expect(t.lines()).toContain('text: Half'))
  await t.c.submit('Also this.')
  await expect(t.c.submit('/undo')).rejects.toMatchObject({ code: 'BUSY' })
  expect(t.c.stop().map(({ content }) => content)).toEqual(['Also this.'])
  await t.rest()
  expect(t.lines()).toEqual(['user: Start.', 'text: Half', 'note: Interrupted'])
  await t.say('/continue', { text: 'The rest.' })
  expect(t.lines().at(-1)).toBe('text: The rest.')
  expect(await t.say('/continue')).toMatchObject([{ text: 'Nothing was cut short.' }])
})

test('a stop ends a ! command, and keeps its output', async () => {
  const t = await talk()
  await t.c.submit('!echo begun; sleep 600')
  await t.until(() => expect(t.c.transcript.entries[0].output).toBe('begun\n'))
  t.c.stop()
  await t.rest()
  expect(t.c.transcript.entries).toMatchObject([{ output: 'begun\n', ending: 'was stopped', done: true }])
})

test('only a valid answer to the prompt that waits settles it', async () => {
  const t = await talk({ mode: 'ask' })
  t.model.push(writing('a.txt', 'a'), writing('b.txt', 'b'), { text: 'Done.' })
  await t.c.submit('Write.')
  await t.until(() => expect(t.c.status.prompt).toMatchObject({ kind: 'approval', preview: { kind: 'diff' } }))
  const { id } = t.c.status.prompt
  expect(() => t.c.answer(id, { answer: 'yes' })).toThrow('once, always, reject')
  expect(t.c.answer(id, { answer: 'once' })).toBe(true)
  await t.until(() => expect(t.c.status.prompt.preview.text).toContain('b.txt'))
  expect(t.c.answer(id, { answer: 'once' })).toBe(false)
  t.c.stop()
  await t.rest()
  expect([t.c.status.prompt, t.exists('a.txt'), t.exists('b.txt')]).toEqual([undefined, true, false])
  expect(t.c.transcript.entries.find(({ decided }) => decided).decided.by.channel).toBe('test')
})

test("a subagent's calls show under its own, and its approvals reach the person", async () => {
  const t = await talk({ mode: 'ask' })
  t.model.push(calling('subagent', { prompt: 'Write.' }), writing('a.txt', 'a'), { text: 'Wrote.' }, { text: 'Done.' })
  await t.c.submit('Delegate.')
  await t.until(() => expect(t.c.status.prompt.subagent).toBeDefined())
  expect(t.c.transcript.entries.at(-1)).toMatchObject({ name: 'subagent', output: 'write a.txt\n' })
  t.c.answer(t.c.status.prompt.id, { answer: 'reject', feedback: 'Not now.' })
  await t.rest()
  expect(t.lines()).toEqual(['user: Delegate.', 'call: subagent', 'text: Done.'])
  expect(t.c.transcript.tally.spends).toHaveLength(4)
})

test('the cost and the window follow the log', async () => {
  const t = await talk()
  const [[id, provider]] = Object.entries(t.model.config.providers)
  const providers = { [id]: { ...provider, contextWindow: 50_000, price: { input: 2, output: 10 } } }
  const c = await t.open({ config: { ...t.model.config, providers } })
  t.model.push({ text: 'Hi.', usage: { input: 1000, output: 100, cacheRead: 250 } })
  await c.submit('Hi.')
  await t.until(() => expect(c.status).toMatchObject({ window: 50_000, cost: expect.closeTo(0.003, 6) }))
  expect(c.transcript.tally).toMatchObject({ context: 1100, cacheRate: 0.25 })
})
