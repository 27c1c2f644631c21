import { expect, test } from 'vitest'
import { replay, verify } from '../../../src/index.ts'
import { calling, held, talk, writing } from '../../support/conversation.ts'

const DONE = { text: 'Done.' }

async function threeTurns() {
  const t = await talk()
  await t.say('One.', writing('a.txt', 'one\n'), DONE)
  await t.say('Two.', writing('a.txt', 'two\n'), DONE)
  await t.say('Three.', writing('b.txt', 'three\n'), DONE)
  return t
}

test.each([
  ['both', 'one\n', false, ['One.']],
  ['conversation', 'two\n', true, ['One.']],
  ['files', 'one\n', false, ['One.', 'Two.', 'Three.']],
])('/rewind takes back: %s', async (what, content, hasB, prompts) => {
  const t = await threeTurns()
  const original = t.c.status.id
  const [points] = await t.say('/rewind')
  const [ways] = await t.say(points.choices.find(({ label }) => label === 'Two.').command)
  expect(ways.choices[0].detail).toBe('2 paths: a.txt, b.txt')
  const replies = await t.say(ways.choices.find(({ command }) => command.endsWith(what)).command)
  expect([t.read('a.txt'), t.exists('b.txt')]).toEqual([content, hasB])
  expect(replies.find(({ kind }) => kind === 'draft')?.text).toBe(what === 'files' ? undefined : 'Two.')
  await t.say('Next.', DONE)
  const sent = t.model.requests.at(-1).json.messages.map(({ content }) => content)
  expect(['One.', 'Two.', 'Three.'].filter((prompt) => JSON.stringify(sent).includes(prompt))).toEqual(prompts)
  for (const id of [original, t.c.status.id]) expect((await verify(t.store, id)).ok).toBe(true)
})

test('a rewind that meets a conflict changes nothing, until it is forced', async () => {
  const t = await threeTurns()
  const { id } = t.c.status
  t.write('a.txt', 'mine\n')
  expect((await t.say('/rewind 2 both'))[0].text).toMatch(/a\.txt was changed since.*\/rewind 2 both --force/s)
  expect([t.c.status.id, t.read('a.txt'), t.exists('b.txt')]).toEqual([id, 'mine\n', true])
  await t.say('/rewind 2 both --force')
  expect([t.read('a.txt'), t.exists('b.txt')]).toEqual(['one\n', false])
})

test('a rewind keeps the mode as it is now, not as it was then', async () => {
  const t = await threeTurns()
  await t.say('/mode plan')
  await t.say('/rewind 1 conversation')
  expect(t.c.status.mode).toBe('plan')
  expect(t.lines()).toEqual([expect.stringMatching(/^note: Forked from/)])
})

test('/undo and /redo work in the open session, and leave its jobs running', async () => {
  const t = await talk()
  await t.say('Serve.', calling('bash', { command: 'sleep 600', run_in_background: true }), DONE)
  await t.say('Write.', writing('a.txt', 'one\n'), DONE)
  expect((await t.say('/diff'))[0].files[0].patch).toContain('+one')
  await t.say('/undo')
  expect([t.exists('a.txt'), t.lines().at(-1)]).toEqual([false, 'note: Undid the changes to a.txt'])
  expect(await t.say('/undo')).toMatchObject([{ text: 'There is nothing to undo.' }])
  await t.say('/redo')
  expect(t.read('a.txt')).toBe('one\n')
  expect((await t.say('/jobs'))[0].rows).toEqual([['1', 'running', 'sleep 600']])
  await t.say('/jobs kill 1')
  expect(t.c.status.jobs).toEqual([])
  await t.say('And?', DONE)
  expect(JSON.stringify(t.model.requests.at(-1).json)).toContain('Background job 1')
})

test('a turn ends with the files that it left changed', async () => {
  const t = await talk()
  for (const name of ['a', 'b', 'same']) t.write(name, `${name}\n`)
  const run = (command: string) => calling('bash', { command })
  await t.say('/mode full')
  await t.say(
    'Go.',
    run('echo 1 >> a; rm b; mkdir d; touch d/c tmp; echo x > same'),
    run('rm tmp; echo same > same'),
    DONE,
  )
  expect(t.lines().at(-1)).toBe('note: Changed 3 files: a, b (deleted), d/c (new) · /diff 1')
  await t.say('Talk.', DONE)
  expect(t.lines().filter((line) => line.includes('Changed'))).toHaveLength(1)
})

test('that line knows a rename, with edits or in a turn that is stopped, and reads the same later', async () => {
  const t = await talk()
  t.write('a', 'one line\ntwo lines\nthree lines\n')
  t.write('b', 'unrelated\n')
  await t.say('Go.', calling('bash', { command: 'mv a c; echo more >> c; rm b' }), DONE)
  expect(t.lines().at(-1)).toBe('note: Changed 2 files: a → c, b (deleted) · /diff 1')
  t.model.push(calling('bash', { command: 'mv c d' }), held('Moved').reply)
  await t.c.submit('Again.')
  await t.until(() => expect(t.lines()).toContain('text: Moved'))
  t.c.stop()
  await t.rest()
  expect(t.lines()).toContain('note: Changed 1 file: c → d · /diff 2')
  expect(t.lines(await t.reread())).toEqual(t.lines())
  expect((await replay(t.c.status.id, { home: t.home, cwd: t.cwd, config: t.model.config })).divergence).toBeUndefined()
})

test.each(['ends', 'is stopped'])(
  'that line leaves out what another session changed in a turn that %s',
  async (how) => {
    const t = await talk()
    const other = await t.open()
    t.model.push(calling('bash', { command: 'touch mine; until test -e ../go; do sleep 0.05; done' }))
    await t.c.submit('Go.')
    await t.until(() => expect(t.exists('mine')).toBe(true))
    t.model.push(writing('theirs', 'x'), DONE, DONE)
    await other.submit('Write.')
    await t.until(() => expect(other.status.busy).toBe(false))
    if (how === 'ends') t.write('../go', '')
    else t.c.stop()
    await t.rest()
    expect(t.lines().filter((line) => line.includes('Changed'))).toEqual(['note: Changed 1 file: mine (new) · /diff 1'])
    expect(t.lines(await t.reread())).toEqual(t.lines())
    expect(
      (await replay(t.c.status.id, { home: t.home, cwd: t.cwd, config: t.model.config })).divergence,
    ).toBeUndefined()
  },
)

test("that line takes no other plugin's event for a checkpoint", async () => {
  const files = [{ path: 'a', before: null, after: { kind: 'file', blob: 'x' } }]
  const apply = (ctx) =>
    ctx.on('agent/between-steps', ({ agent }) => agent.record('ran', { turn: 1, files, skipped: [] }))
  const t = await talk({ plugins: [{ name: 'lint', apply }] })
  await t.say('Go.', DONE)
  expect(t.lines().at(-1)).toBe('text: Done.')
})

test('/jobs shows a long command whole, and /rewind says beforehand that it ends the job', async () => {
  const t = await talk()
  const command = `sleep 600 # ${'long '.repeat(30)}end`
  await t.say('Go.', calling('bash', { command, background: true }), DONE)
  expect((await t.say('/jobs'))[0].rows).toEqual([['1', 'running', command]])
  expect((await t.say('/rewind 1'))[0].choices[0].detail).toMatch(/^ends 1 job · /)
})

test('/diff opens on a summary that knows renames, and undoes one file at a time', async () => {
  const t = await talk()
  for (const name of ['old', 'a b', 'c']) t.write(name, `${name} one\n${name} two\n${name} three\n`)
  await t.say('/mode full')
  const command = 'mkdir d; mv old d/new; for f in d/new "a b" c; do echo more >> "$f"; done'
  await t.say('Go.', calling('bash', { command }), DONE)
  const labels = async () => (await t.say('/diff'))[0].choices.map(({ label }) => label)
  const all = ['All files', 'a b · modified +1 -0', 'c · modified +1 -0', 'd/new · renamed from old +1 -0']
  expect(await labels()).toEqual(all)
  const undo = async (path: string) => t.say((await t.say(`/diff 1 -- ${path}`))[1].choices[1].command)
  await undo('d/new')
  expect([t.read('old'), t.exists('d'), await labels()]).toEqual([
    'old one\nold two\nold three\n',
    false,
    all.slice(0, 3),
  ])
  await undo('a b')
  expect(['a b', 'c'].map((path) => t.read(path).includes('more'))).toEqual([false, true])
  await expect(t.say('/undo --only typo')).rejects.toThrow('typo has no change to undo')
  await t.say('/undo')
  expect(t.read('c')).not.toContain('more')
  for (const _ of [1, 2, 3]) await t.say('/redo')
  expect([t.exists('old'), await labels()]).toEqual([false, all])
  await t.say('/undo')
  expect([t.exists('old'), t.exists('d'), t.read('a b').includes('more')]).toEqual([true, false, false])
  expect((await verify(t.store, t.c.status.id)).ok).toBe(true)
})

test('/undo previews, and keeps the paths that it is told to', async () => {
  const t = await talk()
  await t.say('Write.', writing('a b.txt', 'a'), writing('c/d.txt', 'd'), writing('e.txt', 'e'), DONE)
  expect((await t.say('/undo --dry-run --keep c'))[0].rows.map(([, path]) => path)).toEqual(['a b.txt', 'e.txt'])
  await t.say('/undo --keep "a b.txt" --keep c')
  expect(['a b.txt', 'c/d.txt', 'e.txt'].map(t.exists)).toEqual([true, true, false])
})

test('/resume lists the other sessions, and opens one in its own mode', async () => {
  const t = await talk()
  await t.say('/mode ask')
  await t.say('The first.', DONE)
  const { id } = t.c.status
  await t.say('/new')
  await t.say('/mode plan')
  const [{ choices }] = await t.say('/resume')
  expect(choices).toMatchObject([{ label: 'The first.' }])
  await t.say(choices[0].command)
  expect(t.c.status).toMatchObject({ id, mode: 'ask' })
  expect(t.lines()).toEqual(['user: The first.', 'text: Done.'])
})

test('a switch that fails leaves the session usable', async () => {
  const t = await talk()
  await t.say('The first.', DONE)
  const other = await t.open()
  await expect(other.submit(`/resume ${t.c.status.id}`)).rejects.toMatchObject({ code: 'SESSION_LOCKED' })
  t.write('../home/config.yml', 'modle: x')
  await expect(t.c.submit('/reload')).rejects.toMatchObject({ code: 'CONFIG_INVALID' })
  t.write('../home/config.yml', '')
  await t.say('Delegate.', calling('subagent', { prompt: 'Look.' }), DONE, DONE)
  const { child } = t.c.transcript.entries.findLast(({ kind }) => kind === 'call').result.details
  await expect(t.c.submit(`/resume ${child}`)).rejects.toThrow("a subagent's")
  await t.say('Still there?', { text: 'Yes.' })
  expect(t.lines()).toEqual(expect.arrayContaining(['user: The first.', 'text: Yes.']))
})

test('a mistyped command or argument is refused, and a path is a prompt', async () => {
  const t = await talk()
  for (const text of ['/hlep', '/mode fast', '/model nowhere/x', '/diff last', '/jobs kill 9', '/undo 3', '!', ' '])
    await expect(t.c.submit(text), text).rejects.toMatchObject({ code: expect.stringMatching(/USAGE|UNKNOWN_MODEL/) })
  await t.say('/etc/hosts is wrong', DONE)
  expect(t.model.requests).toHaveLength(1)
})

test('an effort stays with the session until it is set to default', async () => {
  const t = await talk()
  for (const effort of ['high', '', 'default']) {
    await t.c.submit(`/model scripted/model ${effort}`)
    await t.say('Hi.', DONE)
  }
  expect(t.model.requests.map(({ json }) => json.reasoning_effort)).toEqual(['high', 'high', undefined])
})

test('/why, /stats and /export report on the session', async () => {
  const t = await talk({}, (place) => place.write('AGENTS.md', 'Use tabs.'))
  await t.say('Hi.', { text: 'Hello.', usage: { input: 2000, output: 5, cacheRead: 1000 } })
  expect((await t.say('/why'))[0].rows.map(([source]) => source)).toContain('file:AGENTS.md')
  expect((await t.say('/why 1 use tabs'))[0].rows).toEqual([expect.arrayContaining(['file:AGENTS.md'])])
  expect((await t.say('/stats'))[0].rows).toContainEqual(['Tokens', '2.0k in (50% cached), 5 out'])
  await t.say('/export "my notes.md"')
  expect(t.read('my notes.md')).toContain('Hello.')
  await expect(t.c.submit('/export my notes.md')).rejects.toThrow('--force')
})

test('/reload finds a new skill, and /help lists it beside /compact', async () => {
  const t = await talk()
  t.write('.agents/skills/ship/SKILL.md', '---\nname: ship\ndescription: Ships it.\n---\nShip.')
  await t.say('/reload')
  expect((await t.c.loaded()).skills).toEqual(['ship'])
  expect((await t.say('/help'))[0].rows.map(([name]) => name)).toEqual(expect.arrayContaining(['/ship', '/compact']))
})

test.each(['/reload all', '/new', '/fork'])('%s names the background jobs that it ends', async (command) => {
  const t = await talk()
  await t.say('Serve.', calling('bash', { command: 'sleep 600', run_in_background: true }), DONE)
  expect((await t.say(command)).at(-1)).toMatchObject({ text: 'That ended background job 1: sleep 600' })
  expect(JSON.stringify(await t.say(command))).not.toContain('background job')
})

test('/clear is /new, and /exit is /quit', async () => {
  const t = await talk()
  await t.say('Hi.', DONE)
  await t.say('/clear')
  expect(t.lines()).toEqual([])
  expect(await t.say('/exit')).toEqual([{ kind: 'quit' }])
})

test("a person's own command outranks an alias", async () => {
  const skill = '---\nname: clear\ndescription: Clears caches\n---\nClear the caches.\n'
  const t = await talk({}, (place) => place.write('.agents/skills/clear/SKILL.md', skill))
  await t.say('/clear', DONE)
  expect(JSON.stringify(t.model.requests[0].json)).toContain('Clear the caches.')
  expect(t.c.commands.filter(({ name }) => name === 'clear')).toHaveLength(1)
})
