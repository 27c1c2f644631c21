import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { afterEach, beforeEach, expect, test } from 'vitest'

let root: string

function write(file: string, content: string): void {
  mkdirSync(dirname(join(root, file)), { recursive: true })
  writeFileSync(join(root, file), content)
}

const node = (...args: string[]): Promise<{ stdout: string; stderr: string }> =>
  promisify(execFile)(process.execPath, args, { cwd: root })
const build = (): Promise<unknown> => node('scripts/build.mjs', '--no-types')

// The real scripts, around a program small enough to build many times.
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'reprise-build-'))
  for (const name of ['scripts', 'package.json']) cpSync(name, join(root, name), { recursive: true })
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'))
  write('package-lock.json', '{ "packages": {} }')
  write('src/app/harness.ts', 'export const shared = {}')
  write('src/index.ts', "export { shared } from './app/harness.ts'")
  write('src/testing/index.ts', "export { shared } from '../app/harness.ts'")
  write('src/cli/program.ts', "import '../app/harness.ts'")
  write('src/cli/lazy.ts', "export default 'old'")
  write(
    'src/cli/main.ts',
    `import './program.ts'
    console.log(process.argv.slice(2).join('|') || process.env.REPRISE_DEMO_IF_UNCONFIGURED)
    if (process.argv[2] === 'wait') for await (const _ of process.stdin);
    console.log((await import('./lazy.ts')).default)`,
  )
})
afterEach(() => rmSync(root, { recursive: true }))

test('a program that is running keeps its own code through several builds at once', async () => {
  await build()
  const running = spawn(process.execPath, ['dist/cli.js', 'wait'], { cwd: root })
  await once(running.stdout, 'readable')
  write('src/cli/lazy.ts', "export default 'new'")
  await Promise.all([build(), build(), build()])
  running.stdin.end()
  expect(await text(running.stdout)).toBe('wait\nold\n')
  expect((await node('dist/cli.js', 'go')).stdout).toBe('go\nnew\n')
})

test('a failed build leaves dist as it was', async () => {
  await build()
  write('src/cli/lazy.ts', 'export default')
  await expect(build()).rejects.toMatchObject({ code: 1 })
  expect((await node('dist/cli.js', 'go')).stdout).toBe('go\nold\n')
})

test('the entry points share their modules, and bundled packages keep their licences', async () => {
  write('src/cli/lazy.ts', "export { stringify as default } from 'yaml'")
  await build()
  write(
    'same.js',
    "console.log((await import('./dist/index.js')).shared === (await import('./dist/testing.js')).shared)",
  )
  expect((await node('same.js')).stdout).toBe('true\n')
  expect(readFileSync(join(root, 'dist/THIRD-PARTY-NOTICES.txt'), 'utf8')).toMatch(/yaml \S+ \(ISC\)\s+Copyright/)
})

test('starting builds only what has changed, and says so on stderr', async () => {
  expect(await node('scripts/start.mjs')).toEqual({ stdout: '1\nold\n', stderr: 'Building...\n' })
  expect(await node('scripts/start.mjs', 'run', 'a b')).toEqual({ stdout: 'run|a b\nold\n', stderr: '' })
  write('src/cli/lazy.ts', "export default 'new'")
  expect(await node('scripts/start.mjs')).toEqual({ stdout: '1\nnew\n', stderr: 'Building...\n' })
})
