import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { world } from '../support/world.ts'

async function project(files: Record<string, string | Buffer>, options = {}) {
  const w = await world(options)
  for (const [file, content] of Object.entries(files)) w.write(file, content)
  const asker =
    (tool: string) =>
    async (pattern: string, more = {}) =>
      (await w.call(tool, { pattern, ...more })).content
  return { w, grep: asker('grep'), glob: asker('glob') }
}

test.each([true, false])('.gitignore holds with any glob or path (in a repository: %s)', async (inRepository) => {
  const { w, grep, glob } = await project({
    '.gitignore': 'built/\n*.gen.ts\n/src/out/\n',
    '.config/c.ts': 'hit',
    'src/a.ts': 'hit',
    'src/b.gen.ts': 'hit',
    'src/out/d.ts': 'hit',
    'built/e.ts': 'hit',
  })
  if (inRepository) {
    execFileSync('git', ['init', '-q', w.cwd])
    w.write('.git/f.ts', 'hit')
    w.write('../.gitignore', '*\n')
  }
  for (const include of [undefined, '*.ts', '**/*.{ts,js}', '**']) {
    expect(await grep('hit', { include })).toBe('.config/c.ts:1:hit\nsrc/a.ts:1:hit')
  }
  expect(await glob('**/*.ts')).toBe('.config/c.ts\nsrc/a.ts')
  expect(await glob('*', { path: 'src' })).toBe('src/a.ts')
  expect(await glob('built/*')).toBe('No files match.')
  expect(await grep('hit', { path: 'built' })).toBe('built/e.ts:1:hit')
})

test('globs can be anchored, negated, absolute or lead upward', async () => {
  const { w, glob } = await project({ 'a.ts': '', 'src/b.ts': '', 'src/[id]/c.md': '' })
  expect(await glob('*.ts')).toBe('a.ts\nsrc/b.ts')
  expect(await glob('./*')).toBe('a.ts')
  expect(await glob('!*.ts')).toBe('src/[id]/c.md')
  expect(await glob('src/[id]/*')).toBe('src/[id]/c.md')
  expect(await glob('src/*.ts', { path: 'src' })).toBe('src/b.ts')
  expect(await glob(w.path('src/*.ts'))).toBe('src/b.ts')
  expect(await glob('../*.ts', { path: 'src' })).toBe('a.ts')
})

test('patterns and names that look like options or hold odd characters stay text', async () => {
  const { grep, glob } = await project({ '-v': '--files\n', 'a\nb:1.txt': '--files\n', 'é "x".txt': '--files\n' })
  expect(await grep('--files')).toBe('-v:1:--files\n"a\\nb:1.txt":1:--files\né "x".txt:1:--files')
  expect(await grep('--files', { path: '-v' })).toBe('-v:1:--files')
  expect(await glob('*.txt')).toBe('"a\\nb:1.txt"\né "x".txt')
})

test('searches CRLF, UTF-16 and Latin-1 files, and is not confused by binaries', async () => {
  const { grep } = await project({
    a: 'hit\r\n',
    b: `hit\n${'filler\n'.repeat(50_000)}\0`,
    c: Buffer.from('\ufeffé hit\n', 'utf16le'),
    d: Buffer.from('\x99 hit\n', 'latin1'),
    e: '\0hit\n',
  })
  expect(await grep('hit$')).toBe('a:1:hit\nb:1:hit\nc:1:é hit\nd:1:\ufffd hit')
})

test('results are bounded, and say what was cut', async () => {
  const many = Object.fromEntries(Array.from({ length: 510 }, (_, i) => [`many/${1000 + i}`, 'few\n']))
  const { grep, glob } = await project({ ...many, lots: 'lots\n'.repeat(50_000), wide: `wide${'x'.repeat(1e6)}` })
  expect(await grep('few')).toMatch(/many\/1199:1:few\n\[The first 200 of 510 matches in 510 files/)
  expect(await grep('lots')).toContain('at least 10000')
  expect((await grep('wide')).length).toBeLessThan(500)
  expect(await glob('many/*')).toMatch(/many\/1499\n\[The first 500 of 510 files/)
})

test('a hidden file is in no result and no count', async () => {
  const files = { a: 'hit\n'.repeat(201), 'keys/b': 'hit\nsecret\n' }
  const { grep, glob } = await project(files, { rules: { deny: ['read(keys/**)'] } })
  expect(await grep('secret')).toBe('No matches.')
  expect(await grep('hit')).toContain('of 201 matches in 1 file.')
  expect(await glob('*')).toBe('a')
})

test("the user's ripgrep configuration has no effect", async () => {
  const { grep } = await project({ a: 'HIT', rc: '--ignore-case\n' }, { env: { RIPGREP_CONFIG_PATH: 'rc' } })
  expect(await grep('hit')).toBe('No matches.')
})

test('a bad pattern or path is an error that says why', async () => {
  const { w, grep } = await project({ '.git/config': 'hit' })
  execFileSync('mkfifo', [w.path('pipe')])
  expect(await grep('(')).toContain('unclosed group')
  expect(await grep('hit', { path: 'nowhere' })).toContain('does not exist')
  expect(await grep('hit', { path: 'pipe' })).toContain('a pipe')
  expect(await grep('hit', { path: '.git' })).toContain('never searched')
  expect(await grep('hit')).toBe('No matches.')
})

test('a non-ASCII search says which files it cannot see into', async () => {
  const { grep } = await project({ 'a.txt': 'thé\n', 'old.txt': Buffer.from('café\n', 'latin1') })
  expect(await grep('café')).toMatch(/^No matches\.\n.*Latin-1.*: old\.txt\. Search for an ASCII part/)
  expect(await grep('caf')).toBe('old.txt:1:caf\ufffd')
  for (const pattern of ['thé', 'th\\xe9', 'th\\p{L}']) expect(await grep(pattern)).toMatch(/^a.txt:1:thé\n.*old\.txt/)
  expect(await grep('thé', { output: 'count' })).toMatch(/^a.txt:1\n.*old\.txt/)
  expect(await grep('thé', { include: 'a.*' })).toBe('a.txt:1:thé')
})

test('a wildcard matches in any encoding, and still stands for one character of UTF-8', async () => {
  const { grep } = await project({ new: 'a="é°" [.]\n', old: Buffer.from('a="é°" [.]\n', 'latin1') })
  const files = (pattern: string) => grep(pattern, { output: 'files' })
  for (const pattern of ['a.*\\[', '"[^"]+"', '=\\S+ ', 'a=".', 'a.+?[.]', '\\[\\.]'])
    expect(await files(pattern), pattern).toBe('new\nold')
  for (const pattern of ['".{3,4}"', '\\Qa.\\E']) expect(await files(pattern), pattern).toBe('No matches.')
  expect(await files('a(?==).*\\[')).toMatch(/^new\n.*Latin-1.*: old\./)
})

test('a file in another encoding is named only if \\w or a dot may have missed a character in it', async () => {
  const { grep } = await project({
    new: 'café 5° 中 x—\n',
    old: Buffer.from('caf\xe9 5\xb0\nplain\n', 'latin1'),
    gbk: Buffer.from('<\xd6\xd0> \xb0 plain\n', 'latin1'),
  })
  for (const output of ['lines', 'files', 'count']) {
    for (const pattern of ['caf\\w', 'caf[\\w-]+', '5.'])
      expect(await grep(pattern, { output }), pattern).toMatch(/^new.*\n.* 1 file .*: old\. /)
    expect(await grep('<.>', { output })).toMatch(/^No matches\.\n.* 1 file .*: gbk\. /)
    for (const pattern of ['pl\\w+', 'pl.in', 'caf.']) expect(await grep(pattern, { output })).not.toContain('Latin-1')
    expect(await grep('x\\w', { output })).toBe('No matches.')
  }
})

test("a file is named if a word's edge may have been missed beside a byte that is not UTF-8", async () => {
  const { grep } = await project({ new: 'éfoo\n', old: Buffer.from('5\xb0foo\ncaf\xe9 bar\xe9\nplain\n', 'latin1') })
  for (const pattern of ['\\bfoo\\b', '\\<foo', '\\b{start}foo', 'caf.\\b', 'bar\\B'])
    expect(await grep(pattern), pattern).toMatch(/^No matches\.\n.*: old\. Search for an ASCII part, with no \\b/)
  expect(await grep('\\bplain\\b')).toBe('old:3:plain')
})

test('accents match whether the text or the pattern composes them or not', async () => {
  const text = 'thé 한글 ≠\n'
  const { grep } = await project({ nfc: text.normalize('NFC'), nfd: text.normalize('NFD'), plain: 'the\n' })
  for (const pattern of ['thé', 'thé'.normalize('NFD'), '(?i)THÉ+ ', 'th[èé] ', '(?P<é>한글) ≠', '(?<=é )한'])
    expect(await grep(pattern, { output: 'files' }), pattern).toBe('nfc\nnfd')
})

test('only files in another encoding are named as not searched', async () => {
  const { grep } = await project({
    utf8: 'é 中文 😀 \ufffd\r\n',
    utf16: Buffer.from('\ufeffé', 'utf16le'),
    binary: Buffer.from('\0\xe9\n', 'latin1'),
    gbk: Buffer.from('d6d0cec4', 'hex'),
    latin: Buffer.from('ok\r\ncaf\xe9\r\n', 'latin1'),
  })
  expect(await grep('中文')).toMatch(/^utf8:1:.*\n.* 2 files .*: gbk, latin\. /)
})

test('a search that cannot match says why, and include may be absolute', async () => {
  const { w, grep, glob } = await project({ 'src/a.ts': 'one\ntwo\n', 'b.js': 'one\n' })
  expect(await grep('one', { include: w.path('src/*.ts') })).toBe('src/a.ts:1:one')
  expect(await grep('one\\ntwo')).toBe('No matches. A pattern cannot span lines: search for one of them.')
  expect(await grep('one', { include: '*.ts,*.js' })).toBe('b.js:1:one\nsrc/a.ts:1:one')
  expect(await glob('src/*.ts *.js')).toBe('b.js\nsrc/a.ts')
  expect(await grep('one', { include: 'a*,*s' })).toBe('No matches. Write several globs as {*.ts,*.js}.')
  expect(await grep('one(')).toBe(
    'The search failed: regex parse error: unclosed group. Put \\ before a ( [ or { that is meant as text.',
  )
  expect(await grep('one', { include: '{*.ts,*.js}' })).toBe('b.js:1:one\nsrc/a.ts:1:one')
  expect(await grep('three[^\\n]', { include: '{*.ts,*.js}' })).toBe('No matches.')
  expect(await grep('one', { path: 'src/*.ts' })).toContain('path takes a file or a folder, not a glob')
})

test('grep gives context, names or counts, and a hidden file is in none of them', async () => {
  const w = await world({ rules: { deny: ['read(hidden.txt)'] } })
  w.write('a.txt', '1:a\nhit\n-b\nc\nd\nhit\n')
  w.write('b.txt', 'hit\n')
  w.write('hidden.txt', 'near\nhit\n')
  const grep = (args: object) => w.call('grep', { pattern: 'hit', ...args })
  expect(await grep({ context: 1 })).toMatchObject({
    content: 'a.txt-1-1:a\na.txt:2:hit\na.txt-3--b\n--\na.txt-5-d\na.txt:6:hit\n--\nb.txt:1:hit',
    card: { summary: '3 matches' },
  })
  expect(await grep({ output: 'files', context: 1 })).toMatchObject({
    content: 'a.txt\nb.txt',
    card: { summary: '2 files' },
  })
  expect(await grep({ output: 'count' })).toMatchObject({ content: 'a.txt:2\nb.txt:1\n[3 matches in 2 files.]' })
})

test('context is cut with its match, and counts are not cut', async () => {
  const w = await world()
  w.write('a.txt', 'before\nhit\nafter\n'.repeat(10_001))
  const { content } = await w.call('grep', { pattern: 'hit', context: 1 })
  expect(content).toMatch(/a.txt-600-after\n\[The first 200 of at least 10000 matches.*less context/)
  expect((await w.call('grep', { pattern: 'hit', output: 'count' })).content).toBe('a.txt:10001')
})
