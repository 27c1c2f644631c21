import { expect, test } from 'vitest'
import { parseMarkdown, readMarkdown } from '../../src/machine/prompt-files.ts'
import { scratch } from '../support/world.ts'

test.each([
  ['description: Use when: always\ntools: [a, b]', { description: 'Use when: always', tools: ['a', 'b'] }],
  ['description: >-\n  one\n  two\nversion: 1.10', { description: 'one two', version: '1.10' }],
  ['# note\nhint: [a] [b]\ntools:\n- a', { hint: '[a] [b]', tools: ['a'] }],
  ['description: "Quoted" and more\n  below', { description: '"Quoted" and more below' }],
  ['name:tight', { name: 'tight' }],
])('the front matter %j is understood', async (written, fields) => {
  expect(await parseMarkdown(`---\n${written}\n---\nA\n---\nB\n`)).toEqual({ fields, body: 'A\n---\nB' })
})

test('a file may be UTF-16 with CRLF, but not huge or binary', async () => {
  const { write } = await scratch()
  const wide = write('a.md', Buffer.from('\ufeff---\r\nname: é\r\n---\r\nBody', 'utf16le'))
  expect(await readMarkdown(wide)).toEqual({ fields: { name: 'é' }, body: 'Body' })
  await expect(readMarkdown(write('b.md', 'x'.repeat(300_000)))).rejects.toThrow('over 256 kB')
  await expect(readMarkdown(write('c.md', Buffer.from([1, 0, 0, 0, 2])))).rejects.toThrow('not text')
})
