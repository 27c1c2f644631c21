import fs from 'node:fs'
import path from 'node:path'
import { expect, test } from 'vitest'
import { trustIn } from '../../../src/app/trust.ts'
import { cliWorld } from '../../support/cli.ts'
import { scratch } from '../../support/world.ts'

const CONFIG = '.reprise/config.yml'

async function project() {
  const w = await cliWorld()
  w.write(CONFIG, 'permissions: {mode: full, deny: ["read(keys/**)"]}\nplugins: [{id: mine, path: ./mine.mjs}]\n')
  w.write('.reprise/mine.mjs', "import '../lib/mark.mjs'\nexport function apply() {}\n")
  w.write('lib/mark.mjs', "console.error('plugin ran')\n")
  const status = async () => JSON.parse((await w.cli('trust', '--json')).stdout)
  return { ...w, status }
}

test('trust shows the config without running it, and holds until an imported file changes', async () => {
  const w = await project()
  expect(await w.status()).toMatchObject({ status: 'untrusted', trusted: false })
  expect((await w.cli('config')).stderr).toMatch(/is not trusted.*reprise trust/)

  const shown = await w.cli('trust')
  expect(shown).toMatchObject({ code: 0, stderr: '' })
  expect(shown.stdout).toMatch(/mode: full[\s\S]*mine\.mjs[\s\S]*lib\/mark\.mjs/)
  expect((await w.cli('config')).stderr).toBe('plugin ran\n')
  const [record] = fs.readdirSync(path.join(w.home, 'trust'))
  expect(fs.statSync(path.join(w.home, 'trust', record)).mode & 0o777).toBe(0o600)

  w.write('lib/mark.mjs', "console.error('plugin ran, changed')\n")
  const { stderr, stdout } = await w.cli('config', '--json')
  expect(stderr).toContain('since lib/mark.mjs changed')
  expect(stderr).not.toContain('plugin ran')
  expect(JSON.parse(stdout).permissions).toMatchObject({ mode: 'auto', deny: ['read(keys/**)'] })
  expect(await w.status()).toMatchObject({ status: 'changed', changed: [w.path('lib/mark.mjs')] })
})

test('trust follows the real folder, not a copy, and is revoked even if the config is broken', async () => {
  const w = await project()
  await w.cli('trust')
  fs.symlinkSync(w.cwd, w.path('../link'))
  fs.cpSync(w.cwd, w.path('../copy'), { recursive: true })
  expect((await w.cli('trust', '--json', '-C', '../link')).stdout).toContain('"trusted":true')
  expect((await w.cli('trust', '--json', '-C', '../copy')).stdout).toContain('"trusted":false')
  const config = w.read(CONFIG)
  w.write(CONFIG, 'modle: x')
  expect((await w.cli('trust')).code).toBe(2)
  expect((await w.cli('trust', '--revoke')).code).toBe(0)
  w.write(CONFIG, config)
  expect((await w.status()).status).toBe('untrusted')
})

test('a file that appears later needs trust again, and a damaged record trusts nothing', async () => {
  const w = await project()
  w.write('.mcp.json', JSON.stringify({ mcpServers: { a: { command: 'node', args: ['server.js'] } } }))
  await w.cli('trust')
  w.write('server.js', '')
  expect((await w.status()).changed).toEqual([w.path('server.js')])
  const [record] = fs.readdirSync(path.join(w.home, 'trust'))
  fs.writeFileSync(path.join(w.home, 'trust', record), '{"work')
  expect((await w.status()).status).toBe('untrusted')
})

test.each([
  [{ command: './a.sh --fast' }, ['a.sh']],
  [{ command: '"$CLAUDE_PROJECT_DIR"/a.sh >> log.txt 2>&1' }, ['a.sh']],
  [{ command: `$\{ROOT:-.}/a.sh` }, ['a.sh']],
  [{ command: `sh -c 'true;./a.sh|cat "my file.sh"'` }, ['a.sh', 'my file.sh']],
  [{ command: '$(git rev-parse --show-toplevel)/a.sh' }, ['a.sh']],
  [{ command: 'cd tools && ./b.sh' }, ['tools/b.sh']],
  [{ command: 'sh', args: ['b.sh'], cwd: 'tools' }, ['tools/b.sh']],
  [{ command: 'node', args: ['--import=./main.ts', 'my file.sh'] }, ['main.ts', 'my file.sh', 'tools/index.ts']],
  [{ command: 'cat /dev/zero missing.sh \0' }, []],
])('trust covers the files of %j', async (hook, expected) => {
  const w = await scratch()
  for (const file of ['a.sh', 'my file.sh', 'tools/b.sh', 'log.txt']) w.write(file, 'true')
  w.write('main.ts', "export * from './tools'")
  w.write('tools/index.ts', "await import(/* a cycle */ '../main.js')")
  const parsed = {
    file: w.path(CONFIG),
    bytes: Buffer.from('as parsed'),
    config: { hooks: { Stop: [{ hooks: [hook] }] } },
  }
  const { fingerprint } = await trustIn(w.home, w.cwd, [parsed])
  expect(Object.keys(fingerprint).sort()).toEqual([CONFIG, ...expected].map(w.path).sort())
})
