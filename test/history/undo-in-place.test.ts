// A script's write in place to a file that only a hard link keeps.
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test } from 'vitest'
import { diff } from '../../src/history/checkpoints/diff.ts'
import { redo, undo } from '../../src/history/checkpoints/undo.ts'
import { calling } from '../support/conversation.ts'
import { until } from '../support/processes.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { world } from '../support/world.ts'

const DONE = { text: 'Done.' }
const bash = (command: string) => calling('bash', { command })

/** With an ignored tree that is too large to copy. */
async function project(options = {}) {
  const w = await world(options)
  w.write('.gitignore', 'data\nhuge\n')
  const sparse = (path: string, megabytes: number) => fs.truncateSync(w.write(path, 'old'), megabytes << 20)
  for (let n = 0; n < 24; n++) sparse(`data/parts/${n}`, 9)
  for (const name of ['a', 'b']) w.write(`data/deep/${name}`, 'old\n')
  const site = { home: w.home, env: process.env }
  async function act(deed: typeof undo) {
    const session = await w.session()
    await session.close()
    return deed(w.store, session.id, site)
  }
  const sh = (command: string) => execFileSync('sh', ['-c', command], { cwd: w.cwd }).toString()
  return { ...w, sparse, act, sh }
}

test("a file that a server holds open is copied if it is a database, and else a script's write to it is named", async () => {
  const w = await project()
  const held = ['data/deep/dev.sqlite', 'data/deep/a'].map((path) => fs.openSync(w.write(path, 'old'), 'r+'))
  w.write('migrate.sh', 'for f in dev.sqlite a; do echo new > data/deep/$f; done')
  await w.run('Go.', [bash('sh migrate.sh'), DONE])
  for (const descriptor of held) fs.closeSync(descriptor)
  expect((await w.act(undo)).skipped).toEqual([expect.stringMatching(/^data\/deep\/a .*in place/)])
  expect(w.read('data/deep/dev.sqlite')).toBe('old')
})

describeWith(BUBBLEWRAP, 'with leases', () => {
  test('the old bytes, mode and time come back, however often the file was written', async () => {
    const w = await project({ mode: 'auto' })
    w.sparse('huge', 501)
    const state = () => w.sh('head -c3 huge; cat data/deep/*; stat -c "%a %s %Y" huge data/deep/*')
    const before = state()
    w.write('migrate.sh', 'printf $1 1<> huge; echo $1 >> data/deep/a')
    await w.run('Go.', [bash('sh migrate.sh one'), bash('sh migrate.sh two'), DONE])
    const after = state()
    expect(after).toContain('twoold\none\ntwo\n')
    expect((await diff(w.store, (await w.session()).id)).skipped.join()).toMatch(/huge.*deep\/a|deep\/a.*huge/)
    expect(await w.act(undo)).toMatchObject({
      applied: true,
      skipped: [expect.stringMatching(/^huge as it was between/)],
      notes: [],
    })
    expect(state()).toBe(before)
    await w.act(redo)
    expect(state()).toBe(after)
  })

  test("a file that was opened and not written is no change, and its copy does not outlast the user's edit", async () => {
    const w = await project()
    w.write('open.sh', ': 1<> data/deep/a; : 1<> data/deep/b')
    w.write('write.sh', 'echo new > data/deep/a; echo new > data/deep/b')
    await w.run('Go.', [bash('sh open.sh'), DONE])
    expect(await w.events('plugin:checkpoints/changed')).toEqual([])
    w.write('data/deep/a', 'mine\n')
    await w.run('More.', [bash('sh write.sh'), DONE])
    await w.act(undo)
    expect(w.sh('cat data/deep/*')).toBe('mine\nold\n')
  })

  test('an edit, a script and a command that names the file are undone together', async () => {
    const w = await project()
    const file_path = 'data/deep/a'
    w.write('write.sh', `echo more >> ${file_path}`)
    const edit = calling('edit', { file_path, old_string: 'old', new_string: 'new' })
    await w.run('Go.', [
      calling('read', { file_path }),
      edit,
      bash('sh write.sh'),
      bash('truncate -s0 data/deep/b'),
      DONE,
    ])
    expect(w.sh('cat data/deep/*')).toBe('new\nmore\n')
    await w.act(undo)
    expect(w.sh('cat data/deep/*')).toBe('old\nold\n')
  })

  test('the model is told to repeat a `truncate` that would not wait, and then it works', async () => {
    const w = await project()
    w.write('log.sh', 'truncate -s0 data/deep/a; echo $1 >> data/deep/a')
    await w.run('Go.', [bash('sh log.sh one'), bash('sh log.sh two'), DONE])
    expect(JSON.stringify(await w.events('inbox/queued')).match(/so run it again/g)).toHaveLength(1)
    expect(w.read('data/deep/a')).toBe('two\n')
    await w.act(undo)
    expect(w.read('data/deep/a')).toBe('old\n')
  })

  test("a large file that every command writes is copied once a turn, and again after the user's write", async () => {
    const w = await project()
    w.sparse('huge', 501)
    w.write('test.sh', 'printf $1 1<> huge')
    const tests = (...texts: string[]) => [...texts.map((text) => bash(`sh test.sh ${text}`)), DONE]
    await w.run('Go.', tests('one', 'two', 'six'))
    w.sh('sh test.sh own')
    await w.run('More.', tests('ten', 'end'))
    expect(w.sh(`find ${w.home}/checkpoints/removed -name huge | wc -l`).trim()).toBe('2')
    await w.act(undo)
    expect(w.sh('head -c3 huge')).toBe('own')
    expect((await w.act(redo)).files).toMatchObject([{ path: 'huge', action: 'restored' }])
    expect(w.sh('head -c3 huge')).toBe('end')
  })

  test('between turns, a job is no reason to hold up the user', async () => {
    const w = await project()
    await w.run('Go.', [calling('bash', { command: 'sleep 60; touch late', run_in_background: true }), DONE])
    const folder = `${w.home}/checkpoints/pending`
    await until(() => w.sh(`cat ${folder}/* 2>&1; true`).includes('"aside":true'))
    w.sh('truncate -s0 data/deep/a')
    await w.run('More.', [bash('touch b'), DONE])
    await w.act(undo)
    expect([w.read('data/deep/a'), w.exists('b')]).toEqual(['', false])
  })

  test("a plugin's tool that writes from this process is not stuck, and is undone", async () => {
    const paths = Array.from({ length: 400 }, (_, n) => `data/deep/${n}`)
    const fill = (text: string) => void paths.map((path) => w.write(path, text))
    const execute = () => fill('new')
    const apply = (ctx) =>
      ctx.tools.register({ name: 'mine', description: 'Writes.', parameters: { type: 'object' }, execute })
    const w = await project({ plugins: [{ name: 'mine', apply }] })
    const contents = () => [...new Set(paths.map((path) => w.read(path)))]
    fill('old')
    await w.call('mine', {})
    expect(contents()).toEqual(['new'])
    await w.act(undo)
    expect(contents()).toEqual(['old'])
  })

  test('a command is stopped before it writes a file that is too large to copy, and then the user is asked', async () => {
    const [asked, answers] = [[], ['deny', 'once']]
    const apply = (ctx) =>
      ctx.on('approval/request', ({ reason }) => {
        asked.push([reason, w.sh('stat -c %s huge')])
        return { answer: answers.shift() }
      })
    const w = await project({ mode: 'auto', plugins: [{ name: 'approver', apply }] })
    w.sh('fallocate -l 4300000000 huge')
    w.write('write.sh', 'sh -c "echo new > huge"; touch after')
    await w.run('Go.', ['sh write.sh', 'touch other', 'sh write.sh', 'sh write.sh'].map(bash).concat(DONE))
    expect([w.exists('after'), w.exists('other')]).toEqual([false, true])
    expect(JSON.stringify(await w.events('inbox/queued'))).toContain('was stopped as it opened')
    await w.run('Again.', [bash('sh write.sh'), DONE])
    expect(asked).toEqual(Array(2).fill([expect.stringContaining('bring back huge'), '4300000000\n']))
    expect([w.read('huge'), w.exists('after')]).toEqual(['new\n', true])
  })
})
