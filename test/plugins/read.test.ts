import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test } from 'vitest'
import { world } from '../support/world.ts'

const lines = (n: number, text = 'line') => Array.from({ length: n }, (_, i) => `${text} ${i + 1}\n`).join('')

test.each([
  ['mixed endings and no final newline', Buffer.from('é™\r\ntwo\nthree')],
  ['a BOM', Buffer.from('\ufeffé™\ntwo\nthree\n')],
  ['UTF-16', Buffer.from('\ufeffé™\r\ntwo\r\nthree\r\n', 'utf16le').swap16()],
])('reads a file with %s as numbered text', async (_, bytes) => {
  const w = await world()
  w.write('a', bytes)
  expect((await w.call('read', { file_path: 'a' })).content).toBe('1\té™\n2\ttwo\n3\tthree')
})

test('a long file comes in pages that say how to go on', async () => {
  const w = await world()
  w.write('a', lines(2500))
  w.write('wide', lines(500, '語'.repeat(300)))
  const [first, middle, beyond, wide] = await w.calls(
    ['read', { file_path: 'a' }],
    ['read', { file_path: 'a', offset: 2001, limit: 1 }],
    ['read', { file_path: 'a', offset: 2501 }],
    ['read', { file_path: 'wide' }],
  )
  expect(first.content).toMatch(/2000\tline 2000\n\[Lines 1-2000 of 2500. Go on with offset 2001.\]$/)
  expect(middle.content).toMatch(/^2001\tline 2001\n\[/)
  expect(beyond.content).toContain('has 2500 lines')
  expect(Buffer.byteLength(wide.content)).toBeLessThan(51_000)
})

test('a character that straddles two chunks stays whole', async () => {
  const w = await world()
  w.write('a', `é${'x'.repeat(4 * 1024 * 1024 - 5)}\n😀\n`)
  expect((await w.call('read', { file_path: 'a', offset: 2 })).content).toBe('2\t😀')
})

test('a 50 MB line is cut', async () => {
  const w = await world()
  w.write('a', `${'x'.repeat(50_000_000)}\nnext\n`)
  expect((await w.call('read', { file_path: 'a' })).content).toBe(`1\t${'x'.repeat(2000)} [line cut]\n2\tnext`)
})

test('a file of gigabytes is read only as far as needed', async () => {
  const w = await world()
  fs.truncateSync(w.write('a', lines(3000)), 8 * 1024 ** 3)
  const { content } = await w.call('read', { file_path: 'a', limit: 1 })
  expect(content).toBe('1\tline 1\n[Lines 1-1 of a file of 8589934592 bytes. Go on with offset 2.]')
})

test('what is not a text file gets a short answer', async () => {
  const w = await world()
  execFileSync('mkfifo', [w.path('pipe')])
  fs.symlinkSync('loop', w.path('loop'))
  w.write('binary', Buffer.from([0x7f, 0, 0, 1, 2]))
  w.write('empty', '')
  const files = ['pipe', '/dev/zero', '.', 'loop', 'binary', 'empty']
  const results = await w.calls(...files.map((file_path) => ['read', { file_path }] as [string, object]))
  const expected = [/a pipe/, /a device/, /a folder/, /symlink/, /binary file of 5 bytes/, /empty/]
  expect(results.map(({ content }) => content)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)))
})

test('a missing file names its likely neighbours, unless they are hidden', async () => {
  const w = await world({ rules: { deny: ['read(**/*.key)'] } })
  w.write('src/Main.tsx', '')
  w.write('src/main.key', '')
  expect(await w.call('read', { file_path: 'src/main.ts' })).toMatchObject({
    code: 'FILE_NOT_FOUND',
    content: expect.stringContaining('src/main.ts does not exist. Did you mean src/Main.tsx?'),
  })
})

test('opens a blob of the session by its hash', async () => {
  let hash = ''
  const keeper = {
    name: 'keeper',
    apply: (ctx) =>
      ctx.on('agent/context', async ({ agent }) => {
        hash = await agent.blobs.put(Buffer.from('kept\n'))
      }),
  }
  const w = await world({ plugins: [keeper] })
  await w.run('Hello.')
  expect((await w.call('read', { file_path: `blob:${hash}` })).content).toBe('1\tkept')
  expect((await w.call('read', { file_path: `blob:${'0'.repeat(64)}` })).code).toBe('FILE_NOT_FOUND')
})
