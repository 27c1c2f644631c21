import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { dirname } from 'node:path'
import { expect, test } from 'vitest'
import { BUBBLEWRAP, describeWith } from '../../support/programs.ts'
import { world } from '../../support/world.ts'

async function denying(deny: string[], mode: 'auto' | 'full' = 'full') {
  const w = await world({ mode, rules: { deny } })
  function link(file: string, ...names: string[]) {
    for (const name of names) {
      fs.mkdirSync(dirname(w.path(name)), { recursive: true })
      fs.linkSync(w.path(file), w.path(name))
    }
  }
  const script = async (lines: string) => {
    w.write('s.sh', lines)
    return (await w.call('bash', { command: 'sh s.sh' })).content
  }
  return { ...w, link, script }
}

test.each([
  ['read(keys/**)', 'keys/deep/a'],
  ['read(/**/*.vault)', 'a.vault'],
  ['read(~/private)', '../private/a'],
])('%s covers another name of %s, also one that is made later', async (rule, file) => {
  const w = await denying([rule])
  w.write(file, 'pin 4711\n')
  w.write('open', 'pin none\n')
  w.write('pyvenv.cfg', '')
  w.link('open', 'also-open')
  expect(await w.call('read', { file_path: 'also-open' })).toMatchObject({ isError: false })
  w.link(file, 'doc/b')
  const [read, cat, grep, glob] = await w.calls(
    ['read', { file_path: 'doc/b' }],
    ['bash', { command: 'cat doc/b' }],
    ['grep', { pattern: 'pin', output: 'files' }],
    ['glob', { pattern: '!*.cfg' }],
  )
  expect(read.content).toBe(`Denied: the deny rule ${rule} covers doc/b, a hard link to a file that it names`)
  expect([cat.code, grep.content, glob.content]).toEqual(['DENIED', 'also-open\nopen', 'also-open\nopen'])
})

test("another name is kept out of a search by a command, and out of git's output", async () => {
  const w = await denying(['read(keys/**)'])
  w.write('keys/a', 'pin 4711\n')
  w.link('keys/a', 'doc/b')
  execFileSync('sh', ['-c', 'git init -q && git add doc'], { cwd: w.cwd })
  expect(await w.call('bash', { command: 'grep -r pin doc' })).toMatchObject({ code: 'DENIED' })
  expect(await w.script('git diff --cached')).toContain('The changes are left out')
})

test("denying a package cache, other dependencies or undo's links denies nothing of the project", async () => {
  const w = await denying(['read(~/cache)', 'read(node_modules/b)', 'read(~/home)'])
  w.write('../cache/x', 'shared')
  w.link('../cache/x', '.venv/lib/site-packages/x', 'node_modules/a/x', 'node_modules/b/x')
  w.write('dist/big', 'kept')
  w.link('dist/big', '../home/checkpoints/trees/t/dist/big')
  const files = ['.venv/lib/site-packages/x', 'node_modules/a/x', 'dist/big']
  const results = await w.calls(...files.map((file_path): [string, object] => ['read', { file_path }]))
  expect(results.map(({ content }) => content)).toEqual(['1\tshared', '1\tshared', '1\tkept'])
})

test.each([
  ['~/cache', '../cache/x', 'env/pyvenv.cfg'],
  ['~/cache', '../cache/x', 'env/conda-meta/history'],
  ['uv/archive', 'uv/archive/x', 'uv/CACHEDIR.TAG'],
  ['other', 'other/bin/ruff', 'other/pyvenv.cfg'],
])('denying %s does not deny an installed program that shares %s, given %s', async (rule, file, mark) => {
  const w = await denying([`read(${rule})`])
  w.write(mark, '')
  w.write(file, 'shared')
  w.link(file, 'env/bin/ruff')
  expect((await w.call('bash', { command: 'grep -r shared env' })).content).toBe('env/bin/ruff:shared\n')
  expect((await w.call('read', { file_path: 'env/bin/ruff' })).content).toBe('1\tshared')
})

describeWith(BUBBLEWRAP, 'in the sandbox', () => {
  test('another name is hidden from a script, also among dependencies and once it has moved', async () => {
    const w = await denying(['read(keys/**)'], 'auto')
    w.write('keys/a', 'pin 4711\n')
    w.link('keys/a', 'doc/b', 'node_modules/x/c')
    expect((await w.script('cat doc/b node_modules/x/c')).match(/: Permission denied/g)).toHaveLength(2)
    fs.renameSync(w.path('doc'), w.path('moved'))
    expect(await w.script('cat moved/b')).toContain('moved/b: Permission denied')
  })

  test('a file that is denied for writing is not changed under another name', async () => {
    const w = await denying(['write(conf/**)'], 'auto')
    w.write('conf/a', 'kept')
    w.link('conf/a', 'b')
    expect(await w.call('bash', { command: 'echo x >> b' })).toMatchObject({ code: 'DENIED' })
    expect(await w.script('echo x >> b')).toContain('A write was refused: the deny rule write(conf/**) covers b.')
    expect(w.read('conf/a')).toBe('kept')
  })
})
