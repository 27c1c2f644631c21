import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs'
import { createHarness, memoryStore } from 'reprise-harness'
import { scriptedModel } from 'reprise-harness/testing'
import { expect, onTestFinished, test } from 'vitest'
import { BUBBLEWRAP, describeWith } from '../../test/support/programs.ts'
import { scratch } from '../../test/support/world.ts'
import { copyFolder, TaskFolder } from '../dist/worker/workspace.js'

const HELD = { isTakeover: false, confirm: async () => {} }

/** A task whose first sitting has made a workspace, and never left. */
async function begun() {
  const w = await scratch()
  const sitting = (epoch: number) => new TaskFolder(w.cwd, 't', epoch)
  const fill = (text: string) => async (draft: string) => {
    mkdirSync(`${draft}/work`)
    writeFileSync(`${draft}/work/a`, text)
  }
  const first = sitting(1)
  await first.enter(HELD, undefined)
  await first.replace(fill('first'))
  const entered = async (epoch: number) => {
    const folder = sitting(epoch)
    await folder.enter(HELD, first.workspace)
    return folder
  }
  return { ...w, sitting, fill, first, entered }
}

test('each takeover is counted, and a sitting that left is none', async () => {
  const w = await begun()
  await w.entered(2)
  await (await w.entered(3)).leave()
  const last = await w.entered(4)
  await last.tidy(undefined)
  expect([last.workspace, w.read('t/work/a'), await last.takeovers()]).toEqual([w.first.workspace, 'first', 2])
  expect([w.exists('t/2.old-work'), w.exists('t/4.old-work')]).toEqual([false, false])
})

test.each(['copying', 'copied', 'set aside', 'put in place'])(
  'a crash with the workspace %s loses nothing',
  async (point) => {
    const w = await begun()
    const at = (name: string) => `${w.cwd}/t/${name}`
    if (point === 'copying') w.write('t/2.draft/work/a', 'fi')
    else w.write('t/ready/work/a', 'first')
    if (point === 'set aside' || point === 'put in place') renameSync(at('work'), at('2.old-work'))
    if (point === 'put in place') renameSync(at('ready/work'), at('work'))
    await w.entered(3)
    expect([w.read('t/work/a'), w.exists('t/ready')]).toEqual(['first', false])
  },
)

test('a sitting that wakes after a takeover can replace nothing, and one that comes late takes nothing', async () => {
  const w = await begun()
  const third = await w.entered(3)
  await expect(w.first.replace(w.fill('stale'))).rejects.toThrow('ENOENT')
  const late = w
    .sitting(2)
    .enter({ isTakeover: true, confirm: () => Promise.reject(new Error('lost')) }, third.workspace)
  await expect(late).rejects.toThrow('lost')
  await w.first.tidy(undefined)
  expect([w.read('t/work/a'), w.exists('t/3.lease/held'), w.exists('t/2.lease')]).toEqual(['first', true, false])
})

test('a task of version 0.1 keeps the path in its log', async () => {
  const w = await scratch()
  w.write('t/1000001/a', 'old')
  const folder = new TaskFolder(w.cwd, 't', 1_000_002)
  await folder.enter({ ...HELD, isTakeover: true }, `${w.cwd}/t/1000001`)
  expect(w.exists('t/1000002.old-1000001/a')).toBe(true)
  await folder.tidy(undefined)
  expect([folder.workspace, w.read('t/1000001/a'), await folder.takeovers()]).toEqual([`${w.cwd}/t/1000001`, 'old', 1])
})

describeWith(BUBBLEWRAP, 'a call that was dispatched before a takeover', () => {
  test.each([
    ['write', (path) => ({ file_path: path, content: 'stale' })],
    ['bash', (path) => ({ command: `echo stale > ${path}` })],
  ])('cannot %s in the new workspace', async (name, args) => {
    const w = await begun()
    const { workspace: cwd, lease } = w.first
    const model = await scriptedModel([{ calls: [{ name, arguments: args(`${cwd}/late`) }] }, { text: 'Done.' }])
    const guest = { folder: w.first.part('own'), lease }
    const harness = await createHarness({ home: w.home, cwd, config: model.config, store: memoryStore(), guest })
    onTestFinished(() => Promise.all([harness.close(), model.close()]))
    harness.on('tools/execute', (_, next) => w.entered(2).then(() => next()))
    await harness.run('Go.')
    expect([w.exists('t/work/late'), model.requests[1].json.messages.at(-1).content]).toEqual([
      false,
      expect.stringContaining('has been taken over'),
    ])
  })
})

test('a copy follows no link that a command puts in the place of a folder meanwhile', async () => {
  const w = await scratch()
  for (const file of ['d/a.txt', 'b.txt', '../keys/a.txt']) w.write(file, file)
  await copyFolder(w.cwd, `${w.root}/copy`, (path) => {
    if (path !== w.path('d/a.txt')) return true
    renameSync(w.path('d'), w.path('../away'))
    symlinkSync('../keys', w.path('d'))
    return true
  })
  expect([w.read('../copy/b.txt'), w.exists('../copy/d/a.txt')]).toEqual(['b.txt', false])
})
