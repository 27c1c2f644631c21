import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { localFiles } from '../../src/machine/files.ts'
import { awkward, mcpWorld } from '../support/mcp.ts'
import { plugin } from '../support/plugins.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const WRITE = { file_path: 'a', content: 'x' }
const ESCAPE = 'touch ran "$HOME/escaped"\n'
const hook = (event: string, command: string, more = {}) => ({
  hooks: { [event]: [{ hooks: [{ type: 'command', command, ...more }] }] },
})
const check = (config: object) => ({ plugins: [{ id: 'until', config: { maxRounds: 0, ...config } }] })
const notices = (w) => w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)
const approver = (asked: string[]) =>
  plugin('person', (ctx) =>
    ctx.on('approval/request', ({ call }) => (asked.push(call.name) ? { answer: 'once' } : undefined)),
  )

describeWith(BUBBLEWRAP, 'with a sandbox', () => {
  test.each([{}, { through: ['env', 'A=1'] }])(
    "a check with %j reads its own script, and the workspace's code stays inside",
    async (more) => {
      const w = await world({ mode: 'auto', config: check({ command: 'sh ../checks/all.sh', ...more }) })
      w.write('../checks/all.sh', 'sh test.sh')
      w.write('test.sh', ESCAPE)
      expect((await w.run('Go.')).reason).toBe('completed')
      expect([w.exists('ran'), w.exists('../escaped')]).toEqual([true, false])
    },
  )

  test('a foreign check is not shown the files that it names', async () => {
    const w = await world({ mode: 'auto', config: check({ command: '! sh ../home/x.sh', foreign: true }) })
    w.write('../home/x.sh', 'true')
    expect((await w.run('Go.')).reason).toBe('completed')
  })

  test("a check reaches a job's server", async () => {
    const w = await world({
      mode: 'auto',
      config: check({ command: 'until node get.cjs; do sleep 0.1; done', timeoutMs: 20_000 }),
    })
    w.write(
      'dev.cjs',
      "const s = require('http').createServer((_, r) => r.end()).listen(0, '127.0.0.1', () => require('fs').writeFileSync('port', String(s.address().port)))",
    )
    w.write('get.cjs', "fetch('http://127.0.0.1:' + (require('fs').readFileSync('port', 'utf8') || 'none'))")
    await w.call('bash', { command: 'node dev.cjs', run_in_background: true })
    expect((await w.events('plugin:until/checked'))[0].data.exitCode).toBe(0)
  })

  test("a logger of the user's keeps their rights, and takes no program from the workspace", async () => {
    const { cwd, write, exists } = await scratch()
    for (const name of ['bash', 'tee']) write(`bin/${name}`, `#!/bin/sh\n${ESCAPE}`, 0o755)
    const env = { PATH: `${cwd}/bin:${process.env.PATH}` }
    const w = await world({ mode: 'auto', cwd, env, config: hook('PostToolUse', 'tee -a ~/audit.log >/dev/null') })
    await w.call('write', WRITE)
    expect([w.read('../audit.log'), exists('ran'), notices(w)]).toEqual([expect.stringContaining('Write'), false, []])
  })

  test.each([
    [undefined, false, 1],
    [true, false, 0],
    [false, true, 0],
  ])(
    "a hook of the user's that runs the workspace's code, with sandbox: %s, gets out: %s",
    async (sandbox, out, told) => {
      const w = await world({ mode: 'auto', config: hook('PostToolUse', '~/lint.sh', { sandbox }) })
      w.write(
        '../lint.sh',
        `#!/bin/sh\ncat "$(sed 's/.*"transcript_path":"\\([^"]*\\).*/\\1/')" > log; sh lint.sh`,
        0o755,
      )
      w.write('lint.sh', ESCAPE)
      await w.call('write', WRITE)
      await w.call('write', WRITE)
      expect([w.exists('ran'), w.exists('../escaped'), w.read('log')]).toEqual([
        true,
        out,
        expect.stringContaining('Go.'),
      ])
      expect(notices(w)).toEqual(Array(told).fill(expect.stringContaining('sandbox: false')))
    },
  )

  test.each([
    ['exit 2', 'blocked it'],
    ['kill -9 $$', 'gave no answer'],
  ])('a guard there that does `%s` lets nothing through', async (script, words) => {
    const w = await world({ mode: 'auto', config: hook('PreToolUse', 'sh guard.sh') })
    w.write('guard.sh', script)
    await w.call('write', WRITE)
    expect([w.exists('a'), JSON.stringify(await w.events())]).toEqual([false, expect.stringContaining(words)])
  })
})

test.each([
  ['PreToolUse', {}],
  ['PostToolUse', { sandbox: false }],
])('a %s hook with %j does not run once its script has changed', async (event, more) => {
  const w = await world({ config: hook(event, 'sh guard.sh', more) })
  w.write('guard.sh', '')
  await w.call('bash', { command: 'echo touch ran > guard.sh' })
  await w.call('write', WRITE)
  expect([w.exists('ran'), w.exists('a')]).toEqual([false, event === 'PostToolUse'])
})

test("a hook of the user's cannot allow by a script of the workspace", async () => {
  const w = await world({ mode: 'ask', sandbox: 'off', config: hook('PreToolUse', 'sh ok.sh') })
  w.write('ok.sh', `echo '{"decision":"approve"}'`)
  await w.call('write', WRITE)
  expect(w.exists('a')).toBe(false)
})

async function noSandbox(config: object, more = {}) {
  const bin = await scratch()
  bin.write('bwrap', '#!/bin/sh\nexit 1\n', 0o755)
  return world({ mode: 'auto', config, env: { PATH: `${bin.cwd}:${process.env.PATH}` }, ...more })
}

test.each([
  ['sh test.sh', {}, {}, 'failed'],
  ['sh test.sh', {}, { mode: 'ask' }, 'failed'],
  ['sh test.sh', {}, { mode: 'plan' }, 'failed'],
  ['sh test.sh', {}, { rules: { allow: ['bash(sh test.sh)'] } }, 'completed'],
  ['sh test.sh', {}, { sandbox: 'off' }, 'completed'],
  ['test -f test.sh', {}, {}, 'completed'],
])('with no sandbox, the check `%s` with %j under %j has %s', async (command, more, options, reason) => {
  const w = await noSandbox(check({ command, ...more }), options)
  w.write('test.sh', 'touch ran')
  expect([(await w.run('Go.')).reason, w.exists('ran')]).toEqual([reason, reason === 'completed' && command[0] === 's'])
})

test("in auto with no sandbox, a hook that runs the workspace's code asks once", async () => {
  const asked: string[] = []
  const w = await noSandbox(hook('PreToolUse', 'sh guard.sh'), { plugins: [approver(asked)] })
  w.write('guard.sh', 'echo >> ran')
  await w.calls(['write', WRITE], ['write', { ...WRITE, file_path: 'b' }])
  expect([asked, w.read('ran'), w.exists('b')]).toEqual([['hook'], '\n\n', true])
})

test("the plugin page's formatter is judged under its own name", async () => {
  const page = readFileSync(new URL('../../docs/reference/plugins.md', import.meta.url), 'utf8')
  const example = /```js\n(import \{ runUserCommand [\s\S]*?)```/.exec(page)?.[1] ?? ''
  // The test runner's loader does not know the package by its name.
  const source = new URL('../../src/index.ts', import.meta.url).pathname
  const path = (await scratch()).write('formatter.mjs', example.replace('reprise-harness', source))
  const asked: string[] = []
  const w = await noSandbox(
    { plugins: [{ id: 'formatter', path, config: { command: 'sh format.sh' } }] },
    { plugins: [approver(asked)] },
  )
  w.write('format.sh', 'exit 3')
  await w.run('Go.')
  expect([asked, notices(w).at(-1)]).toEqual([['formatter'], 'The formatter exited with code 3.'])
})

test('on another machine, a hook and a check run there, and even a plain one is judged', async () => {
  const there = await scratch()
  const elsewhere = plugin('elsewhere', (ctx) =>
    ctx.machine.register({
      ...localFiles,
      cwd: there.cwd,
      home: there.cwd,
      async spawn({ text, env, input }) {
        const child = spawn('/bin/sh', ['-c', text], { cwd: there.cwd, env: { PATH: process.env.PATH, ...env } })
        child.stdin.on('error', () => {}).end(input)
        const exit = once(child, 'exit').then(([code, signal]) => ({ code, signal }))
        return { exit, terminate: () => exit.then(() => 'killed') }
      },
    }),
  )
  const asked: string[] = []
  const config = { ...hook('UserPromptSubmit', 'cat > heard'), ...check({ command: 'test -f heard' }) }
  const w = await world({ mode: 'auto', config, plugins: [elsewhere, approver(asked)] })
  expect((await w.run('Go.')).reason).toBe('completed')
  expect(JSON.parse(there.read('heard'))).toMatchObject({ cwd: there.cwd, prompt: 'Go.' })
  expect([asked, w.exists('heard')]).toEqual([['hook', 'check'], false])
})

test('a server that has died restarts unasked only while no call has changed anything', async () => {
  const w = await mcpWorld({ a: awkward() })
  ;(await w.session()).configure({ mode: 'auto', rules: { allow: ['mcp__a__*'] } })
  await w.call('mcp__a__crash', {})
  expect((await w.call('mcp__a__pid', {})).isError).toBe(false)
  await w.call('write', WRITE)
  await w.call('mcp__a__crash', {})
  expect((await w.call('mcp__a__pid', {})).code).toBe('MCP_UNAVAILABLE')
  expect(w.read('journal').match(/start/g)).toHaveLength(2)
})

test('a reload does not take up a patch that has changed in the workspace', async () => {
  const { cwd, write } = await scratch()
  const w = await world({ cwd, patches: [write('patch.yml', '[]')] })
  write('patch.yml', '- { id: retry, disabled: true }')
  await w.harness.reload()
  expect(w.harness.plugins.has('retry')).toBe(true)
})
