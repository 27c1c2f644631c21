import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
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

function chunk(pattern: RegExp): string {
  return join(root, 'dist/chunks', readdirSync(join(root, 'dist/chunks')).find((name) => pattern.test(name)) ?? '')
}

// The real scripts, around a program small enough to build many times.
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'reprise-build-'))
  for (const name of ['scripts', 'package.json']) cpSync(name, join(root, name), { recursive: true })
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'))
  write('package-lock.json', '{ "packages": {} }')
  write('src/app/harness.ts', 'export const shared = {}')
  write('src/index.ts', "export { shared } from './app/harness.ts'")
  write('src/measure/testing/index.ts', "export { shared } from '../../app/harness.ts'")
  write('src/ui/cli/run-program.ts', "import '../../app/harness.ts'")
  write('src/ui/cli/lazy.ts', "export default 'old'")
  write('src/plugins/code-mode/worker.ts', '')
  write('src/machine/image-worker.ts', '')
  write('src/kit.ts', "export { shared } from './app/harness.ts'")
  write('web/main.tsx', "import './main.css'")
  for (const name of ['main.css', 'index.html', 'icon.svg']) write(`web/${name}`, '')
  write(
    'src/ui/cli/main.ts',
    `import './run-program.ts'
    async function main() {
      console.log(process.argv.slice(2).join('|') || process.env.REPRISE_DEMO_IF_UNCONFIGURED)
      if (process.argv[2] === 'wait') for await (const _ of process.stdin);
      console.log(await (await import('./lazy.ts')).default)
    }
    main()`,
  )
  write(
    'scripts/warm-up.mjs',
    `import { writeFileSync } from 'node:fs'
    import loader from '../dist/loader.cjs'
    process.on('exit', () => loader.caches().forEach(([name, cache]) => writeFileSync(process.argv[2] + '/' + name, cache)))
    await import('../dist/cli.cjs')`,
  )
})
afterEach(() => rmSync(root, { recursive: true }))

test('a program that is running keeps its own code through several builds at once', async () => {
  await build()
  const running = spawn(process.execPath, ['dist/cli.cjs', 'wait'], { cwd: root })
  await once(running.stdout, 'readable')
  write('src/ui/cli/lazy.ts', "export default 'new'")
  await Promise.all([build(), build(), build()])
  running.stdin.end()
  expect(await text(running.stdout)).toBe('wait\nold\n')
  expect((await node('dist/cli.cjs', 'go')).stdout).toBe('go\nnew\n')
})

test('a failed build leaves dist as it was', async () => {
  await build()
  write('src/ui/cli/lazy.ts', 'export default')
  await expect(build()).rejects.toMatchObject({ code: 1 })
  expect((await node('dist/cli.cjs', 'go')).stdout).toBe('go\nold\n')
})

test('the entry points share their modules, and bundled packages keep their licences', async () => {
  write('src/ui/cli/lazy.ts', "export { stringify as default } from 'yaml'")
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
  write('src/ui/cli/lazy.ts', "export default 'new'")
  expect(await node('scripts/start.mjs')).toEqual({ stdout: '1\nnew\n', stderr: 'Building...\n' })
})

test('a code cache is used only with the very source that it was made from', async () => {
  await build()
  write(
    'spy.cjs',
    `const vm = require('node:vm')
    vm.Script = class extends vm.Script {
      constructor(source, options) {
        super(source, options)
        if (/lazy-\\w+\\.cjs$/.test(options.filename)) console.log(this.cachedDataRejected === false ? 'cached' : 'compiled')
      }
    }`,
  )
  const output = async (...flags: string[]): Promise<string> =>
    Object.values(await node(...flags, '-r', './spy.cjs', 'dist/cli.cjs', 'go')).join('')
  const [source, cache] = [chunk(/^lazy.*cjs$/), chunk(/^lazy.*cache$/)]
  expect(await output()).toBe('go\ncached\nold\n')
  expect(await output('--no-lazy')).toBe('go\ncompiled\nold\n')

  const sound = readFileSync(cache)
  for (const damaged of ['', sound.subarray(0, 100), Buffer.from(sound).fill(0xff, 60, 90)]) {
    writeFileSync(cache, damaged)
    expect(await output()).toBe('go\ncompiled\nold\n')
  }
  writeFileSync(cache, sound)
  writeFileSync(source, readFileSync(source, 'utf8').replace('"old"', '"new"'))
  expect(await output()).toBe('go\ncompiled\nnew\n')
})

test("cached code imports a user's module, which gets the running copy of the library", async () => {
  write('plugin.mjs', "export { shared } from './dist/index.js'")
  write(
    'src/ui/cli/lazy.ts',
    [
      "import { shared } from '../../app/harness.ts'",
      "const plugin = new URL('../../plugin.mjs', import.meta.url).href",
      `export default import(plugin).then((theirs) => [theirs.shared === shared, "import('x')"].join())`,
    ].join('\n'),
  )
  await build()
  expect(await node('dist/cli.cjs', 'go')).toEqual({ stdout: "go\ntrue,import('x')\n", stderr: '' })
})

test('a stack trace names the line of the chunk, and a failed warm-up does not fail the build', async () => {
  write('src/ui/cli/lazy.ts', "function faulty() {\n  throw new Error('here')\n}\nexport default faulty()")
  expect(await build()).toMatchObject({ stderr: expect.stringContaining('The warm-up run failed') })
  const { stderr } = await node('dist/cli.cjs', 'go').catch((error) => error)
  const [, file = '', line] = /at faulty \((.*):(\d+):\d+\)/.exec(stderr) ?? []
  expect(readFileSync(file, 'utf8').split('\n')[Number(line) - 1]).toContain('throw new Error("here")')
})
