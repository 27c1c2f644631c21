import fs from 'node:fs'
import { applyPatch } from 'diff'
import fc from 'fast-check'
import native from 'fs-native-extensions'
import { expect, test } from 'vitest'
import type { Encoding } from '../../src/machine/encoding.ts'
import { unifiedDiff } from '../../src/plugins/files/diff.ts'
import { findOccurrences, sourceOf } from '../../src/plugins/files/splice.ts'
import { world } from '../support/world.ts'

async function edit(before: string | Buffer, old_string: string, new_string: string, more = {}, options = {}) {
  const w = await world(options)
  w.write('a', before)
  const result = await w.call('edit', { file_path: 'a', old_string, new_string, ...more })
  return { ...result, after: w.read('a', typeof before === 'string' ? 'utf8' : 'latin1'), w }
}

test.each([
  ['dollar signs', 'a b', 'a', "$& $' $$", "$& $' $$ b"],
  ['LF against CRLF', '\ufeffa\r\nb\r\nc', 'a\nb', '1\n2\n3', '\ufeff1\r\n2\r\n3\r\nc'],
  ['CRLF against LF', 'a\nb\n', 'a\r\nb', '1\r\n2', '1\n2\n'],
  ['mixed endings', 'a\r\nb\nc\r\n', 'a\nb\nc', 'a\nB\nc', 'a\r\nB\nc\r\n'],
  ['one line that becomes two', 'a\nb\r\nc\n', 'b', '1\n2', 'a\n1\r\n2\r\nc\n'],
  ['a last line with no ending', 'a\r\nb', 'b', '1\n2', 'a\r\n1\r\n2'],
  ['a match that starts at an ending', 'a\r\nb\r\n', '\nb', '', 'a\r\n'],
])('replaces just the match: %s', async (_, before, old, replacement, after) => {
  expect(await edit(before, old, replacement)).toMatchObject({ isError: false, after })
})

test.each([
  ['Latin-1', 'caf\xe9'],
  ['GBK', '\xd6\xd0\xce\xc4'],
  ['Shift JIS', '\x95\x5c\x8e\xa6'],
])('a file in %s is said not to be UTF-8, and takes only ASCII', async (_, word) => {
  const text = `a = "${word}"\nb = 1\n`
  const before = Buffer.from(text, 'latin1')
  const { after, w } = await edit(before, 'b = 1', 'b = 2')
  expect(after).toBe(text.replace('1', '2'))
  expect((await w.call('read', { file_path: 'a' })).content).toContain('b = 2\n[The file is not UTF-8')
  expect((await w.call('write', { file_path: 'a', content: 'é' })).code).toBe('UNENCODABLE')
  expect(await edit(before, '1', 'é')).toMatchObject({ code: 'UNENCODABLE', after: text })
  expect(await edit(before, '"\ufffd', '"')).toMatchObject({ code: 'UNENCODABLE', after: text })
})

test('the second byte of a Shift JIS character is not taken for a backslash', async () => {
  const result = await edit(Buffer.from('\x95\x5c a\\b', 'latin1'), '\\', '/', { replace_all: true })
  expect(result).toMatchObject({ code: 'UNENCODABLE', after: '\x95\x5c a\\b' })
})

test('two matches change nothing and are shown, unless all are meant', async () => {
  const before = 'x = 1\ny\nx = 2\n'
  const refused = await edit(before, 'x', 'z')
  expect(refused).toMatchObject({ code: 'AMBIGUOUS_MATCH', after: before })
  expect(refused.content).toContain('1\tx = 1\n--\n3\tx = 2')
  expect((await edit(before, 'x', 'xx', { replace_all: true })).after).toBe('xx = 1\ny\nxx = 2\n')
  expect((await edit('aaa', 'aa', 'b')).code).toBe('AMBIGUOUS_MATCH')
})

test('a near match changes nothing and is shown with its lines', async () => {
  const before = 'top\nif (ready) {\n\tgo()  \n}\n'
  const spaces = await edit(before, 'if (ready) {\n  go()\n}', 'x')
  expect(spaces).toMatchObject({ code: 'NO_MATCH', after: before })
  expect(spaces.content).toContain('whitespace:\n2\tif (ready) {\n3\t\tgo()  \n4\t}')
  expect((await edit(before, 'if (ready) {\n\tstop()', 'x')).content).toContain('here:\n2\tif (ready) {\n3\t\tgo()')
})

test('an edit that is sent again is told that it may have been made', async () => {
  const { after } = await edit('top\r\ncolour = red\r\n', 'red', 'blue\nshade = 2')
  const again = await edit(after, 'red', 'blue\nshade = 2')
  expect(again).toMatchObject({ code: 'NO_MATCH', after })
  expect(again.content).toContain('new_string is at line 2, so this edit may have been made already.')
  for (const noSign of ['', '=', 'top', 'absent']) {
    expect((await edit(after, 'top line', noSign)).content).not.toContain('already')
  }
})

test('a file that is denied for reading cannot be probed by an edit', async () => {
  const { code } = await edit('key = secret', 'key=', 'x', {}, { rules: { deny: ['read(a)'] } })
  expect(code).toBe('DENIED')
})

test('refuses an empty old_string, a change of nothing, and a binary', async () => {
  expect(await edit('a', '', 'b')).toMatchObject({ isError: true, after: 'a' })
  expect(await edit('a', 'a', 'a')).toMatchObject({ isError: true, after: 'a' })
  expect(await edit('a\0\0', 'a', 'b')).toMatchObject({ isError: true, after: 'a\0\0' })
})

test('a person is shown the diff before anything changes', async () => {
  const asker = {
    name: 'asker',
    apply(ctx) {
      ctx.on('tools/pre-execute', () => ({ kind: 'ask' }))
      ctx.on('approval/request', () => ({ answer: 'reject' }))
    },
  }
  const { w, after } = await edit('a\nb\n', 'b', 'c', {}, { plugins: [asker] })
  const [asked] = await w.events('approval/asked')
  expect(asked.data.preview).toEqual({ kind: 'diff', text: '--- a\n+++ a\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n' })
  expect(after).toBe('a\nb\n')
})

test('every byte outside the matches is kept, in any encoding and among invalid bytes', async () => {
  const encodings = fc.constantFrom<Encoding>('utf-8', 'utf-16le', 'utf-16be')
  const byte = fc.oneof(
    fc.constantFrom(0, 10, 13),
    fc.integer({ min: 0, max: 255 }).filter((n) => n !== 0x3c),
  )
  const junk = fc.array(fc.tuple(byte, byte), { maxLength: 20 }).map((pairs) => Buffer.from(pairs.flat()))
  const words = fc.string({ unit: fc.constantFrom('a', 'é', '€', '$', '&', ' ', '\n') })
  const gaps = fc.array(junk, { minLength: 2, maxLength: 4 })
  const ending = fc.constantFrom('\n', '\r\n')
  const property = fc.asyncProperty(
    fc.record({
      encoding: encodings,
      bom: fc.boolean(),
      gaps,
      old: words,
      replacement: words,
      ending,
      odd: fc.boolean(),
    }),
    async ({ encoding, bom, gaps, old, replacement, ending, odd }) => {
      const encode = (text: string) => {
        const bytes = Buffer.from(text, encoding === 'utf-8' ? 'utf8' : 'utf16le')
        return encoding === 'utf-16be' ? bytes.swap16() : bytes
      }
      const fileWith = (text: string) =>
        Buffer.concat([
          encode(bom ? '\ufeff' : ''),
          ...gaps.flatMap((gap, index) => (index ? [encode(text.replaceAll('\n', ending)), gap] : [gap])),
          Buffer.from(odd ? [0xd8] : []),
        ])
      const wanted = `<${old}\n>`
      const found = await findOccurrences(sourceOf(fileWith(wanted), encoding), wanted)
      expect(found.lines).toHaveLength(gaps.length - 1)
      expect(await found.replaceWith(replacement)).toEqual(fileWith(replacement))
    },
  )
  await fc.assert(property, { seed: 1252, numRuns: 500 })
})

test('a diff turns the old text into the new', async () => {
  const text = fc.string({ unit: fc.constantFrom('a\n', 'a\n', 'b\n', '\n', 'c'), maxLength: 12 })
  const property = fc.asyncProperty(text, text, text, text, async (start, old, replacement, end) => {
    const [before, after] = [start + old + end, start + replacement + end]
    expect(applyPatch(before, await unifiedDiff('a', before, after, 10_000))).toBe(after)
  })
  await fc.assert(property, { seed: 7, numRuns: 300 })
})

test('an edit that is given both alone and in the list is made once', async () => {
  const w = await world()
  w.write('a.txt', 'one\n')
  const edit = { old_string: 'one', new_string: 'one more' }
  await w.call('edit', { file_path: 'a.txt', ...edit, edits: [edit] })
  expect(w.read('a.txt')).toBe('one more\n')
})

test('several edits apply in order, or not at all, and a failure says which', async () => {
  const w = await world()
  w.write('a.txt', 'one two two\n')
  const first = { old_string: 'one', new_string: 'uno' }
  const edit = (...edits: object[]) => w.call('edit', { file_path: 'a.txt', edits })
  expect(await edit(first, { old_string: 'two', new_string: '2' })).toMatchObject({
    code: 'AMBIGUOUS_MATCH',
    content: expect.stringMatching(/^Edit 2 of 2 failed.*\nold_string matches 2 times/),
  })
  for (const args of [{}, { old_string: 'one' }, { edits: [] }, { ...first, new_string: '1', edits: [first] }])
    expect(await w.call('edit', { file_path: 'a.txt', ...args })).toMatchObject({ code: 'INVALID_ARGUMENTS' })
  expect(w.read('a.txt')).toBe('one two two\n')
  const result = await edit(
    first,
    { old_string: 'uno', new_string: '1' },
    { old_string: 'two', new_string: '2', replace_all: true },
  )
  expect([result.content, w.read('a.txt')]).toEqual(['Edited a.txt: 4 replacements, from line 1.', '1 2 2\n'])
})

test("keeps the file's extended attributes", async ({ skip }) => {
  const w = await world()
  const before = fs.openSync(w.write('a', 'one\n'), 'r')
  await native.setAttr(before, 'user.origin', 'mail').catch(() => skip('this disk has no extended attributes'))
  fs.closeSync(before)
  await w.call('edit', { file_path: 'a', old_string: 'one', new_string: 'two' })
  const after = fs.openSync(w.path('a'), 'r')
  expect([w.read('a'), String(native.getAttrSync(after, 'user.origin'))]).toEqual(['two\n', 'mail'])
  fs.closeSync(after)
})
