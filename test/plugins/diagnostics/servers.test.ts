import fs from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { verify } from '../../../src/index.ts'
import { assertReplays } from '../../../src/measure/testing/index.ts'
import { until } from '../../support/processes.ts'
import { BUBBLEWRAP, describeWith } from '../../support/programs.ts'
import { project } from './support.ts'

const TOY = fs.readFileSync('test/support/toy-language-server.mjs', 'utf8')
const servers = { toy: { command: ['toy'], extensions: ['.toy'] } }

/** A project that has the toy server among its own programs. */
async function toyProject(files: Record<string, string>, config = {}, options = {}) {
  const w = await project({ 'toy.mjs': TOY, ...files }, { servers, ...config }, options)
  w.write('node_modules/.bin/toy', `#!/bin/sh\nexec '${process.execPath}' toy.mjs\n`, 0o755)
  /** What the servers in the sandbox have been sent. */
  const heard = (): string => {
    const names = fs.readdirSync(w.home, { recursive: true, encoding: 'utf8' })
    const log = names.find((name) => name.endsWith('/heard'))
    return log ? fs.readFileSync(`${w.home}/${log}`, 'utf8') : ''
  }
  return Object.assign(w, { heard, starts: () => heard().match(/^initialize /gm)?.length ?? 0 })
}

describeWith(BUBBLEWRAP, 'a configured server', () => {
  test('tells new errors once, in a few lines, and the session verifies, replays and resumes', async () => {
    const w = await toyProject({ 'a.toy': 'BAD old\nfine\n' })
    expect(await w.edit('a.toy', 'BAD old', 'HINT\nBAD new\nBAD old')).toEqual(['a.toy:2:1 BAD new is wröng'])
    expect(await w.edit('a.toy', 'HINT\n', '')).toEqual([])
    expect((await w.create('b.toy', 'BAD\n'.repeat(9))).slice(5)).toEqual(['b.toy:6:1 BAD is wröng', '(and 3 more)'])
    const { id } = await w.session()
    await assertReplays(id, { home: w.home, env: { PATH: process.env.PATH, HOME: w.root } })
    expect(await verify(w.store, id)).toMatchObject({ ok: true })
    expect(w.starts()).toBe(1)
    await w.reopen({ config: { plugins: [{ id: 'diagnostics', config: { servers, waitMs: 50_000 } }] } })
    expect(await w.edit('a.toy', 'fine', 'BAD third')).toEqual(['a.toy:3:1 BAD third is wröng'])
  })

  test('sees a file that was put back, so an error that is made again is told again', async () => {
    const w = await toyProject({ 'a.toy': 'fine\n' })
    expect(await w.edit('a.toy', 'fine', 'BAD')).toHaveLength(1)
    w.write('a.toy', 'fine\n')
    expect(await w.edit('a.toy', 'fine', 'BAD')).toHaveLength(1)
  })

  test('checks each file of a patch, and takes the errors of one that was moved for old', async () => {
    const w = await toyProject({ 'a.toy': 'BAD old\nfine\n', 'a.json': '[1]\n', 'b.json': '[\n1\n' })
    const input = `*** Begin Patch
*** Update File: a.toy
*** Move to: b.toy
@@
-fine
+BAD new
*** Update File: a.json
@@
-[1]
+[1 2]
*** Update File: b.json
*** Move to: c.json
@@
-1
+2
*** End Patch`
    expect(await w.errorsOf('apply_patch', { input })).toEqual([
      'a.json:1:4 Invalid JSON: comma expected',
      'b.toy:2:1 BAD new is wröng',
    ])
  })

  test('gives each of two edits in one message its own errors', async () => {
    const w = await toyProject({})
    const write = (file_path: string) => ['write', { file_path, content: 'BAD' }] as [string, object]
    const results = await w.calls(write('a.toy'), write('b.toy'))
    expect(results.map(({ content }) => content.split('edit:\n')[1])).toEqual([
      'a.toy:1:1 BAD is wröng',
      'b.toy:1:1 BAD is wröng',
    ])
  })

  test('tells only what is left after all the edits of a message', async () => {
    const w = await toyProject({ 'a.toy': 'one\ntwo\n' })
    const edit = (old_string: string, new_string: string) =>
      ['edit', { file_path: 'a.toy', old_string, new_string }] as [string, object]
    await w.call('read', { file_path: 'a.toy' })
    const results = await w.calls(edit('one', 'BAD one'), edit('two', 'BAD two'), edit('BAD one', 'one'))
    expect(results.map(({ content }) => content.split('\n\n')[1])).toEqual([
      undefined,
      undefined,
      'New errors after these edits:\na.toy:2:1 BAD two is wröng',
    ])
  })

  test('that is slow holds up no edit, and what still holds comes with a later step', async () => {
    const w = await toyProject({ hold: '', 'a.toy': 'a', 'b.toy': 'b' }, { waitMs: 0 })
    expect(await w.edit('a.toy', 'a', 'BAD a')).toEqual([])
    expect(await w.edit('b.toy', 'b', 'BAD b')).toEqual([])
    fs.rmSync(w.path('hold'))
    await until(() => w.heard().includes('BAD b'))
    w.write('a.toy', 'mended')
    const told = await until(async () => {
      // They may also come as the turn is about to end, which then takes another step.
      await w.run('Go on.', [{ text: 'Done.' }, { text: 'Done.' }])
      return (await w.events('user/message')).find(({ data }) => data.content.includes('New errors'))
    })
    expect(told.data.content).toMatch(/earlier edits:\nb\.toy:1:1 BAD b is wröng$/)
  })

  test('that is slow does not fail a turn that ends at its limit of steps', async () => {
    const w = await toyProject({ hold: '' })
    const limits = { id: 'limits', config: { maxSteps: 2 } }
    await w.reopen({ config: { plugins: [{ id: 'diagnostics', config: { servers, waitMs: 0 } }, limits] } })
    // The server finds the error while the model gives its last answer.
    w.harness.on('llm/stream', async function* (_, next) {
      if (w.exists('a.toy')) {
        fs.rmSync(w.path('hold'))
        await until(() => w.heard().includes('didSave'))
        await sleep(500)
      }
      yield* next()
    })
    const write = { name: 'write', arguments: { file_path: 'a.toy', content: 'BAD' } }
    await w.run('Go.', [{ calls: [write] }, { text: 'Done.' }])
    expect(await w.events('turn/end')).toMatchObject([{ data: { reason: 'completed' } }])
  })

  test('has a secret masked before its message is cut', async () => {
    const secret = 'madeUp9f3kQ27xLmZ81vTq64Hc'
    const w = await toyProject({ '.env': `API_TOKEN=${secret}\n`, 'a.toy': `${'x'.repeat(220)} ${secret} fine` })
    const errors = await w.edit('a.toy', 'fine', 'BAD')
    expect(errors).toHaveLength(1)
    expect(errors[0]).not.toContain(secret.slice(0, 10))
  })

  test.each(['auto', 'full'])('cannot write the workspace and has no network, in the mode %s', async (mode) => {
    const w = await toyProject({}, {}, { mode })
    expect(await w.create('a.toy', 'WHERE')).toEqual(['a.toy:1:1 read-only, no proxy'])
  })

  test('is shown no file that is denied for reading', async () => {
    const w = await toyProject({}, {}, { mode: 'full', rules: { deny: ['read(private.toy)'] } })
    expect((await w.call('write', { file_path: 'private.toy', content: 'BAD' })).content).not.toContain('wröng')
    expect(w.starts()).toBe(0)
  })

  test('that crashes is started three times, and no more', async () => {
    const w = await toyProject({})
    for (const name of 'abcde') expect(await w.create(`${name}.toy`, 'CRASH')).toEqual([])
    expect(w.starts()).toBe(3)
  })

  test.each(['garble', 'flood'])('that does not speak the protocol is tried once: %s', async (fault) => {
    const w = await toyProject({ [fault]: '' }, { waitMs: 600_000 })
    for (const name of 'ab') expect(await w.create(`${name}.toy`, 'BAD')).toEqual([])
    expect(w.starts()).toBe(1)
  })

  test('is found behind a shim that fails', async () => {
    const w = await toyProject({})
    w.write('sub/node_modules/.bin/toy', '#!/bin/sh\nexit 1\n', 0o755)
    expect(await w.create('sub/a.toy', 'BAD')).toHaveLength(1)
  })
})

test.runIf(process.platform === 'linux')('with no sandbox, a server runs only if the config says so', async () => {
  for (const unsandboxed of [false, true]) {
    const w = await toyProject({}, { unsandboxed })
    const config = { plugins: [{ id: 'diagnostics', config: { servers, unsandboxed, waitMs: 50_000 } }] }
    await w.reopen({ config, env: { PATH: '/nowhere', TMPDIR: w.root } })
    expect(await w.create('a.toy', 'WHERE')).toEqual(unsandboxed ? ['a.toy:1:1 writable, no proxy'] : [])
    expect(w.exists('stray')).toBe(unsandboxed)
  }
})

test('a server that is missing changes no result, and one that is half configured is named', async () => {
  const w = await project({}, { servers: { ...servers, half: { extensions: ['.half'] } } })
  expect(await w.create('a.toy', 'BAD')).toEqual([])
  expect(await w.create('a.half', 'BAD')).toEqual([])
  expect(w.warnings).toEqual([expect.stringContaining('"half" is not used')])
})
