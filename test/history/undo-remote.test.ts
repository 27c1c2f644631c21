import { execFile } from 'node:child_process'
import fs from 'node:fs'
import { normalize } from 'node:path'
import { expect, test } from 'vitest'
import { diff, fork, forkWorktree, redo, undo } from '../../src/index.ts'
import { localFiles } from '../../src/machine/files.ts'
import { replay } from '../../src/measure/testing/index.ts'
import { scratch, world } from '../support/world.ts'

/** A machine whose workspace has the same path as this one's, and other files. */
async function elsewhere() {
  const { cwd, read, write } = await scratch()
  async function spawn({ text, onOutput }) {
    const exit = new Promise((resolve) =>
      execFile('bash', ['-c', text], { cwd, encoding: 'buffer' }, (error, stdout) => {
        onOutput?.(stdout)
        resolve({ code: error?.code ?? 0, signal: null })
      }),
    )
    return { exit, terminate: async () => 'killed' }
  }
  function apply(ctx) {
    const onCopy =
      (act) =>
      (path: string, ...rest) =>
        act(path.replace(ctx.host.cwd, cwd), ...rest)
    const files = Object.fromEntries(Object.entries(localFiles).map(([name, act]) => [name, onCopy(act)]))
    ctx.machine.register({ ...files, realPath: normalize, cwd: ctx.host.cwd, home: ctx.host.cwd, spawn })
  }
  return { read, write, plugins: [{ name: 'elsewhere', replay: 'pure' as const, apply }] }
}

const REFUSED = { code: 'NO_SNAPSHOTS', message: expect.stringContaining('another machine') }

test('work on another machine changes no file here, and undo, redo, diff, fork and live tools say why', async () => {
  const there = await elsewhere()
  const w = await world({ plugins: there.plugins })
  const site = { home: w.home, env: process.env }
  w.write('a', 'mine')
  w.harness.on('tools/post-execute', () => void w.write('b', 'mine, meanwhile'))
  await w.calls(['write', { file_path: 'a', content: 'theirs' }], ['bash', { command: 'echo theirs > b' }])
  const { id } = await w.session()
  await w.harness.close()

  for (const reverse of [undo, redo]) await expect(reverse(w.store, id, site)).rejects.toMatchObject(REFUSED)
  await expect(forkWorktree(w.store, id, {}, { ...site, folder: `${w.root}/copy` })).rejects.toMatchObject(REFUSED)
  await expect(replay(id, { home: w.home, liveTools: true })).rejects.toMatchObject(REFUSED)
  await expect(undo(w.store, await fork(w.store, id), site)).rejects.toMatchObject(REFUSED)
  expect(await diff(w.store, id, {}, site)).toEqual({
    files: [],
    skipped: ['write', 'bash'].map((tool) => expect.stringMatching(`call of ${tool}.*another machine`)),
  })
  expect([w.read('a'), w.read('b'), there.read('a'), there.read('b')]).toEqual([
    'mine',
    'mine, meanwhile',
    'theirs',
    'theirs\n',
  ])
  expect([fs.existsSync(`${w.root}/copy`), fs.existsSync(`${w.home}/checkpoints`)]).toEqual([false, false])
})

test('a session that only read there gets no copy of this folder as its fork', async () => {
  const there = await elsewhere()
  const w = await world({ plugins: there.plugins })
  there.write('a', 'theirs')
  await w.call('read', { file_path: 'a' })
  const forked = forkWorktree(w.store, (await w.session()).id, {}, { home: w.home, env: process.env })
  await expect(forked).rejects.toMatchObject(REFUSED)
})

test('what was done here before the session moved is still undone, and live tools stay here', async () => {
  const there = await elsewhere()
  const w = await world()
  await w.call('write', { file_path: 'a', content: 'here' })
  const { id } = await w.session()
  await replay(id, { home: w.home, liveTools: true, plugins: there.plugins })
  expect(() => there.read('a')).toThrow('ENOENT')
  await w.reopen({ plugins: there.plugins })
  await w.call('write', { file_path: 'a', content: 'there' })
  await w.harness.close()
  const site = { home: w.home, env: process.env }
  await expect(undo(w.store, id, site)).rejects.toMatchObject(REFUSED)
  expect(await undo(w.store, id, { ...site, turn: 1 })).toMatchObject({ applied: true, files: [{ path: 'a' }] })
  expect([w.exists('a'), there.read('a')]).toEqual([false, 'there'])
})

test('in auto, a write or a command there asks, unless a rule allows it', async () => {
  const there = await elsewhere()
  const w = await world({ plugins: there.plugins, mode: 'auto', rules: { allow: ['write(free)'] } })
  there.write('in', 'text')
  w.harness.on('approval/request', () => ({ answer: 'once' }))
  const results = await w.calls(
    ['write', { file_path: 'a', content: 'x' }],
    ['bash', { command: 'touch b' }],
    ['write', { file_path: 'free', content: 'x' }],
    ['read', { file_path: 'in' }],
  )
  expect(results.map(({ isError }) => isError)).toEqual([false, false, false, false])
  const asked = (await w.events('approval/asked')).map(({ data }) => data)
  expect(asked).toMatchObject([
    { reason: expect.stringContaining('could not be undone') },
    { callId: results[1].callId },
  ])
  expect(asked[0].grants).toEqual([expect.stringMatching(/^write/)])
})

test.each(['pure', 'recorded'] as const)('work on another machine replays, with its plugin %s', async (mode) => {
  const plugins = (await elsewhere()).plugins.map((plugin) => ({ ...plugin, replay: mode }))
  const w = await world({ plugins, mode: 'auto' })
  w.harness.on('approval/request', () => ({ answer: 'once' }))
  await w.calls(['write', { file_path: 'a', content: 'x' }], ['bash', { command: 'touch b' }])
  const { id } = await w.session()
  await w.harness.close()
  const { divergence, checked } = await replay(id, { home: w.home, plugins })
  expect([divergence, checked.verdicts]).toEqual([undefined, 2])
})
