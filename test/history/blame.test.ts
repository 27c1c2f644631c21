import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { match } from '../../src/history/blame/lines.ts'
import { applyWorktree, removeWorktree } from '../../src/history/worktrees/apply.ts'
import { makeWorktree } from '../../src/history/worktrees/make.ts'
import { blame, fork, planPrune, prune, redo, undo } from '../../src/index.ts'
import { talk, writing } from '../support/conversation.ts'
import { world } from '../support/world.ts'

const bash = (command: string) => ({ calls: [{ name: 'bash', arguments: { command } }] })
const DONE = { text: 'Done.' }
const MINE = 'function mine() {\n  return "written by the user"\n}\n'

async function place() {
  const w = await world()
  const site = { home: w.home, env: process.env, cwd: w.cwd }
  const git = 'git() { command git -c user.name=u -c user.email=u@example.org "$@"; }; '
  return {
    ...w,
    site,
    sh: (command: string) => execFileSync('sh', ['-c', git + command], { cwd: w.cwd, stdio: 'pipe' }),
    /** Runs a turn, by default in a new session. */
    async work(steps: object[], { prompt = 'Go.', id = '', cwd = w.cwd } = {}) {
      w.model.push(...steps, DONE)
      const session = await (id ? w.harness.resume(id) : w.harness.start({ cwd }))
      await session.run(prompt)
      await session.close()
      return session.id
    },
    who: async (file: string, cwd = w.cwd) =>
      (await blame(w.store, file, { ...site, cwd })).lines.map(({ line, session, step }) => [line, session, step]),
  }
}

test('a line keeps its session, step, model and prompt through edits by the user and by other sessions', async () => {
  const w = await place()
  w.write('a', 'one\n')
  const first = await w.work([bash('ls'), bash('printf "two\\nthree\\nfour\\n" >> a')], { prompt: 'Count on.' })
  w.write('a', 'zero\none\ntwo\nTHREE\nfour\n')
  const second = await w.work([bash('echo five >> a')])
  w.write('a', `top\n${w.read('a')}`.replaceAll('\n', '\r\n'))
  expect(await w.who('a')).toEqual([
    [4, first, 2],
    [6, first, 2],
    [7, second, 1],
  ])
  const { lines, total } = await blame(w.store, 'a', w.site)
  expect(total).toBe(7)
  expect(lines[0]).toMatchObject({ text: 'two', turn: 1, request: 2, prompt: 'Count on.' })
  expect(lines[0].model).toBe((await w.harness.resume(first)).state.settings.model)
})

test("the user's lines are not an agent's once it has moved, renamed, copied or retyped them", async () => {
  const w = await place()
  w.write('a', `${MINE}one\ntwo\nthree\nfour\n`)
  w.write('b', MINE)
  w.write('template', MINE)
  const id = await w.work([
    bash('(tail -n 4 a; head -n 3 a; echo new) > t; mv t a'),
    bash('mv a c'),
    bash('mv c d; echo newer >> d'),
    bash('cp template copy'),
    writing('e', `${MINE}added\n`),
    bash('rm b'),
  ])
  expect(await w.who('d')).toEqual([
    [8, id, 1],
    [9, id, 3],
  ])
  expect(await w.who('copy')).toEqual([])
  expect(await w.who('e')).toEqual([[4, id, 5]])
})

test('a line that is only indented anew keeps its author', async () => {
  const w = await place()
  w.write('a', 'mine()\n')
  const id = await w.work([bash('printf "if (x) {\\n  mine()\\n}\\n" > a')])
  w.write('a', w.read('a').replace(/^(?=.)/gm, '  '))
  expect(await w.who('a')).toEqual([1, 3].map((line) => [line, id, 1]))
})

test('a file that the user renames and edits keeps its authors, and so does a project that moves', async () => {
  const w = await place()
  const id = await w.work([writing('a', 'one\ntwo\n')])
  w.sh('mkdir sub; (echo zero; cat a) > sub/b; rm a')
  const expected = [2, 3].map((line) => [line, id, 1])
  expect(await w.who('sub/b')).toEqual(expected)
  expect(await w.who('b', w.path('sub'))).toEqual(expected)
  fs.renameSync(w.cwd, `${w.cwd}-moved`)
  expect(await w.who('sub/b', `${w.cwd}-moved`)).toEqual(expected)
})

test('undo gives lines back to their authors, redo too, and what the user types again is theirs', async () => {
  const w = await place()
  const first = await w.work([writing('a', 'one\n-\n-\n')])
  const second = await w.work([bash('printf "ONE\\n-\\n-\\n" > a')])
  w.write('a', `${w.read('a')}mine\n`)
  const authorOfFirstLine = async () => (await w.who('a')).find(([line]) => line === 1)?.[1]
  await undo(w.store, second, w.site)
  expect(await authorOfFirstLine()).toBe(first)
  await redo(w.store, second, w.site)
  expect(await authorOfFirstLine()).toBe(second)
  await undo(w.store, second, w.site)
  w.write('a', w.read('a').replace('one', 'ONE'))
  expect(await authorOfFirstLine()).toBeUndefined()
})

test("what an agent's git brings in is not its own, and a stash or a branch keeps its authors", async () => {
  const w = await place()
  w.write('a', 'one\n')
  w.sh('git init -qb main; git add .; git commit -qm 1; git checkout -qb mine; echo mine >> a; git commit -qam 2')
  w.sh('git checkout -q main')
  const id = await w.work([
    bash('git checkout -q mine && echo typed >> a'),
    bash('git stash -q'),
    bash('git stash pop'),
  ])
  expect(await w.who('a')).toEqual([[3, id, 1]])
  w.sh('git commit -qam 3; git checkout -q main')
  await w.work([bash('echo other >> a')])
  w.sh('git checkout -qf mine')
  expect(await w.who('a')).toEqual([[3, id, 1]])
})

test('what a script checks out or copies is not credited, and what it generates is', async () => {
  const w = await place()
  w.write('a', 'one\n')
  w.write('template', MINE)
  w.write('setup.sh', 'git checkout -q mine -- a; cp template copy; seq 2 > made')
  w.sh('git init -qb main; git add .; git commit -qm 1; git checkout -qb mine; echo mine >> a; git commit -qam 2')
  w.sh('git checkout -q main')
  const id = await w.work([bash('sh setup.sh')])
  w.sh('git add .')
  expect(await blame(w.store, 'a', w.site)).toMatchObject({ lines: [], unsure: [{ text: 'mine' }] })
  expect(await w.who('copy')).toEqual([])
  expect(await w.who('made')).toEqual([1, 2].map((line) => [line, id, 1]))
})

const LONG_AGO = 'export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; '

test('what a script takes from an old commit is not credited, and what is committed later still is', async () => {
  const w = await place()
  w.write('a', MINE)
  w.write('b', 'one\n')
  w.sh(`${LONG_AGO}git init -q; git add .; git commit -qm 1; git rm -q a; git commit -qm 2`)
  w.write('run.sh', 'git show HEAD~:a > back; git show HEAD~:a >> b; seq 100000 100005 > made')
  const id = await w.work([bash('sh run.sh')])
  w.sh('git add .; git commit -qm 3')
  for (const file of ['back', 'b']) expect(await blame(w.store, file, w.site)).toMatchObject({ lines: [], unsure: [] })
  expect(await w.who('made')).toEqual([1, 2, 3, 4, 5, 6].map((line) => [line, id, 1]))
})

test.each([
  ['an untracked file', 'git init -q'],
  ['an ignored file', 'git init -q; echo notes > .gitignore'],
  ['a file outside a repository', 'true'],
])('what a command takes from %s is not credited, whole or in part', async (_, setUp) => {
  const w = await place()
  w.write('notes', `first\n${MINE}`)
  w.write('named', 'one\n')
  w.write('run.sh', 'cp notes whole; (seq 1; tail -n 3 notes; seq 1) > part')
  w.sh(setUp)
  const id = await w.work([bash('sh run.sh'), bash('sed 1d notes >> named; echo typed >> named')])
  expect(await blame(w.store, 'whole', w.site)).toMatchObject({ lines: [], unsure: [] })
  expect(await w.who('part')).toEqual([1, 5].map((line) => [line, id, 1]))
  expect(await w.who('named')).toEqual([[5, id, 2]])
  await w.work([bash('rm notes')])
  expect(await w.who('whole')).toEqual([])
})

test("a script's lines stay the model's if it puts them in many files, or the user copies them later", async () => {
  const w = await place()
  for (const name of ['a', 'b']) w.write(name, `${name}\n`)
  const script = `for f in a b; do cat >> $f <<END\n${MINE}END\ndone`
  const id = await w.work([writing('run.sh', script), bash('sh run.sh')])
  w.sh('cp -p a c')
  expect(await w.who('a')).toEqual([2, 3, 4].map((line) => [line, id, 2]))
})

test("an agent's lines that a script brings back from git keep their step", async () => {
  const w = await place()
  w.write('run.sh', 'git show HEAD:a > a')
  const id = await w.work([writing('a', 'one\n')])
  w.sh(`${LONG_AGO}git init -q; git add .; git commit -qm 1`)
  await w.work([bash('echo two > a'), bash('sh run.sh')])
  expect(await w.who('a')).toEqual([[1, id, 1]])
})

test('what the user writes during a long command is not credited', async () => {
  const w = await place()
  w.write('wait.sh', 'touch began; while [ ! -e a ]; do sleep 0.05; done; sleep 2')
  const working = w.work([bash('sh wait.sh')])
  await vi.waitFor(() => expect(w.exists('began')).toBe(true), { timeout: 20_000 })
  w.write('a', 'mine\n')
  await working
  expect(await blame(w.store, 'a', w.site)).toMatchObject({ lines: [], unsure: [{ line: 1, step: 1 }] })
})

test("a fork's copied past is no second author, until its origin is pruned", async () => {
  const w = await place()
  const origin = await w.work([writing('a', 'one\n')], { prompt: 'A secret plan.' })
  const copy = await w.work([bash('echo two >> a')], { id: await fork(w.store, origin) })
  expect(await w.who('a')).toEqual([
    [1, origin, 1],
    [2, copy, 3],
  ])
  await prune(w.store, await planPrune(w.store, { ids: [origin] }), w.site)
  expect(fs.existsSync(path.join(w.home, 'blame'))).toBe(false)
  expect((await w.who('a'))[0]).toEqual([1, copy, 1])
})

test("a subagent's line has the step of the session at the top, and its own request", async () => {
  const w = await place()
  const task = { calls: [{ name: 'subagent', arguments: { description: 'Write', prompt: 'Write a.' } }] }
  const id = await w.work([task, bash('ls'), writing('a', 'one\n'), DONE], { prompt: 'Delegate.' })
  const child = (await w.store.list()).find(({ parent }) => parent === id)
  expect((await blame(w.store, 'a', w.site)).lines).toMatchObject([
    { session: id, step: 1, subagent: child.id, request: 2, prompt: 'Delegate.' },
  ])
})

test('a subagent that worked in a worktree is credited in the same way', async () => {
  const w = await place()
  w.write('a', 'one\n')
  const task = { calls: [{ name: 'subagent', arguments: { prompt: 'Add to a.', worktree: true } }] }
  const id = await w.work([bash('ls'), task, bash('ls'), bash('ls'), bash('echo two >> a'), DONE], {
    prompt: 'Delegate.',
  })
  const child = (await w.store.list()).find(({ parent }) => parent === id)
  expect((await blame(w.store, 'a', w.site)).lines).toMatchObject([
    { line: 2, session: id, step: 2, subagent: child.id, request: 3, prompt: 'Delegate.' },
  ])
})

test("changes from a worktree keep the winner's step, once it is gone, and the user's lines there stay theirs", async () => {
  const w = await place()
  w.write('a', 'one\n-\n-\n')
  w.sh('git init -q; git add .; git commit -qm 1')
  const earlier = await w.work([bash('echo two >> a')])
  const [won, lost] = [await makeWorktree(w.site, { name: 'won' }), await makeWorktree(w.site, { name: 'lost' })]
  const winner = await w.work([bash('ls'), bash('echo three >> a')], { cwd: won.cwd })
  await w.work([bash('echo three >> a')], { cwd: lost.cwd })
  const expected = [
    [4, earlier, 1],
    [5, winner, 2],
  ]
  expect(await w.who('a', won.cwd)).toEqual(expected)
  fs.appendFileSync(path.join(won.cwd, 'a'), 'mine\n')
  w.write('a', w.read('a').replace('one', 'ONE'))
  const { session } = await applyWorktree(w.store, won, w.site)
  for (const each of [won, lost]) await removeWorktree(w.store, each, { ...w.site, force: true })
  expect(await w.who('a')).toEqual(expected)
  await undo(w.store, session, w.site)
  expect(await w.who('a')).toEqual(expected.slice(0, 1))
})

test("a worktree's branch that the user merges keeps its authors", async () => {
  const w = await place()
  w.write('a', 'one\n')
  w.sh('git init -q; git add .; git commit -qm 1')
  const { cwd } = await makeWorktree(w.site, { name: 'topic' })
  const id = await w.work([bash('echo const answerToEverything = 42 >> a')], { cwd })
  w.sh(`git -C ${cwd} commit -qam 2; git merge -q reprise/topic; echo mine >> a`)
  expect(await w.who('a')).toEqual([[2, id, 1]])
})

test('the index spares the logs, follows them as they grow, and is made again if it is damaged', async () => {
  const w = await place()
  const id = await w.work([writing('a', 'one\n')])
  fs.utimesSync(await w.store.locate(id), 1e9, 1e9)
  const expected = await w.who('a')
  const [read, skim] = [vi.spyOn(w.store, 'read'), vi.spyOn(w.store, 'skim')]
  expect(await w.who('a')).toEqual(expected)
  expect(read).not.toHaveBeenCalled()
  expect(skim).not.toHaveBeenCalled()
  const [index] = fs.readdirSync(path.join(w.home, 'blame')).map((name) => path.join(w.home, 'blame', name))
  fs.writeFileSync(index, fs.readFileSync(index, 'utf8').replace('"step":1', '"step":9'))
  expect(await w.who('a')).toEqual(expected)
  await w.work([bash('echo two >> a')], { id })
  expect(await w.who('a')).toEqual([...expected, [2, id, 3]])
  const log = await w.store.locate(id)
  fs.writeFileSync(log, fs.readFileSync(log, 'utf8').replace('Go.', 'No.'))
  expect(await blame(w.store, 'a', w.site)).toMatchObject({ lines: [], unread: [id] })
})

test('no log is read whole, and a step in the midst of one has its own request and prompt', async () => {
  const w = await place()
  const id = await w.work([writing('b', 'long\n'.repeat(30_000))], { prompt: 'First.' })
  await w.work([bash('ls'), writing('a', 'one\n'), writing('c', 'one\n')], { id, prompt: 'Second.' })
  await w.work([writing('d', 'a\n')], { id, prompt: 'Third.' })
  fs.utimesSync(await w.store.locate(id), 1e9, 1e9)
  const read = vi.spyOn(w.store, 'read')
  const firstOf = async (file: string) => (await blame(w.store, file, w.site)).lines[0]
  expect(await firstOf('a')).toMatchObject({ session: id, turn: 2, step: 4, request: 4, prompt: 'Second.' })
  expect(await firstOf('d')).toMatchObject({ turn: 3, step: 7, request: 7, prompt: 'Third.' })
  expect(await firstOf('b')).toMatchObject({ turn: 1, step: 1, request: 1, prompt: 'First.' })
  expect(await firstOf('a')).toMatchObject({ prompt: 'Second.' })
  expect(read).not.toHaveBeenCalled()
})

test('matched lines are equal and in order', () => {
  const text = fc.array(fc.constantFrom('a', 'b', 'c', '', '}'), { maxLength: 20 })
  const property = fc.property(text, text, (old, next) => {
    const pairs = [...match(old, next).entries()].filter(([, place]) => place >= 0)
    for (const [n, [at, place]] of pairs.entries()) {
      expect(old[place]).toBe(next[at])
      expect(place).toBeGreaterThan(pairs[n - 1]?.[1] ?? -1)
    }
    expect(pairs.length > 0).toBe(next.some((line) => old.includes(line)))
  })
  fc.assert(property)
})

test('/blame gives each line the request that it opens, and refuses what is no text file', async () => {
  const t = await talk()
  await t.say('Write it.', writing('a b', 'one\n'), DONE)
  const session = t.c.status.id
  expect(await t.say('/blame @"a b"')).toMatchObject([
    {
      rows: [[session, '1', '1', 'one']],
      requests: [{ session, n: 1 }],
      notes: [expect.stringContaining('Write it.')],
    },
  ])
  t.write('binary', '\0')
  await expect(t.say('/blame binary')).rejects.toThrow('is binary')
  await expect(t.say('/blame nothing')).rejects.toThrow('does not exist')
})
