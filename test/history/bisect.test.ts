import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { expect, test } from 'vitest'
import { bisectIn } from '../../src/app/bisect.ts'
import { blame } from '../../src/history/blame/blame.ts'
import { talk, writing } from '../support/conversation.ts'
import { until } from '../support/processes.ts'
import { world } from '../support/world.ts'

const bash = (command: string, text?: string) => ({ text, calls: [{ name: 'bash', arguments: { command } }] })
const DONE = { text: 'Done.' }
const GIT = 'git -c user.name=u -c user.email=u@example.org'

async function place(files: Record<string, string> = {}) {
  const w = await world()
  const sh = (command: string) => execFileSync('sh', ['-c', command], { cwd: w.cwd, stdio: 'pipe' }).toString()
  for (const [name, text] of Object.entries({ '.gitignore': 'node_modules\n.env\n', ...files })) w.write(name, text)
  sh(`git init -q; git add .; ${GIT} commit -qm 1`)
  const { id } = await w.session()
  const bisect = async (check: string, options = {}) => {
    await w.events()
    const { signal } = new AbortController()
    return bisectIn(w.harness, w.store, id, { check, sandbox: 'on', signal, onProgress() {}, ...options })
  }
  return { ...w, sh, bisect }
}

test('it names the step, with its diff, words and prompt, in a logarithmic number of runs', async () => {
  const w = await place({ value: 'right\n', 'node_modules/lib': '', '.env': 'A=1\n' })
  const steps = Array.from({ length: 16 }, (_, n) => writing(`notes/${n}`, 'x'))
  await w.run('Take notes.', [...steps.slice(0, 8), DONE])
  await w.run('Go on.', [
    ...steps.slice(8, 10),
    bash('echo wrong > value', 'A small change.'),
    ...steps.slice(11),
    DONE,
  ])
  const found = await w.bisect('test -f node_modules/lib && test -f .env && git log -1 && grep right value')
  expect(found).toMatchObject({ status: 'found', turn: 2, step: 12, prompt: 'Go on.', words: 'A small change.' })
  expect(found.files).toMatchObject([{ path: 'value', patch: expect.stringContaining('-right\n+wrong') }])
  expect(found.runs).toHaveLength(6)
})

test("the user's edit between turns, beside a job, is no step's work", async () => {
  const w = await place({ value: 'right\n' })
  const server = { calls: [{ name: 'bash', arguments: { command: 'sleep 60; touch x', run_in_background: true } }] }
  await w.run('Serve.', [server, writing('a', 'x'), DONE])
  await until(() => w.sh(`cat ${w.home}/checkpoints/pending/*; true`).includes('"aside":true'))
  w.write('value', 'wrong\n')
  await w.run('Go on.', [writing('b', 'x'), DONE])
  expect((await w.bisect('grep right value')).status).not.toBe('found')
  expect(await blame(w.store, 'value', w)).toMatchObject({ lines: [], unsure: [] })
})

test('no run sees what an earlier one left, and none reaches the workspace or its repository', async () => {
  const w = await place({ kept: 'as it was\n', 'node_modules/lib': 'as it was\n' })
  await w.run('Go.', [...[1, 2, 3, 4].map((n) => writing(`${n}`, 'x')), DONE])
  const state = () => w.sh('git status --porcelain --ignored; git for-each-ref; cat kept node_modules/lib')
  const before = state()
  const isClean =
    'test ! -e left -a ! -e ~/left -a ! -e /tmp/left -a -z "$(git tag)" && grep -q was kept && grep -q was node_modules/lib'
  const soil = `mkdir -p left/a ~/left /tmp/left; chmod 500 left; git tag left; rm kept; echo > node_modules/lib`
  const found = await w.bisect(`${isClean} || exit; ${soil}; touch ${w.cwd}/by-path; test ! -e 3`)
  expect(found).toMatchObject({ status: 'found', step: 3 })
  expect(state()).toBe(before)
  expect(fs.readdirSync(path.join(w.home, 'sandbox')).filter((name) => !name.startsWith('.'))).toEqual([])
})

test('later edits by the user and by another session do not mislead', async () => {
  const w = await place({ a: 'ok\n', b: 'ok\n', c: 'ok\n' })
  w.write('untracked', 'ok\n')
  await w.run('Go.', [writing('1', 'x'), bash('echo bad > a'), writing('3', 'x'), DONE])
  w.sh(`echo bad > b; ${GIT} commit -qm 2 b; rm c; echo ok > a`)
  w.model.push(bash('echo bad > untracked'), DONE)
  await (await w.harness.start()).run('Spoil it.')
  w.write('check.sh', 'for f in a b c untracked; do grep -q ok $f || exit; done')
  expect(await w.bisect('sh check.sh')).toMatchObject({ status: 'found', step: 2 })
})

test('a test that came later, from the user or from the session, still finds the step', async () => {
  const w = await place({ 'old.sh': 'true\n' })
  await w.run('Go.', [writing('1', 'x'), writing('new.sh', 'test ! -e 3'), writing('3', 'x'), writing('4', 'x'), DONE])
  expect(await w.bisect('sh new.sh')).toMatchObject({ status: 'found', step: 3 })
  w.write('old.sh', 'test ! -e 4\n')
  expect(await w.bisect('sh old.sh')).toMatchObject({
    status: 'found',
    step: 4,
    notes: [expect.stringContaining('old.sh')],
  })
})

test('what the user broke between two steps is not laid at the second', async () => {
  const w = await place({ a: 'ok\n' })
  await w.run('Go.', [bash('echo one >> a'), DONE])
  w.write('a', 'bad\none\n')
  await w.run('Go.', [bash('echo two >> a'), DONE])
  expect(await w.bisect('grep ok a')).toMatchObject({ status: 'not-a-step', beforeStep: 3 })
})

test('nor is it laid at the start, if the session had not changed that file yet', async () => {
  const w = await place({ a: 'ok\n' })
  await w.run('Go.', [writing('1', 'x'), DONE])
  w.write('a', 'bad\n')
  await w.run('Go.', [writing('2', 'x'), bash('echo two >> a'), writing('3', 'x'), DONE])
  expect(await w.bisect('grep ok a')).toMatchObject({ status: 'not-a-step', beforeStep: 4 })
  expect(await w.bisect('grep never a')).toMatchObject({ status: 'failed-at-start' })
})

test('a check that never passed, passes at the end, cannot start or hangs is said to', async () => {
  const w = await place({ 'run.sh': 'true' })
  await w.run('Go.', [writing('1', 'x'), bash('rm run.sh'), DONE])
  expect(await w.bisect('echo no; echo "  at f (node:events:1:2)"; false')).toMatchObject({
    status: 'failed-at-start',
    failure: { output: 'no' },
  })
  expect(await w.bisect('test -e 1')).toMatchObject({ status: 'passes-at-end' })
  expect(await w.bisect('no-such-program')).toMatchObject({ status: 'cannot-start' })
  expect(await w.bisect('sleep 600', { timeoutMs: 300 })).toMatchObject({ status: 'hangs' })
  expect(await w.bisect('bash run.sh')).toMatchObject({ status: 'found', step: 2 })
})

test('/bisect offers to undo the step or to fork there, and can be stopped', async () => {
  const t = await talk()
  await t.say('Go.', writing('1', 'x'), writing('2', 'x'), writing('3', 'x'), DONE)
  const stopped = t.c.submit('/bisect sleep 600')
  await t.until(() => expect(t.c.status.busy).toBe(true))
  await t.until(() => expect(t.c.transcript.notices).toMatchObject([{ text: 'Checking the start' }]))
  t.c.stop()
  expect(await stopped).toMatchObject([{ text: expect.stringContaining('stopped') }])
  const { choices } = (await t.say('/bisect test ! -e 2')).at(-1)
  expect(t.c.transcript.notices).toEqual([])
  expect(choices.map(({ command }) => command)).toEqual([
    '/undo step 2',
    '/fork step 1 --worktree',
    '/fork step 2 --worktree',
  ])
  await t.say(choices[0].command)
  expect(['1', '2', '3'].map(t.exists)).toEqual([true, false, true])
  await t.say(choices[1].command)
  expect(t.c.opened.session.state.counts.steps).toBe(1)
  expect(fs.readdirSync(t.c.status.cwd)).toEqual(['1'])
})
