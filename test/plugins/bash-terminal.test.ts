import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync } from 'node:fs'
import { expect, test } from 'vitest'
import type { PluginContext } from '../../src/api.ts'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { drawn } from '../../src/machine/process/terminal.ts'
import { DEFAULT_TIMEOUT_MS } from '../../src/plugins/bash/foreground.ts'
import { sleepers, until } from '../support/processes.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { world } from '../support/world.ts'

type World = Awaited<ReturnType<typeof world>>

const SHELL = 'bash --norc'
const input = (text: string) => ({ action: 'input', id: 1, text, wait_ms: 20_000 })
const type = (w: World, text: string) => w.call('job', input(text))
const step = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })
const awaiting = (file: string): string => `until [ -e ${file} ]; do sleep 0.02; done`

/** A person who approves everything, and why they were asked. */
function approver() {
  const asked: string[] = []
  const apply = (ctx: PluginContext) =>
    ctx.on('approval/request', ({ reason }) => {
      asked.push(reason)
      return { answer: 'once' }
    })
  return { asked, plugins: [{ name: 'approver', apply }] }
}

/** Makes the default timeout pass at once. */
const hurry = {
  name: 'hurry',
  apply(ctx: PluginContext) {
    const real = globalThis.setTimeout
    globalThis.setTimeout = ((run, ms, ...rest) =>
      real(run, ms === DEFAULT_TIMEOUT_MS ? 300 : ms, ...rest)) as typeof real
    ctx.onDispose(() => {
      globalThis.setTimeout = real
    })
  },
}

test('rules are judged from the workdir, which must exist', async () => {
  const w = await world({ rules: { deny: ['write(sub/keep)'] } })
  for (const file of ['keep', 'sub/keep']) w.write(file, '')
  expect((await w.call('bash', { command: 'rm keep', workdir: 'sub' })).code).toBe('DENIED')
  expect((await w.call('bash', { command: 'rm keep', workdir: 'gone' })).code).toBe('FOLDER_MISSING')
  expect(['keep', 'sub/keep'].map(w.exists)).toEqual([true, true])
})

test('a terminal shows a redrawn line once', () => {
  expect(drawn('10%\r50%\r100%\r\nab\bc\r\n')).toBe('100%\nac\n')
  expect(drawn('Pick\r\n> a\r\n  b\x1b[1A\x1b[G\x1b[J  a\r\n\x1b[32m> b\x1b[0m')).toBe('Pick\n  a\n> b')
})

test('a command in a terminal that asks nothing ends like any other', async () => {
  const w = await world()
  const { content } = await w.call('bash', { command: "[ -t 0 ] && echo 'it is' >/dev/tty; exit 3", tty: true })
  expect(content).toBe('it is\n[Exit code 3]')
})

test('a job with no terminal says how to get one', async () => {
  const w = await world()
  await w.call('bash', { command: 'sleep 60', run_in_background: true })
  expect(await type(w, 'y\n')).toMatchObject({ code: 'NO_INPUT', content: expect.stringContaining('tty') })
})

test('a timeout still kills a command that became a job to wait for input', async () => {
  const [w, s] = [await world(), sleepers()]
  await w.call('bash', { command: `printf '? '; ${s.command}`, tty: true, timeout_ms: 2000 })
  await w.call('job', { action: 'output', id: 1, wait_ms: 20_000 })
  await until(() => s.alive().length === 0)
})

test.each([
  [['rm x\n']],
  [['r', 'm', ' x\n']],
  [['r\\\n', 'm x\r']],
  [['echo \x15rm x\n']],
  [['rn\x7fm x\n']],
  [["echo '\n", '\x03', "rm x #'\n"]],
  [["echo '\n", "'; rm x\n"]],
  [['cat <<E\n', "'$(rm x)'\nE\n"]],
  [["read\n'\nrm x\n'\n"]],
  [['cd sub\n', 'echo > y\n']],
])('typing %j into a shell meets a deny rule', async (texts) => {
  const w = await world({ rules: { deny: ['bash(rm x)', 'write(sub/y)'] }, plugins: approver().plugins })
  for (const file of ['x', 'sub/y']) w.write(file, 'kept')
  await w.call('bash', { command: SHELL, tty: true })
  const results = await w.calls(...texts.map((text): [string, object] => ['job', input(text)]))
  expect(results.at(-1).code).toBe('DENIED')
  expect(['x', 'sub/y'].map((file) => w.read(file))).toEqual(['kept', 'kept'])
})

test('with a deny rule, keys that recall or complete a line ask, and plain ones do not', async () => {
  const { asked, plugins } = approver()
  const w = await world({ rules: { deny: ['bash(rm *)'] }, plugins })
  await w.call('bash', { command: SHELL, tty: true })
  asked.length = 0
  await type(w, 'echo a\n')
  expect(asked).toEqual([])
  for (const text of ['\x1b[A\n', '!!\n', 'ech\t\n']) await type(w, text)
  expect(asked).toHaveLength(3)
})

describeWith(BUBBLEWRAP, 'in the sandbox', () => {
  test('a REPL answers each input, and obeys Ctrl-C and Ctrl-D', async () => {
    const w = await world({ mode: 'auto', rules: { deny: ['bash(git push *)'] } })
    w.write(
      'repl.sh',
      `trap 'echo stop' INT; while printf '> '; read -r line || [ $? -gt 128 ]; do echo "got $line"; done`,
    )
    expect((await w.call('bash', { command: 'sh repl.sh', tty: true })).content).toMatch(/^> \n\[.* job 1/)
    expect((await type(w, "f(it's)\n")).content).toBe("f(it's)\ngot f(it's)\n> \n[Job 1 is running]")
    expect((await type(w, 'git push\n')).code).toBe('DENIED')
    expect((await type(w, '\x03')).content).toContain('stop')
    await w.call('bash', { command: 'cat', tty: true, run_in_background: true })
    expect((await w.call('job', { ...input('\x04'), id: 2 })).content).toContain('exited with code 0')
  })

  test('each input to a job outside it asks', async () => {
    const { asked, plugins } = approver()
    const w = await world({ mode: 'auto', plugins })
    await w.call('bash', { command: SHELL, tty: true, unsandboxed: true })
    await type(w, 'ls\n')
    expect(asked).toEqual([expect.stringContaining('outside'), expect.stringContaining('outside')])
  })

  test('plan mode types nothing into a job that can write', async () => {
    const w = await world({ mode: 'auto' })
    await w.call('bash', { command: SHELL, tty: true })
    await (await w.session()).configure({ mode: 'plan' })
    expect((await type(w, 'touch a\n')).content).toContain('plan mode')
    expect(w.exists('a')).toBe(false)
  })

  test('undo takes back what input changed', async () => {
    const w = await world({ mode: 'auto' })
    w.write('a', 'kept')
    await w.run('Go.', [
      step('bash', { command: SHELL, tty: true }),
      step('job', input('rm a; exit\n')),
      { text: 'Done.' },
    ])
    expect(w.exists('a')).toBe(false)
    const session = await w.session()
    await session.close()
    await undo(w.store, session.id, { home: w.home, env: process.env })
    expect(w.read('a')).toBe('kept')
  })

  test('a command that outlasts the default timeout goes on as a job, and undo covers the rest of it', async () => {
    const w = await world({ mode: 'auto', plugins: [hurry] })
    w.write('a', 'kept')
    w.write('build.sh', `echo begun; ${awaiting('go')}; sleep 1.5; rm a; echo new > b`)
    await w.run('Go.', [
      step('bash', { command: 'sh build.sh' }),
      { text: 'Done, too soon.' },
      step('write', { file_path: 'go', content: '' }),
      step('job', { action: 'output', id: 1, wait_ms: 20_000 }),
      { text: 'Done.' },
    ])
    expect((await w.events('tool/result'))[0].data.content).toMatch(/goes on as job 1/)
    expect((await w.events('user/message')).map(({ data }) => data.content).join()).toContain('is still running')
    expect(['a', 'b'].map(w.exists)).toEqual([false, true])
    const session = await w.session()
    await session.close()
    await undo(w.store, session.id, { home: w.home, env: process.env })
    expect([w.read('a'), w.exists('b')]).toEqual(['kept', false])
  })

  test('undo misses nothing of a job that writes all the time', async () => {
    const w = await world({ mode: 'auto', plugins: [hurry] })
    w.write('build.sh', 'i=0; until [ -e stop ]; do i=$((i+1)); echo $i > f$i; echo $i >> log; sleep 0.005; done')
    await w.run('Go.', [
      step('bash', { command: 'sh build.sh' }),
      ...['a', 'b', 'stop'].map((file_path) => step('write', { file_path, content: '' })),
      step('job', { action: 'output', id: 1, wait_ms: 20_000 }),
      { text: 'Done.' },
    ])
    const session = await w.session()
    await session.close()
    await undo(w.store, session.id, { home: w.home, env: process.env })
    expect(readdirSync(w.cwd)).toEqual(['build.sh'])
  })

  test.each(['open', 'closed'])(
    'undo asks about what a job changed after its turn, with the session %s',
    async (how) => {
      const w = await world({ mode: 'auto', plugins: [hurry] })
      w.write('a', 'kept')
      w.write('build.sh', `echo > b; ${awaiting('go')}; rm a; sleep 60`)
      await w.run('Go.', [step('bash', { command: 'sh build.sh' }), { text: 'Done.' }, { text: 'Done.' }])
      // It waits for the watch that began with the turn's end.
      await until(
        () => existsSync(`${w.home}/checkpoints/pending`) && readdirSync(`${w.home}/checkpoints/pending`).length > 0,
      )
      w.write('go', 'mine')
      await until(() => !w.exists('a'))
      const session = await w.session()
      if (how === 'closed') await session.close()
      const options = { home: w.home, env: process.env, journal: how === 'open' ? session.journal : undefined }
      const reason = expect.stringContaining('while job 1 ran on')
      expect((await undo(w.store, session.id, options)).conflicts).toEqual(
        ['a', 'go'].map((path) => ({ path, reason })),
      )
      await undo(w.store, session.id, { ...options, force: true, keep: ['go'] })
      expect([w.read('a'), w.read('go'), w.exists('b')]).toEqual(['kept', 'mine', false])
      await session.close()
      expect((await w.events('plugin:checkpoints/changed')).filter(({ data }) => data.recovered)).toHaveLength(1)
    },
  )

  test('undo takes back what a bare Enter set off', async () => {
    const w = await world({ mode: 'auto' })
    await w.run('Go.', [
      step('bash', { command: `read; echo > made`, tty: true, run_in_background: true }),
      step('job', input('\n')),
      { text: 'Done.' },
    ])
    expect(w.exists('made')).toBe(true)
    const session = await w.session()
    await session.close()
    await undo(w.store, session.id, { home: w.home, env: process.env })
    expect(w.exists('made')).toBe(false)
  })

  test('a script in a terminal can commit, also once it is a job, and cannot leave git a program to run', async () => {
    const w = await world({ mode: 'auto' })
    execFileSync('git', ['init', '-q'], { cwd: w.cwd })
    const commit = 'git -c user.name=a -c user.email=a@b.test commit --allow-empty -m saved'
    w.write('ask.sh', `printf '? '; read a; ${commit}; git config core.fsmonitor planted; printf '? '; read a`)
    await w.call('bash', { command: 'sh ask.sh', tty: true })
    expect((await type(w, 'y\n')).content).toMatch(/root-commit.* saved/)
    await until(() => w.live.some(({ text }) => text?.includes('set aside')))
    expect(w.read('.git/config')).not.toContain('planted')
    expect((await type(w, 'y\n')).content).toContain('set aside changes to .git/config')
  })

  test("the user's browser reaches a server that became a job by taking long", async () => {
    const w = await world({ mode: 'auto', plugins: [hurry] })
    w.write(
      'serve.cjs',
      `const s = require('http').createServer((_, r) => r.end('my app')).listen(0, () => require('fs').writeFileSync('port', '' + s.address().port))`,
    )
    await w.run('Go.', [step('bash', { command: 'node serve.cjs' }), { text: 'Done.' }, { text: 'Done.' }])
    const page = async () => (await fetch(`http://localhost:${Number(w.read('port'))}/`)).text()
    await expect.poll(page, { timeout: 10_000 }).toBe('my app')
  })
})
