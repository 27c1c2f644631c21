import fs from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { findOccurrences, sourceOf } from '../../src/plugins/files/splice.ts'
import { plain } from '../../src/plugins/files/twins.ts'
import { world } from '../support/world.ts'

const found = (text: string, old: string) => findOccurrences(sourceOf(Buffer.from(text)), old)

test.each([
  ['said “hello” to Tom', '"hello" to Tom', '"hello" to Ann', 'said “hello” to Ann'],
  ['a “hello” b', 'a "hello" b', 'a "big world" b', 'a “big world” b'],
  ['said “hello”', 'said "hello"', 'said "hi" and "hello"', 'said "hi" and “hello”'],
  ['cafe\u0301 10–20\u00a0€\r\nx', 'café 10-20 €\nx', 'café 10-30 €\ny', 'cafe\u0301 10–30\u00a0€\r\ny'],
  ['é 😀 café one', 'cafe\u0301 one', 'cafe\u0301 two', 'é 😀 café two'],
  ['x = "a"', 'x = “a”', 'y = “a”', 'y = "a"'],
  ['한글 a'.normalize('NFD'), '한글 a', '한글 b', '한글 b'.normalize('NFD')],
  ['“a” "a"', '"a"', '"b"', '“a” "b"'],
])('in %j, an edit of %j changes only what it meant to', async (text, old, now, wanted) => {
  expect(`${await (await found(text, old)).replaceWith(now)}`).toBe(wanted)
})

test('whatever the spelling, what surrounds a changed word keeps its bytes', async () => {
  const part = fc
    .array(fc.constantFrom('“', '’', '—', '\u202f', 'é', 'e\u0301', ' ', '\n', 'a', '😀', '"'))
    .map((all) => all.join(''))
  const property = fc.asyncProperty(part, part, async (left, right) => {
    const around = (word: string) => `${left}<${word}>${right}`
    expect(`${await (await found(around('old'), plain(around('old')))).replaceWith(plain(around('new')))}`).toBe(
      around('new'),
    )
  })
  await fc.assert(property, { seed: 21, numRuns: 500 })
})

test('twins do not match where that would be a guess', async () => {
  expect([(await found('a - b', '—')).lines, (await found('“x\u0301', '"x')).lines]).toEqual([[], []])
  const w = await world()
  w.write('a.md', 'a–b\na—b\nc–d c–d\n')
  const edit = (old_string: string, replace_all: boolean) =>
    w.call('edit', { file_path: 'a.md', old_string, new_string: `${old_string}!`, replace_all })
  for (const [old, all] of [
    ['a-b', false],
    ['a-b', true],
    ['c-d', false],
  ] as const)
    expect(await edit(old, all)).toMatchObject({ code: 'AMBIGUOUS_MATCH' })
  await edit('c-d', true)
  expect(w.read('a.md')).toBe('a–b\na—b\nc–d! c–d!\n')
})

test('every file tool finds a name by its twin, and the real name is judged', async () => {
  const w = await world({ rules: { deny: ['read(no\u202fway.txt)'] } })
  const [real, typed] = ['cafe\u0301/9.41\u202fAM.txt', 'café/9.41 AM.txt']
  for (const name of [real, 'no\u202fway.txt', 'a–b', 'a—b']) w.write(name, '1\n')
  const results = await w.calls(
    ['read', { file_path: typed }],
    ['write', { file_path: typed, content: '2\n' }],
    ['edit', { file_path: typed, old_string: '2', new_string: '3' }],
    ['apply_patch', { input: `*** Begin Patch\n*** Update File: ${typed}\n-3\n+4\n*** End Patch` }],
    ['read', { file_path: 'no way.txt' }],
    ['read', { file_path: 'a-b' }],
  )
  expect(results.map(({ code }) => code)).toEqual([...Array(4), 'DENIED', 'FILE_NOT_FOUND'])
  const word = String.raw`$'cafe\xcc\x81/9.41\xe2\x80\xafAM.txt'`
  for (const { content } of results.slice(0, 4)) expect(content).toContain(`In a command, write ${word}]`)
  expect((await w.call('bash', { command: `cat ${word}` })).content).toBe('4\n')
  expect((await w.call('read', { file_path: `./${real}` })).content).toBe('1\t4')
  expect((await w.call('grep', { pattern: '4', path: typed })).content).toBe(`${real}:1:4`)
  expect((await w.call('glob', { pattern: '*', path: 'café' })).content).toBe(real)
  expect(await w.call('grep', { pattern: '1', path: 'no way.txt' })).toMatchObject({ code: 'DENIED' })
  expect(results[5].content).toContain('Did you mean a–b or a—b?')
  expect([w.read(real), fs.readdirSync(w.cwd).length]).toEqual(['4\n', 4])
})

test('a deny rule covers the twins of what it names, and an allow rule does not', async () => {
  const rules = { deny: ['read(café/**)', "read(Jo's.txt)", 'read(**/* AM.txt)'], allow: ["write(it's)"] }
  const w = await world({ mode: 'ask', rules })
  const names = ['cafe\u0301/a', 'Jo’s.txt', 'd/9\u202fAM.txt']
  for (const name of names) w.write(name, 'hush\n')
  const reads = [...names, ...names.map(plain)].map((file_path): [string, object] => ['read', { file_path }])
  for (const result of await w.calls(...reads)) expect(result).toMatchObject({ code: 'DENIED' })
  expect((await w.call('grep', { pattern: 'hush' })).content).toBe('No matches.')
  expect((await w.call('bash', { command: 'grep -r hush .' })).content).not.toContain(':hush')
  expect(await w.call('write', { file_path: 'it’s', content: '' })).toMatchObject({ code: 'DENIED' })
})
