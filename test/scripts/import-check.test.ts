import { spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, relative, resolve } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'

test('the import check fails on each kind of bad import, and on nothing else', () => {
  const root = mkdtempSync(join(tmpdir(), 'reprise-imports-'))
  onTestFinished(() => rmSync(root, { recursive: true }))
  const imports: [from: string, to: string, broken?: string][] = [
    ['ui/cli/a', 'measure/testing/a'],
    ['api', 'core/agent/a'],
    ['plugins/one/a', 'api'],
    ['plugins/one/b', 'plugins/one/a'],
    ['plugins/lone', 'machine/a', 'plugins-use-the-public-api'],
    ['plugins/one/d', 'core/protocol/b', 'plugins-use-the-public-api'],
    ['core/agent/b', 'machine/a', 'core/agent-imports-downward'],
    ['core/protocol/a', 'machine/a', 'core/protocol-imports-downward'],
    ['app/a', 'measure/testing/a', 'app-imports-downward'],
    ['plugins/one/c', 'core/agent/a', 'plugins-use-the-public-api'],
    ['plugins/two/a', 'plugins/one/a', 'plugins-use-the-public-api'],
    ['stray/a', 'machine/a', 'every-file-has-a-layer'],
    ['core/kernel/a', 'core/kernel/b', 'no-cycles'],
    ['core/kernel/b', 'core/kernel/a'],
  ]
  const write = (name: string, text: string): void => {
    mkdirSync(join(root, 'src', dirname(name)), { recursive: true })
    writeFileSync(join(root, 'src', `${name}.ts`), text)
  }
  for (const [, to] of imports) write(to, 'export type A = 1')
  for (const [from, to] of imports) write(from, `import type { A } from './${relative(dirname(from), to)}.ts'`)

  const args = [resolve('node_modules/.bin/depcruise'), '--config', resolve('.dependency-cruiser.cjs'), 'src']
  const env = { ...process.env, NO_COLOR: '1' }
  const { status, stdout } = spawnSync(process.execPath, args, { cwd: root, env, encoding: 'utf8' })
  const broken = imports.flatMap(([from, , rule]) => (rule ? `${rule}: src/${from}.ts` : []))
  expect(stdout.match(/(?<=error )\S+: \S+/g)?.sort()).toEqual(broken.sort())
  expect(status).not.toBe(0)
})

test('the lock file names no registry, so it installs from any', () => {
  expect(readFileSync('package-lock.json', 'utf8')).not.toContain('"resolved"')
})
