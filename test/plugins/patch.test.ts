import fs from 'node:fs'
import { applyPatch, structuredPatch } from 'diff'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { localFiles } from '../../src/machine/files.ts'
import { patchTool } from '../../src/plugins/files/patch.ts'
import { applyHunks, parsePatch } from '../../src/plugins/files/patch-format.ts'
import { scratch, world } from '../support/world.ts'

const text = (...lines: string[]) => ['*** Begin Patch', ...lines, '*** End Patch'].join('\n')
const patch = (w, ...lines: string[]) => w.call('apply_patch', { input: text(...lines) })
const applied = (before: string, ...lines: string[]) =>
  applyHunks(before, parsePatch(text('*** Update File: a', ...lines))[0].hunks, 'a')

test('a patch adds, updates, moves and deletes, with one diff of it all', async () => {
  const w = await world()
  w.write('a.txt', 'one\ntwo\n')
  w.write('run.sh', 'echo a\n', 0o750)
  w.write('old.txt', 'x\n')
  const result = await patch(
    w,
    ...['*** Update File: a.txt', '@@', ' one', '-two', '+2', ''],
    ...['*** Update File: run.sh', '*** Move to: bin/run', '@@', '-echo a', '+echo b'],
    ...['*** Add File: new.txt', '+hello', '', '+there', '', '*** Delete File: old.txt'],
  )
  expect(result.content).toBe('Updated a.txt.\nMoved run.sh to bin/run.\nAdded new.txt.\nDeleted old.txt.')
  expect(['a.txt', 'bin/run', 'new.txt'].map((name) => w.read(name))).toEqual([
    'one\n2\n',
    'echo b\n',
    'hello\n\nthere\n',
  ])
  expect(['run.sh', 'old.txt'].map(w.exists)).toEqual([false, false])
  expect(fs.statSync(w.path('bin/run')).mode & 0o777).toBe(0o750)
  expect(result.details.diff).toMatch(/^--- a.txt\n[\s\S]*--- old.txt\n\+\+\+ \/dev\/null\n@@ -1,1 \+0,0 @@\n-x\n$/)
  expect((await w.events('tool/call'))[0].data.card).toMatchObject({ kind: 'diff', subject: '4 files' })
  expect(await w.call('write', { file_path: 'new.txt', content: '' })).toMatchObject({ isError: false })
  expect(await w.call('write', { file_path: 'a.txt', content: '' })).toMatchObject({ code: 'FILE_NOT_SEEN' })
})

test.each([
  ['a seek', 'a:\n x\nb:\n x\n', ['@@ b:', '- x', '+ y'], 'a:\n x\nb:\n y\n'],
  ['nested seeks', 'A\n f\n x\nB\n f\n x\n', ['@@ B', '@@  f', '- x', '+ y'], 'A\n f\n x\nB\n f\n y\n'],
  ['a seek that is part of a line', 'x\ndef f(a):\nx\n', ['@@ def f', '-x', '+y'], 'x\ndef f(a):\ny\n'],
  ['a seek that is also context', 'f\nx\n', ['@@ f', ' f', '-x', '+y'], 'f\ny\n'],
  ['a repeated seek', 'f\na\nb\n', ['@@ f', '-a', '+1', '@@ f', '-b', '+2'], 'f\n1\n2\n'],
  ['a hunk for each of two like places', 'x\na\nx\n', ['@@', '-x', '+1', '@@', '-x', '+2'], '1\na\n2\n'],
  ['a later hunk that rules out the second place', 'x\na\nx\n', ['@@', '-x', '@@', '-a'], 'x\n'],
  ['a hunk of context that leads the way', 'x\nf\nx\nx\n', ['@@', ' f', '@@', '-x', '+y'], 'x\nf\ny\nx\n'],
  ['line numbers', 'a\nb\n', ['@@ -2,1 +2,1 @@', '-b', '+c'], 'a\nc\n'],
  ['the end of the file', 'x\ny\nx\n', ['@@', '-x', '+z', '*** End of File'], 'x\ny\nz\n'],
  ['only additions', 'a\nb\n', ['@@ a', '+1', '@@', '+2'], 'a\n1\nb\n2\n'],
  ['an empty file', '', ['+a'], 'a\n'],
  ['exact before loose', ' x\nx \nx\n', ['-x', '+y'], ' x\nx \ny\n'],
  ['trailing blanks before leading ones', ' x\nx \n', ['-x', '+y'], ' x\ny\n'],
  ['loose context, which keeps its bytes', '\ta  \nb\n', [' a', '-b', '+c'], '\ta  \nc\n'],
  ['twins', '“a” – b\nit’s Tom\n', [' "a" - b', "-it's Tom", "+it's Ann"], '“a” – b\nit’s Ann\n'],
  ['mixed endings', 'a\r\nb\nc\r\n', ['-a', '+1', '+2', ' b', '+3'], '1\r\n2\r\nb\n3\nc\r\n'],
  ['no final newline', 'a\r\nb', [' b', '+c'], 'a\r\nb\r\nc'],
  ['a last empty line that is not there', 'a\n', ['-a', '+b', ' '], 'b\n'],
  ['context that looks like a header', '*** Add File: x\na\n', [' *** Add File: x', '-a'], '*** Add File: x\n'],
])('a hunk is placed rightly with %s', async (_, before, lines, after) => {
  expect(await applied(before, ...lines)).toBe(after)
})

test('a hunk that may have gone wrong is applied as Codex would, and the model is told', async () => {
  const w = await world()
  w.write('a', 'f\nx\n\ty\nx\n')
  expect((await patch(w, '*** Update File: a', '@@ f', '-x', '+1', '@@', '-  y', '+  2')).content.split('\n')).toEqual([
    'Updated a.',
    '[Hunk 1 went to line 2, the first place that fits. Line 4 fits too.]',
    '[Hunk 2 is indented unlike the file at line 3. Its + lines went in as you typed them.]',
  ])
  expect(w.read('a')).toBe('f\n1\n  2\nx\n')
})

test.each([
  ['two places after its @@ line', 'f\nx\ny\nx\n', ['@@ f', '-x', '+z'], /line 2, .* Line 4 fits too/],
  ['an @@ line that occurs twice', 'f\nx\nf\nx\n', ['@@ f', '+z'], /line 2, .* Line 4 fits too/],
  ['two twins after its @@ line', 'f\n“a”\n“a”\n', ['@@ f', '-"a"', '+z'], /line 2, .* Line 3 fits too/],
  ['a nearer place that is indented otherwise', 'f\n  x\ng\nx\n', ['@@ f', '-x', '+z'], /line 4\. Line 2 fits too/],
  ['an @@ line named again', 'f\na\nb\nf\nb\n', ['@@ f', '-a', '@@ f', '-b'], /^Hunk 2 .* line 5\. Line 3 fits too/],
  ['nothing but line numbers', 'a\nb\n', ['@@ -1,0 +2,1 @@', '+z'], /went to the end of the file/],
  ['one place after its @@ line', 'x\nf\nx\n', ['@@ f', '-x', '+z'], /^$/],
  ['a class named again', 'A\nf\na\nx\ng\nx\n', ['@@ A', '@@ f', '-a', '@@ A', '@@ g', '-x'], /^$/],
])('the model hears of any doubt about a hunk with %s', async (_, before, lines, words) => {
  const doubts: string[] = []
  await applyHunks(before, parsePatch(text('*** Update File: a', ...lines))[0].hunks, 'a', (said) => doubts.push(said))
  expect(doubts.join()).toMatch(words)
})

test('a hunk that cannot be placed for sure is refused, with the reason', async () => {
  await expect(applied('x\na\nx\n', '@@', '-x', '+y')).rejects.toThrow(/fits several places\. Add context/)
  await expect(applied('x\nx\na\n', '-x', '@@', '-a')).rejects.toMatchObject({ code: 'AMBIGUOUS_MATCH' })
  await expect(applied('“a”\n„a“\n“a”\n', '-"a"', '+b')).rejects.toMatchObject({ code: 'AMBIGUOUS_MATCH' })
  await expect(applied('a\nb\n', '-b', '@@', '-a')).rejects.toThrow(/Hunk 2 of 2 .* line 1, .* in order/)
  await expect(applied('f\nx\ng\ny\nx\n', '@@ g', '-y', '@@ f', '-x')).rejects.toThrow(/"f" .* too early/)
  await expect(applied('a\nb\n', '-a', '*** End of File')).rejects.toThrow(/not at the end/)
  await expect(applied('a\nc\n', ' a', '-b', '+c')).rejects.toThrow(/at line 1, so it may have been applied/)
  await expect(applied('a\n', '@@ nowhere', '-a')).rejects.toThrow(/"nowhere" after its @@ is not in the file/)
})

test('any change, written as a patch with all its context, gives the new text', async () => {
  const file = fc.array(fc.constantFrom('a\n', ' a\n', '\n', '“b”\n', '"b"\n', '@@\n', '+\n'), { maxLength: 12 })
  const property = fc.asyncProperty(file, file, async (old, now) => {
    const diff = structuredPatch('', '', old.join(''), now.join(''), '', '', { context: 12 })
    fc.pre(diff.hunks.length > 0)
    expect(await applied(old.join(''), ...diff.hunks[0].lines)).toBe(applyPatch(old.join(''), diff))
  })
  await fc.assert(property, { seed: 21, numRuns: 500 })
})

test('a heredoc and CRLF are tolerated, and a malformed patch names its line', () => {
  const plain = text('*** Add File: a', '+x')
  expect(parsePatch(`apply_patch <<'EOF'\n${plain}\nEOF\n`.replaceAll('\n', '\r\n'))).toEqual(parsePatch(plain))
  expect(() => parsePatch(text('*** Add File: a', 'x'))).toThrow('line 3 must start with +, and is: x')
  expect(() => parsePatch('*** Begin Patch\n*** Add File: a\n+cut sho')).toThrow('*** End Patch')
  expect(() => parsePatch(text('*** Update File: a'))).toThrow('has no lines')
})

test('nothing is written unless every part fits and is allowed', async () => {
  const w = await world({ rules: { deny: ['write(frozen/**)', 'read(hidden.txt)'] } })
  for (const name of ['a.txt', 'b.txt', 'hidden.txt']) w.write(name, 'x\n')
  fs.symlinkSync('b.txt', w.path('link'))
  for (const [code, ...lines] of [
    ['NO_MATCH', '*** Update File: b.txt', '-y'],
    ['FILE_NOT_FOUND', '*** Delete File: c.txt'],
    ['FILE_NOT_SEEN', '*** Add File: b.txt', '+y'],
    ['FILE_NOT_SEEN', '*** Update File: a.txt', '*** Move to: b.txt'],
    ['NOT_A_FILE', '*** Delete File: link'],
    ['DENIED', '*** Update File: b.txt', '*** Move to: frozen/b.txt'],
    ['DENIED', '*** Update File: hidden.txt', '*** Move to: shown.txt'],
  ]) {
    expect(await patch(w, '*** Update File: a.txt', '-x', '+y', ...lines)).toMatchObject({ code })
    expect([w.read('a.txt'), w.read('b.txt')]).toEqual(['x\n', 'x\n'])
  }
})

test('a write that fails takes back those before it', async () => {
  const far = await scratch()
  const remove = (path: string, options) =>
    path.endsWith('stuck')
      ? Promise.reject(Object.assign(new Error(), { code: 'EACCES' }))
      : localFiles.remove(path, options)
  const spawn = async () => ({ exit: Promise.resolve({ code: 0, signal: null }), terminate: async () => 'killed' })
  const driver = { ...localFiles, remove, cwd: far.cwd, home: far.home, spawn }
  const w = await world({ plugins: [{ name: 'far', apply: (ctx) => ctx.machine.register(driver) }] })
  for (const name of ['a', 'gone', 'stuck']) far.write(name, 'x\n', 0o700)
  const result = await patch(
    w,
    ...[
      '*** Update File: a',
      '-x',
      '+y',
      '*** Add File: p/q/new',
      '+z',
      '*** Delete File: gone',
      '*** Delete File: stuck',
    ],
  )
  expect(result.content).toBe('Cannot delete stuck: permission denied.\nNo file was changed.')
  expect(fs.readdirSync(far.cwd).sort()).toEqual(['a', 'gone', 'stuck'])
  expect([far.read('a'), far.read('gone'), fs.statSync(far.path('gone')).mode & 0o777]).toEqual(['x\n', 'x\n', 0o700])
})

test('a patch keeps encodings and secrets', async () => {
  const w = await world()
  const wide = (content: string) => Buffer.from(`\ufeff${content}`, 'utf16le')
  w.write('wide.txt', wide('é\r\nb\r\n'))
  w.write('latin.txt', Buffer.from('\xe9\nb\n', 'latin1'))
  w.write('.env', 'API_TOKEN=made-up-9f8e7d6c5b4a3210\n')
  const [line] = /API_TOKEN=\[secret:.*\]/.exec((await w.call('read', { file_path: '.env' })).content)
  const result = await patch(
    w,
    ...['*** Update File: wide.txt', '-é', '+ü', '*** Update File: latin.txt', '-b', '+c'],
    ...['*** Update File: .env', `-${line}`, `+export ${line}`],
  )
  expect(fs.readFileSync(w.path('wide.txt'))).toEqual(wide('ü\r\nb\r\n'))
  expect([w.read('latin.txt', 'latin1'), w.read('.env')]).toEqual([
    '\xe9\nc\n',
    'export API_TOKEN=made-up-9f8e7d6c5b4a3210\n',
  ])
  expect(JSON.stringify(result)).not.toContain('9f8e7d')
  expect(await patch(w, '*** Add File: leak', `+${line}`)).toMatchObject({ code: 'MASKED_SECRET' })
  expect(await patch(w, '*** Update File: latin.txt', '-c', '+é')).toMatchObject({ code: 'UNENCODABLE' })
})

test('it is listed only for the models that were trained on it', async () => {
  const { listedFor } = patchTool(undefined)
  const trained = [
    'openai/gpt-4.1-mini',
    'x/openai/gpt-5.2',
    'a/gpt-6',
    'a/o3',
    'a/o4-mini',
    'a/codex-mini',
    'ollama/gpt-oss:20b',
    'a/openai.gpt-oss-120b',
  ]
  const others = [
    'openai/gpt-4o',
    'a/gpt-4-1106',
    'azure/gpt-35-turbo',
    'a/gpt-3.5',
    'codex/claude',
    'a/olmo3',
    'a/gpt-2',
  ]
  expect([...trained, ...others].filter(listedFor)).toEqual(trained)
  const w = await world()
  await w.run('Hi.')
  await w.reopen({ model: (await w.session()).state.settings.model.replace(/\/.*/, '/gpt-5') })
  await w.run('Hi.')
  const headers = await w.events('request/header')
  expect(headers.map(({ data }) => data.tools.some(({ name }) => name === 'apply_patch'))).toEqual([false, true])
})

test('typed into the shell, it fails with the way out', async () => {
  const w = await world()
  const result = await w.call('bash', { command: `apply_patch <<'EOF'\n${text('*** Add File: a', '+x')}\nEOF` })
  expect(result).toMatchObject({ isError: true, content: expect.stringContaining('is a tool, not a command') })
})

test('a rule or a hook that stops edits stops a patch', async () => {
  const denied = await world({ rules: { deny: ['Edit'] } })
  expect(await patch(denied, '*** Add File: a', '+x')).toMatchObject({ code: 'DENIED' })
  const hook = { type: 'command', command: `if grep -q 'file_path":"[^"]*lock"'; then exit 2; fi` }
  const w = await world({ config: { hooks: { PreToolUse: [{ matcher: 'Edit|Write', hooks: [hook] }] } } })
  expect(await patch(w, '*** Add File: a', '+x', '*** Add File: b.lock', '+x')).toMatchObject({ code: 'DENIED' })
  expect(await patch(w, '*** Add File: a', '+x')).toMatchObject({ isError: false })
})

test.each([
  ['disallowedTools: Edit', false],
  ['disallowedTools: Write', false],
  ['tools: Read, Grep', false],
  ['disallowedTools: Bash', true],
])('an agent with %j may patch: %s', async (field, may) => {
  const w = await world()
  w.write('.claude/agents/some.md', `---\n${field}\n---\nGo.\n`)
  await w.run('Go.', [
    { calls: [{ name: 'subagent', arguments: { prompt: 'Patch.', agent: 'some' } }] },
    { calls: [{ name: 'apply_patch', arguments: { input: text('*** Add File: a', '+x') } }] },
    { text: 'Report.' },
    { text: 'Done.' },
  ])
  expect(w.exists('a')).toBe(may)
})

test('a person is asked once, and is shown every file', async () => {
  const w = await world({ mode: 'ask' })
  w.write('old.txt', 'x\n')
  await patch(w, '*** Add File: new.txt', '+y', '*** Delete File: old.txt')
  const diff = '--- /dev/null\n+++ new.txt\n@@ -0,0 +1,1 @@\n+y\n--- old.txt\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-x\n'
  expect((await w.events('approval/asked')).map(({ data }) => data.preview)).toEqual([{ kind: 'diff', text: diff }])
  expect(['old.txt', 'new.txt'].map(w.exists)).toEqual([true, false])
})
