import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test } from 'vitest'
import { world } from '../support/world.ts'

type World = Awaited<ReturnType<typeof world>>

async function told(w: World): Promise<string[]> {
  const messages = await w.events('user/message')
  return messages.filter(({ data }) => data.source.startsWith('file:')).map(({ data }) => data.content)
}

const notices = (w: World) => w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)

test('gives the home first, then the repository root down to the workspace', async () => {
  const w = await world()
  execFileSync('git', ['init', '-q', w.root])
  w.write('../home/AGENTS.md', Buffer.from('\ufeffhome é', 'utf16le'))
  w.write('../CLAUDE.md', Buffer.from('root \x99', 'latin1'))
  w.write('AGENTS.md', 'here\r\nand\rthere\r')
  w.write('CLAUDE.md', 'passed over')
  await w.run('Hello.')
  expect(await told(w)).toEqual([
    `Instructions from ${w.home}/AGENTS.md:\n\nhome é`,
    `Instructions from ${w.root}/CLAUDE.md:\n\nroot \ufffd`,
    'Instructions from AGENTS.md:\n\nhere\nand\nthere',
  ])
})

test('outside a repository, nothing above the workspace counts', async () => {
  const w = await world()
  w.write('../AGENTS.md', 'above')
  await w.run('Hello.')
  expect(await told(w)).toEqual([])
})

test('a change and a removal are each told once, across resumes', async () => {
  const w = await world()
  const steps = [
    () => w.write('AGENTS.md', 'one'),
    () => w.write('AGENTS.md', 'two'),
    () => fs.rmSync(w.path('AGENTS.md')),
  ]
  for (const step of steps) {
    step()
    await w.run('Hello.')
    await w.reopen()
    await w.run('Again.')
  }
  expect(await told(w)).toEqual([
    expect.stringMatching(/AGENTS.md:\n\none$/),
    expect.stringMatching(/replace the earlier version.*two$/s),
    expect.stringMatching(/AGENTS.md were removed/),
  ])
})

test("a subfolder's file comes once a call has touched a path there, and is watched from then on", async () => {
  const w = await world()
  for (const folder of ['a', 'a/b', 'other', 'node_modules/x']) w.write(`${folder}/AGENTS.md`, `in ${folder}`)
  await w.calls(['write', { file_path: 'a/b/c', content: '' }], ['read', { file_path: 'node_modules/x/y' }])
  expect(await told(w)).toEqual([
    'Instructions from a/AGENTS.md, for work under a/:\n\nin a',
    'Instructions from a/b/AGENTS.md, for work under a/b/:\n\nin a/b',
  ])
  fs.rmSync(w.path('a/b'), { recursive: true })
  await w.reopen()
  await w.run('Again.')
  expect((await told(w)).slice(2)).toEqual([expect.stringContaining('a/b/AGENTS.md were removed')])
})

test('an edit within a turn reaches the next step', async () => {
  const w = await world()
  w.write('AGENTS.md', 'one')
  await w.call('edit', { file_path: 'AGENTS.md', old_string: 'one', new_string: 'two' })
  expect((await told(w)).at(-1)).toMatch(/two$/)
})

test.each([
  ['empty', (file: string) => fs.writeFileSync(file, ' \n'), 0],
  ['a folder', (file: string) => fs.mkdirSync(file), 1],
  ['a pipe', (file: string) => execFileSync('mkfifo', [file]), 1],
  ['binary', (file: string) => fs.writeFileSync(file, '\0\0\0'), 1],
  ['a symlink out of the repository', (file: string) => fs.symlinkSync('../private', file), 1],
])('an AGENTS.md that is %s gives way to CLAUDE.md', async (_, make, noticeCount) => {
  const w = await world()
  w.write('../private', 'secret')
  w.write('CLAUDE.md', 'fallback')
  make(w.path('AGENTS.md'))
  await w.run('Hello.')
  await w.run('Again.')
  expect(await told(w)).toEqual(['Instructions from CLAUDE.md:\n\nfallback'])
  expect(notices(w)).toEqual(Array(noticeCount).fill(expect.stringContaining('AGENTS.md was skipped')))
})

test("a symlink within the repository is followed, and so is any of the home's", async () => {
  const w = await world()
  fs.symlinkSync(w.write('../dotfiles/rules', 'mine'), `${w.home}/AGENTS.md`)
  fs.symlinkSync(w.write('docs/rules', 'ours'), w.path('AGENTS.md'))
  await w.run('Hello.')
  expect(await told(w)).toEqual([expect.stringMatching(/mine$/), expect.stringMatching(/ours$/)])
})

test('a long file is cut, and both the model and the user are told', async () => {
  const w = await world()
  w.write('AGENTS.md', 'rule\n'.repeat(100_000))
  await w.run('Hello.')
  const [text] = await told(w)
  expect(text.length).toBeLessThan(64_200)
  expect(text).toContain('Cut at 64 kB')
  expect(notices(w)).toEqual([expect.stringContaining('first 64 kB')])
})

test('a hidden file is skipped, also behind a symlink', async () => {
  const w = await world({ rules: { deny: ['read(keys/**)', 'read(CLAUDE.md)'] } })
  fs.symlinkSync(w.write('keys/a', 'secret'), w.path('AGENTS.md'))
  w.write('CLAUDE.md', 'secret')
  await w.run('Hello.')
  expect(await told(w)).toEqual([])
})
