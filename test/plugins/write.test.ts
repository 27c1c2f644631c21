import fs from 'node:fs'
import { expect, test } from 'vitest'
import { world } from '../support/world.ts'

const read: [string, object] = ['read', { file_path: 'a' }]
const write = (content: string): [string, object] => ['write', { file_path: 'a', content }]

test('creates a file with its folders, and logs the diff', async () => {
  const w = await world()
  const result = await w.call('write', { file_path: 'x/y/a', content: 'one\r\n' })
  expect(w.read('x/y/a')).toBe('one\r\n')
  expect(fs.readdirSync(w.path('x/y'))).toEqual(['a'])
  expect(result.details.diff).toBe('--- /dev/null\n+++ x/y/a\n@@ -0,0 +1,1 @@\n+one\r\n')
})

test('refuses a file that was not read, or has changed since', async () => {
  const w = await world()
  w.write('a', 'theirs')
  expect((await w.call(...write('mine'))).code).toBe('FILE_NOT_SEEN')
  await w.call(...read)
  w.write('a', 'THEIRS')
  expect((await w.call(...write('mine'))).content).toContain('has changed')
  expect(w.read('a')).toBe('THEIRS')
})

test('a file stays seen across a restart, a write and an edit', async () => {
  const w = await world()
  w.write('a', 'one')
  await w.call(...read)
  await w.reopen()
  await w.calls(write('two'), ['edit', { file_path: 'a', old_string: 'two', new_string: 'three' }], write('four'))
  expect(w.read('a')).toBe('four')
})

test('an edit alone does not make a file seen', async () => {
  const w = await world()
  w.write('a', 'one and more')
  await w.calls(['edit', { file_path: 'a', old_string: 'one', new_string: 'two' }], write('lost'))
  expect(w.read('a')).toBe('two and more')
})

test('keeps the encoding, the mark and CRLF', async () => {
  const w = await world()
  w.write('a', Buffer.from('\ufeffold\r\n', 'utf16le'))
  await w.calls(read, write('é\nnew\n'))
  expect(w.read('a', 'utf16le')).toBe('\ufeffé\r\nnew\r\n')
})

test('keeps a symlink and the mode, and never changes the old file in place', async () => {
  const w = await world()
  fs.chmodSync(w.write('real', 'old'), 0o775)
  fs.symlinkSync('real', w.path('a'))
  fs.linkSync(w.path('real'), w.path('twin'))
  const [, result] = await w.calls(read, write('new'))
  expect([w.read('real'), w.read('twin'), fs.readlinkSync(w.path('a'))]).toEqual(['new', 'old', 'real'])
  expect(fs.statSync(w.path('real')).mode & 0o777).toBe(0o775)
  expect(result.content).toContain('hard links')
})

test('refuses a read-only file, a folder, and a path through a file', async () => {
  const w = await world()
  w.write('a', 'old', 0o444)
  const [, readOnly, folder, through] = await w.calls(
    read,
    write('new'),
    ['write', { file_path: 'b/', content: '' }],
    ['write', { file_path: 'a/b', content: '' }],
  )
  expect([readOnly.code, folder.code]).toEqual(['FILE_READ_ONLY', 'NOT_A_FILE'])
  expect(through.content).toContain('a part of its path is a file')
  expect([w.read('a'), w.exists('b')]).toEqual(['old', false])
})

test('the logged diff of a large rewrite is bounded', async () => {
  const w = await world()
  w.write('a', 'old\n'.repeat(5000))
  const [, { details }] = await w.calls(read, write('new\n'.repeat(5000)))
  expect(details.diff).toMatch(/@@ -1,5000 \+1,5000 @@.*\[diff cut/s)
  expect(details.diff.length).toBeLessThan(8100)
})

// Root can write in any folder.
test.skipIf(process.getuid() === 0)('a writable file in a read-only folder is refused, naming the folder', async () => {
  const w = await world()
  w.write('a', 'old')
  fs.chmodSync(w.cwd, 0o555)
  const [, result] = await w.calls(read, write('new')).finally(() => fs.chmodSync(w.cwd, 0o755))
  expect(result).toMatchObject({ code: 'FILE_READ_ONLY', content: expect.stringContaining('folder is not writable') })
  expect(w.read('a')).toBe('old')
})

test.each([
  ['cat d/a.txt', true],
  ['cd d && cat -n a.txt 2>/dev/null', true],
  ['cat b.txt d/a.txt; false', true],
  ["sed -n '1,200p' d/a.txt", true],
  ['nl -ba d/a.txt', true],
  ['head -50 d/a.txt', true],
  ['sed -n 2,200p d/a.txt', false],
  ['head -1 d/a.txt', false],
  ['cat d/a.txt | head -1', false],
  ['cat d/a.txt | head -9', false],
  ['cat d/a.txt > c.txt', false],
  ['cat d/a.txt; echo more >> d/a.txt', false],
  ['cat long.txt d/a.txt long.txt', false],
  ['cat b.txt', false],
])('after %j and a resume, a file counts as seen: %s', async (command, isSeen) => {
  const w = await world()
  w.write('d/a.txt', 'one\r\ntwo\r\n')
  w.write('b.txt', 'other\n')
  w.write('long.txt', 'filler\n'.repeat(5000))
  await w.call('bash', { command })
  await w.reopen()
  expect((await w.call('write', { file_path: 'd/a.txt', content: 'x' })).code).toBe(
    isSeen ? undefined : 'FILE_NOT_SEEN',
  )
})

test('a file that has lost a line since cat showed it is not replaced', async () => {
  const w = await world()
  w.write('a.txt', 'one\ntwo\n')
  await w.call('bash', { command: 'cat a.txt' })
  w.write('a.txt', 'one\n')
  expect((await w.call('write', { file_path: 'a.txt', content: 'x' })).content).toContain('has changed')
})
