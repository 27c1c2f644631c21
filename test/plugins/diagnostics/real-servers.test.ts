import fs from 'node:fs'
import os from 'node:os'
import { expect, test, vi } from 'vitest'
import { BUBBLEWRAP, describeWith } from '../../support/programs.ts'
import { NPM_BIN, project } from './support.ts'

// A real server takes what a busy machine leaves it.
vi.setConfig({ testTimeout: 400_000 })

const withNpmServers = { env: { PATH: `${NPM_BIN}:${process.env.PATH}` } }
const like = (pattern: RegExp) => expect.stringMatching(pattern)

/** That the servers left no file, and caused no question. */
async function expectNoTrace(w: Awaited<ReturnType<typeof project>>, files: string[]) {
  expect(fs.readdirSync(w.cwd).sort()).toEqual(files.sort())
  expect(await w.events('approval/asked')).toEqual([])
}

describeWith(BUBBLEWRAP, 'real language servers', () => {
  test('TypeScript: only new errors, also in a file that was edited earlier, and after a command', async () => {
    const files = {
      'tsconfig.json': '{ "compilerOptions": { "strict": true, "lib": ["es5"], "types": [] } }',
      'a.ts': "import { twice } from './b'\nexport const old: string = 1\nexport const n: number = twice(2)\n",
      'b.ts': 'export const twice = (n: number) => n * 2\n',
    }
    const w = await project(files, {}, withNpmServers)
    expect(await w.edit('a.ts', 'import', 'export const fresh: string = 1\nimport')).toEqual([
      "a.ts:1:14 Type 'number' is not assignable to type 'string'.",
    ])
    expect(await w.edit('a.ts', 'export const fresh', '\n\nexport const fresh')).toEqual([])
    expect(await w.edit('b.ts', 'n * 2', "n + ''")).toEqual([like(/^a\.ts:6:14 Type 'string' is not assignable/)])
    await w.call('bash', { command: "echo 'export const extra = 1' >> b.ts" })
    expect(await w.edit('a.ts', '{ twice }', '{ twice, extra }')).toEqual([])
    expect(await w.create('c.js', 'function (\n')).toContainEqual(like(/^c\.js:1:10 Identifier expected/))
    await expectNoTrace(w, [...Object.keys(files), 'c.js'])
  })

  test('Python: a module that a command made, and a library that it installed, are found', async () => {
    const w = await project({ 'a.py': 'print(old)\nx = 1\n', '.gitignore': 'vendored\n' }, {}, withNpmServers)
    await w.call('bash', { command: 'git init -q' })
    expect(await w.edit('a.py', 'print(old)', 'print(fresh)\nprint(old)')).toEqual(['a.py:1:7 "fresh" is not defined'])
    await w.call('bash', { command: "echo 'y = 2' > b.py" })
    expect(await w.edit('a.py', 'x = 1', 'from b import y, z')).toEqual([like(/^a\.py:3:18 "z" is unknown import/)])
    await w.call('bash', { command: "mkdir vendored && echo 'v = 2' > vendored/__init__.py" })
    expect(await w.edit('a.py', ', z', '\nfrom vendored import v')).toEqual([])
    await expectNoTrace(w, ['.git', '.gitignore', 'a.py', 'b.py', 'vendored'])
  })

  test.each([
    ['py', 'def twice(n): return n\n', 'from lib import twice\ntwice(1)\nprint(old)\n'],
    ['ts', 'export function twice(n) {}\n', "import { twice } from './lib'\ntwice(1)\nold()\n"],
  ])(
    'a changed declaration is checked in a .%s file that was never edited, unless it is denied',
    async (end, lib, user) => {
      const files = { [`lib.${end}`]: lib, [`user.${end}`]: user, [`private.${end}`]: user }
      for (const name of 'abcde') files[`examples/${name}.${end}`] = '"twice"\n'
      const w = await project(files, {}, { ...withNpmServers, rules: { deny: ['read(private.*)'] } })
      const errors = await w.edit(`lib.${end}`, '(n)', '(n, m)')
      expect(errors.filter((line) => !line.startsWith('lib.'))).toEqual([like(/^user\.\w+:2:1 .*argument/i)])
    },
  )

  test('a denied file is not quoted in the error of another, even one that came later', async () => {
    const files = { 'a.py': 'x = 1\n' }
    const w = await project(files, {}, { ...withNpmServers, rules: { deny: ['read(private.py)'] } })
    expect(await w.edit('a.py', 'x = 1', 'x = y')).toHaveLength(1)
    w.write('private.py', 'from typing import Final\nWORD: Final = "made-up-word"\n')
    const errors = await w.edit('a.py', 'x = y', 'from private import WORD\nx: int = WORD\nprint(z)')
    expect(errors).toContain('a.py:3:7 "z" is not defined')
    expect(errors.join()).not.toContain('made-up-word')
  })

  describeWith(['gopls', 'version'], 'Go', () => {
    test('an error in a package that was never opened is told, and an old one is not', async () => {
      const files = {
        'go.mod': 'module example.test/m\n\ngo 1.21\n',
        'main.go': 'package main\n\nimport "example.test/m/lib"\n\nvar old int = "x"\n\nfunc main() { lib.Run() }\n',
        'lib/lib.go': 'package lib\n\nfunc Run() {}\n',
      }
      const w = await project(files)
      expect(await w.edit('lib/lib.go', 'Run()', 'Run(n int)')).toEqual([like(/^main\.go:7:\d+ not enough arguments/)])
      await w.call('bash', { command: "printf 'package lib\\n\\nfunc extra() {}\\n' > lib/extra.go" })
      expect(await w.edit('lib/lib.go', '{}', '{ extra() }')).toEqual([])
      expect(await w.create('lib/new.go', 'package lib\n\nvar v = missing\n')).toEqual([
        'lib/new.go:3:9 undefined: missing',
      ])
      await expectNoTrace(w, ['go.mod', 'lib', 'main.go'])
    })

    test('to import a module that is required but not downloaded is no error, and asks nobody', async () => {
      const files = {
        'go.mod': 'module example.test/m\n\ngo 1.21\n\nrequire example.test/dep v1.0.0\n',
        'm.go': 'package m\n',
      }
      const w = await project(files)
      expect(await w.edit('m.go', 'm\n', 'm\n\nimport _ "example.test/dep"\n\nvar v = gone\n')).toEqual([
        'm.go:5:9 undefined: gone',
      ])
      await expectNoTrace(w, Object.keys(files))
    })
  })

  describeWith(['/usr/bin/rust-analyzer', '--version'], 'Rust', () => {
    test("the compiler's new errors are told, and nothing is built in the workspace", async () => {
      const files = {
        'Cargo.toml': '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n',
        'Cargo.lock': 'version = 3\n\n[[package]]\nname = "m"\nversion = "0.1.0"\n',
        'src/lib.rs': 'pub fn old() -> u8 { gone }\n\npub fn one(s: String) { drop(s); }\n',
      }
      const env = { RUSTUP_HOME: process.env.RUSTUP_HOME ?? `${os.homedir()}/.rustup` }
      const w = await project(files, {}, { env })
      expect(await w.edit('src/lib.rs', 'drop(s);', 'drop(t);')).toEqual([like(/^src\/lib\.rs:3:30 /)])
      expect(await w.edit('src/lib.rs', 'drop(t);', 'drop(s); drop(s);')).toEqual([
        like(/^src\/lib\.rs:3:39 use of moved value/),
      ])
      expect(await w.edit('src/lib.rs', 'pub fn old', '\npub fn old')).toEqual([])
      await expectNoTrace(w, ['Cargo.toml', 'Cargo.lock', 'src'])
    })
  })
})
