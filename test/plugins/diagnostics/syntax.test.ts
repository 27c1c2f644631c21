import { expect, test } from 'vitest'
import { project } from './support.ts'

test.each([
  ['a.json', '{\n  "a": 1\n}', '\n}', '', 'a.json:2:9 Invalid JSON: close brace expected'],
  ['a.json', '{ "a": 1 }', '1', '1,', 'a.json:1:11 Invalid JSON: trailing comma'],
  ['a.json', '{ "a": 1 }', '1', '1 /* one */', 'a.json:1:10 Invalid JSON: comments are not allowed'],
  ['a.json', '{}', '{}', '', 'a.json:1:1 Invalid JSON: value expected'],
  ['a.json', '\uFEFF{ "a": 1 }', '1', '1 2', 'a.json:1:10 Invalid JSON: comma expected'],
  ['a.json', '// Why.\n{ "a": 1 }', '1', '', 'a.json:2:9 Invalid JSON: value expected'],
  ['tsconfig.json', '{ "a": 1 }', '1', '1 "b": 2', 'tsconfig.json:1:10 Invalid JSON: comma expected'],
  ['a.yml', 'a: 1\nb: 2\n', 'b', 'a', 'a.yml:2:1 Invalid YAML: Map keys must be unique'],
])('breaking %s, which held %j, is told', async (file, text, from, to, error) => {
  const w = await project({ [file]: text })
  expect(await w.edit(file, from, to)).toEqual([error])
})

test.each([
  ['a sound edit', 'a.json', '{ "a": 1 }', '1', '2'],
  ['a file that was broken', 'a.json', '{ "a": 1', '1', '2,,'],
  ['a comment where they are taken', 'tsconfig.base.json', '{ "a": 1 }', '1', '1, // One.\n'],
  ['a comment beside another', 'a.json', '// Why.\n{ "a": 1 }', '1', '1, // One.\n'],
  ['tags and several documents', 'a.yaml', 'a: 1\n', '1', '!Ref b\n---\na: 2'],
  ['a template in a value', 'a.yaml', 'a: 1\n', '1', '{{ name }}-x'],
  ['JSON Lines', 'a.json', '{}\r\n[1]\r\n', '1', '2'],
  ['a template', 'a.yaml', 'a: 1\n', 'a: 1', '{{- if .Values.a }}\na: 1\n{{- end }}'],
])('%s is no news', async (_, file, text, from, to) => {
  const w = await project({ [file]: text })
  expect(await w.edit(file, from, to)).toEqual([])
})

test('a new file is checked, unless it is empty, and one that nests without end fails nothing', async () => {
  const w = await project({})
  expect(await w.create('a.json', '{')).toHaveLength(1)
  expect(await w.create('b.json', '')).toEqual([])
  for (const file of ['c.json', 'c.yml']) {
    await w.create(file, '['.repeat(20_000))
    expect(w.read(file)).toHaveLength(20_000)
  }
})

test("what a program's edits leave broken comes with the next step", async () => {
  const w = await project({ 'a.json': '[1]', 'b.json': '[1]' }, {}, { tools: 'code' })
  const edit = (file, from, to) =>
    `await tools.edit({ file_path: '${file}', old_string: '${from}', new_string: '${to}' })`
  await w.call('run_code', {
    code: [edit('a.json', ']', ''), edit('b.json', ']', ''), edit('b.json', '1', '2]')].join('\n'),
  })
  const told = (await w.events('user/message')).filter(({ data }) => data.content.includes('New errors'))
  expect(told.map(({ data }) => data.content)).toEqual([
    expect.stringMatching(/earlier edits:\na\.json:1:3 Invalid JSON: close bracket expected$/),
  ])
})
