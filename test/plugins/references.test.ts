import fs from 'node:fs'
import { expect, test } from 'vitest'
import type { HarnessOptions } from '../../src/index.ts'
import { PNG } from '../support/images.ts'
import { callTo, plugin, toolPlugin } from '../support/plugins.ts'
import { world } from '../support/world.ts'

async function project(files: Record<string, string | Buffer>, options: HarnessOptions = {}) {
  const w = await world(options)
  for (const [file, content] of Object.entries(files)) w.write(file, content)
  const messages = async () => (await w.events('user/message')).map(({ data }) => data)
  const attached = async () => (await messages()).filter(({ by }) => by === 'plugin:references')
  const notices = () => w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)
  return { w, messages, attached, notices }
}

test('files, ranges and folders come before the prompt, which stays as typed', async () => {
  const { w, messages, attached } = await project({
    'a.txt': 'one\r\ntwo\r\nthree\r\n',
    'a b.txt': Buffer.from('\ufeffGrüße', 'utf16le'),
    'src/x.ts': '',
    'src/lib/y.ts': '',
  })
  const prompt = 'See @a.txt, (@"a b.txt") and @a.txt:2-9. Is @./a.txt in @src?'
  await w.run(prompt)
  expect((await attached()).map(({ source, content }) => [source, content])).toEqual([
    ['file:a.txt', 'Attached file a.txt:\n\n1\tone\n2\ttwo\n3\tthree'],
    ['file:a b.txt', 'Attached file a b.txt:\n\n1\tGrüße'],
    ['file:a.txt', 'Attached file a.txt, lines 2-3:\n\n2\ttwo\n3\tthree'],
    ['file:src', 'Attached folder src:\n\nlib/\nx.ts'],
  ])
  expect((await messages()).at(-1)).toMatchObject({ source: 'user', content: prompt })
  expect(w.model.requests).toHaveLength(1)
})

test('addresses, code and missing files are plain text', async () => {
  const { w, attached, notices } = await project({ 'example.com': 'x', 'test/a': 'x' })
  await w.run('me@example.com @gone @test() `@test` @. @... @@ -1 +1 @@\n+@test\n```py\n@test\n```\n@a\0b')
  expect([await attached(), notices()]).toEqual([[], []])
})

test('what is hidden, outside or unfit is skipped with a notice', async () => {
  const files = { '../out': 'SECRET', 'keys/k': 'SECRET', '.env': 'SECRET', bin: '\0\0\0', cut: PNG.subarray(0, 50) }
  const { w, attached, notices } = await project(files, { mode: undefined, rules: { deny: ['read(keys/**)'] } })
  fs.symlinkSync('../out', w.path('away'))
  fs.symlinkSync('keys/k', w.path('alias'))
  await w.run('@../out @away @keys/k @.env @bin @cut @./')
  await w.run('@alias')
  const reasons = ['outside', 'outside', 'permissions', 'permissions', 'neither text', 'truncated', 'permissions']
  expect(notices()).toEqual(reasons.map((reason) => expect.stringContaining(reason)))
  expect(await attached()).toMatchObject([{ content: expect.not.stringContaining('.env') }])
  expect(w.model.requests.at(-1).body.toString()).not.toContain('SECRET')
})

test('the number and the bytes of attachments are bounded', async () => {
  const names = Array.from({ length: 11 }, (_, index) => `f${index}`)
  const long = `${'x'.repeat(1000)}\n`.repeat(100)
  const { w, attached, notices } = await project({ ...Object.fromEntries(names.map((name) => [name, 'x'])), long })
  await w.run('@long @long:2-99 @long:3-99 @long:4-99')
  const texts = (await attached()).map(({ content }) => content)
  for (const text of texts) expect(text).toMatch(/Read the file for the rest.]$/)
  expect(texts.join('').length).toBeLessThan(100_300)
  await w.run(names.map((name) => `@${name}`).join(' '))
  expect(await attached()).toHaveLength(texts.length + 10)
  expect(notices()).toEqual([expect.stringContaining('100 kB'), expect.stringMatching(/^@f10 .* 10 references/)])
})

test("steering and a command's arguments attach, but a plugin's words and a rejected prompt do not", async () => {
  const gate = plugin('gate', (ctx) => {
    ctx.commands.register({ name: 'review', description: '', run: (args) => `Review ${args} and @c` })
    ctx.on('agent/pre-step', (step, next) =>
      step.input.some(({ content }) => content.startsWith('No')) ? { reject: 'no' } : next(),
    )
  })
  const steer = toolPlugin('wait', { execute: async () => `${await (await w.session()).steer('Also @b')}` })
  const { w, attached } = await project({ a: '1', b: '2', c: '3' }, { plugins: [gate, steer] })
  await w.run('No @c', [])
  await w.run('/review @a', [callTo('wait'), { text: 'Done.' }])
  expect((await attached()).map(({ source }) => source)).toEqual(['file:a', 'file:b'])
})

test('an added folder counts as part of the workspace', async () => {
  const { w, attached } = await project({ '../lib/a.txt': 'one\n' })
  await w.reopen({ addDirs: [w.path('../lib')] })
  await w.run('See @../lib/a.txt')
  const expected = `Attached file ${w.path('../lib/a.txt')}:\n\n1\tone`
  expect((await attached()).map(({ content }) => content)).toEqual([expected])
})
