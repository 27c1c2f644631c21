import fs from 'node:fs'
import { expect, test } from 'vitest'
import { world } from '../support/world.ts'

const lastInput = async (w) => (await w.events('user/message')).at(-1).data

test.each([
  ['Fix $ARGUMENTS now', '/fix $& $1 `a`', 'Fix $& $1 `a` now'],
  ['$2, then $1, for $10', '/fix "a b" c', 'c, then a b, for $10'],
  ['---\ndescription: D\n---\nReview.', '/fix a\nb', 'Review.\n\na\nb'],
  ['Review.', '/fix/file.ts is broken', '/fix/file.ts is broken'],
  ['Review.', '/other', '/other'],
])('the file %j makes of %j the prompt %j', async (file, typed, prompt) => {
  const w = await world()
  w.write('.claude/commands/fix.md', file)
  w.write('../home/commands/fix.md', 'Farther away')
  await w.run(typed)
  expect(await lastInput(w)).toMatchObject({ content: prompt, source: typed === prompt ? 'user' : 'plugin:commands' })
})

test("a folder is part of the name, and a file's shell lines stay text", async () => {
  const w = await world()
  w.write('../.claude/commands/git/state.md', '!`touch ran`')
  await w.run('/git:state')
  expect((await lastInput(w)).content).toBe('!`touch ran`')
  expect(w.exists('ran')).toBe(false)
})

test('a file may be a symlink to another of the project, but not to one outside it', async () => {
  const w = await world()
  fs.mkdirSync(w.path('.claude/commands'), { recursive: true })
  fs.symlinkSync(w.write('prompts/in.md', 'Inside.'), w.path('.claude/commands/in.md'))
  fs.symlinkSync(w.write('../out.md', 'Outside.'), w.path('.claude/commands/out.md'))
  await w.run('/in')
  expect((await lastInput(w)).content).toBe('Inside.')
  await w.run('/out')
  expect((await lastInput(w)).content).toBe('/out')
})

test('a command that gives nothing makes no request', async () => {
  const heard: string[] = []
  const apply = (ctx) => ctx.commands.register({ name: 'note', description: '', run: (args) => void heard.push(args) })
  const w = await world({ plugins: [{ name: 'note', apply }] })
  expect((await w.run('/note this', [])).reason).toBe('completed')
  expect(heard).toEqual(['this'])
  expect(w.model.requests).toEqual([])
})

test('a file whose name cannot be a command says so', async () => {
  const w = await world()
  for (const name of ['compact', 'fix (1)']) w.write(`.claude/commands/${name}.md`, 'Review.')
  await w.run('Go.')
  expect(w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)).toEqual([
    '.claude/commands/compact.md was skipped: there is already a command /compact. Rename the file.',
    expect.stringMatching(/fix \(1\)\.md was skipped: a command's name has only letters/),
  ])
})

test.each(['../home', '../.agents', '.reprise'])('commands and agents in %s are found in auto mode', async (place) => {
  const w = await world({ mode: 'auto' })
  w.write(`${place}/commands/fix.md`, 'Review.')
  w.write(`${place}/agents/critic.md`, 'Finds faults.')
  await w.run('/fix')
  expect((await lastInput(w)).content).toBe('Review.')
  expect(w.model.requests[0].body.includes('critic: Finds faults.')).toBe(true)
})
