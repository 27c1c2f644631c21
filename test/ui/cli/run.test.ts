import fs from 'node:fs'
import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'
import { sleepers, until } from '../../support/processes.ts'

test('the answer alone goes to stdout, with piped input joined to the prompt', async () => {
  const w = await cliWorld()
  w.model.push(
    { text: 'Looking.', ...callTo('bash', { command: 'printf "\\033]0;title\\007"; exit 3' }) },
    { text: 'All \x1b[2Jdone.' },
  )
  const { code, stdout, stderr } = await w.start(['run', '--mode', 'full', 'Review', 'this.'], { input: 'a diff\n' })
    .done
  expect([code, stdout]).toEqual([0, 'All ␛[2Jdone.\n'])
  expect(stderr).toMatch(/Looking\.\n● bash printf/)
  expect(stderr).not.toContain('\x1b')
  expect(w.model.requests[0].json.messages.at(-1).content).toBe('Review this.\n\na diff')
  expect((await w.cli('show', 'last')).stdout).toMatch(/> Review this\.[\s\S]*● bash[\s\S]*All ␛\[2Jdone/)
})

test('--json writes the log, and the readers agree with it', async () => {
  const w = await cliWorld()
  w.model.push({ text: 'Hi.' })
  const { stdout } = await w.cli('--json', 'Say   hi.')
  expect(stdout).toBe((await w.cli('log', 'last')).stdout)
  const [{ id, title }] = JSON.parse((await w.cli('sessions', '--json')).stdout)
  expect(title).toBe('Say hi.')
  expect((await w.cli('request', id.slice(0, 4), '1')).bytes.equals(w.model.requests[0].body)).toBe(true)
  expect(JSON.parse((await w.cli('verify', id, '--json')).stdout)).toMatchObject({ ok: true, requests: 1 })
  expect(JSON.parse((await w.cli('show', id, '--json')).stdout).messages.at(-1).blocks).toEqual([
    { kind: 'text', text: 'Hi.' },
  ])
})

test.each([
  [1, ['--mode', 'full'], [{ status: 401, message: 'Bad key sk-test-0123456789abcdef' }], /AUTH: .*DEEPSEEK_API_KEY/],
  [3, ['--mode', 'full'], Array(4).fill({ text: 'Half', finish: 'length' }), /OUTPUT_LIMIT/],
  [
    4,
    ['--mode', 'ask'],
    [callTo('write', { file_path: 'a', content: '' }), { text: 'Could not.' }],
    /1 call needed approval/,
  ],
])('a run can end with status %i', async (status, flags, replies, message) => {
  const w = await cliWorld()
  w.model.push(...replies)
  const { code, stderr } = await w.cli('run', ...flags, 'Go.')
  expect([code, stderr]).toEqual([status, expect.stringMatching(message)])
  expect(stderr).not.toContain(w.env.DEEPSEEK_API_KEY)
})

test.each([
  [['run'], /there is no task/],
  [['run', '--mode', 'yolo', 'Go.'], /plan, ask, auto, full/],
  [['run', '-m', 'gpt', 'Go.'], /PROVIDER\/MODEL/],
  [['run', '-c'], /has no session yet/],
  [['run', '-C', 'nowhere', 'Go.'], /nowhere is not a folder/],
  [['run', '--plugin', 'gone.mjs', 'Go.'], /gone\.mjs does not exist/],
  [['sesions'], /Did you mean "reprise sessions"/],
  [['rewind', 'last'], /"rewind" is not a command/],
  [['show', 'ffff'], /names no session/],
])('%j is a usage error that sends and stores nothing', async (args, message) => {
  const w = await cliWorld()
  const { code, stderr } = await w.cli(...args)
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)])
  expect([w.model.requests, fs.readdirSync(w.home)]).toEqual([[], []])
})

test("a plugin's bad config is named by file, line and key", async () => {
  const w = await cliWorld()
  w.write('../home/config.yml', 'plugins:\n  - id: retry\n    config:\n      maxRetries: many\n')
  const { code, stderr } = await w.cli('config')
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/config\.yml:4: config\.maxRetries of plugin "retry" does not fit/),
  ])
})

test('a custom provider needs no key, and config shows none', async () => {
  const w = await cliWorld()
  const providers = {
    local: { baseUrl: w.model.url },
    paid: { baseUrl: w.model.url, apiKey: 'tiny', headers: { 'x-token': 'hush' } },
  }
  w.write('../home/config.yml', JSON.stringify({ model: 'local/org/small', providers }))
  w.model.push({ text: 'Hi.' })
  expect((await w.cli('run', 'Go.')).stdout).toBe('Hi.\n')
  expect(w.model.requests[0].json.model).toBe('org/small')
  expect(w.model.requests[0].headers.authorization).toBeUndefined()
  const { stdout } = await w.cli('config')
  expect(stdout).toMatch(/model: local\/org\/small[\s\S]*tools\/execute:\n/)
  expect(stdout).not.toMatch(/tiny|hush|sk-test/)
})

test.each([
  ['SIGINT', 130, 'ABORTED'],
  ['SIGTERM', 143, 'ABORTED'],
  ['SIGKILL', null, 'OUTCOME_UNKNOWN'],
])('after %s inside a command, the run goes on from any folder without repeating it', async (signal, status, code) => {
  const w = await cliWorld()
  const sleeper = sleepers()
  w.model.push(
    callTo('bash', { command: `echo ran >> count; ${sleeper.command}` }),
    callTo('bash', { command: 'touch after' }),
    { text: 'Done.' },
  )
  const { child, done } = w.start(['run', '--mode', 'full', 'Go.'])
  await sleeper.started(1)
  const second = await w.cli('run', '-c', 'Me too.')
  expect([second.code, second.stderr]).toEqual([1, expect.stringContaining('SESSION_LOCKED')])
  child.kill(signal)
  expect((await done).code).toBe(status)
  await until(() => sleeper.alive().length === 0)
  const events = await w.events()
  expect(events.at(-1).type).toBe(status ? 'turn/end' : 'tool/dispatched')

  expect((await w.start(['run', '-r', events[0].data.id], { cwd: w.root }).done).stdout).toBe('Done.\n')
  expect([w.read('count'), w.exists('after')]).toEqual(['ran\n', true])
  expect((await w.events()).find(({ type }) => type === 'tool/result').data.code).toBe(code)
})

test('damage stops a resume, and repair gives a session to go on with', async () => {
  const w = await cliWorld()
  w.model.push({ text: 'The port is 8080.' }, { text: 'Fine.' })
  await w.cli('run', 'Which port?')
  const file = (await w.cli('log', 'last', '--path')).stdout.trim()
  fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replaceAll('is 8080', 'is 9090'))
  for (const args of [
    ['run', '-c', 'Sure?'],
    ['verify', 'last'],
  ]) {
    const { code, stderr } = await w.cli(...args)
    expect([code, stderr]).toEqual([1, expect.stringMatching(/LOG_DAMAGED: .*line \d+.*reprise repair/)])
  }
  const { stdout, stderr } = await w.cli('repair', 'last')
  expect(stderr).toMatch(/Lost: \d events? \(lines? \d+/)
  expect((await w.cli('run', '-r', stdout.trim(), 'Sure?')).code).toBe(0)
  expect(w.model.requests[1].body.toString()).toMatch(/Which port/)
  expect(w.model.requests[1].body.toString()).not.toMatch(/9090/)
})

test('a run whose reader has gone still finishes', async () => {
  const w = await cliWorld()
  w.model.push(callTo('write', { file_path: 'a', content: '' }), { text: 'Done.' })
  const { child, done } = w.start(['run', '--json', '--mode', 'full', 'Go.'])
  child.stdout.destroy()
  child.stderr.destroy()
  expect((await done).code).toBe(0)
  expect((await w.events()).at(-1).data.reason).toBe('completed')
})

test('with no provider, npm start gives the demo, which fixes, is killed, resumes and verifies', async () => {
  const w = await cliWorld()
  Object.assign(w.env, { DEEPSEEK_API_KEY: undefined, REPRISE_DEMO_IF_UNCONFIGURED: '1' })
  const { code, stdout } = await w.cli()
  expect(stdout).toMatch(
    /scripted[\s\S]*FAIL[\s\S]*kill -9[\s\S]*OUTCOME_UNKNOWN[\s\S]*verifies[\s\S]*ok: [\s\S]*DEEPSEEK_API_KEY/,
  )
  expect([code, fs.readdirSync(w.home)]).toEqual([0, []])
})

test('a tool that can never return ends the turn in order, and a stray rejection only warns', async () => {
  const w = await cliWorld()
  const execute = "() => new Promise(() => Promise.reject(new Error('stray')))"
  const tool = `{ name: 'stuck', description: '', parameters: { type: 'object' }, graceMs: 1, execute: ${execute} }`
  w.model.push(callTo('stuck'))
  const file = w.write('stuck.mjs', `export const apply = (ctx) => ctx.tools.register(${tool})`)
  const { code, stderr } = await w.cli('run', '--mode', 'full', '--plugin', file, 'Go.')
  expect([code, stderr]).toEqual([1, expect.stringMatching(/stray[\s\S]*STUCK/)])
  expect((await w.events()).at(-1).type).toBe('turn/end')
})

test('work that a limit cut short is still owed after a slash command, and so is the start of its answer', async () => {
  const w = await cliWorld()
  const noop = w.write(
    'noop.mjs',
    "export const apply = (ctx) => ctx.commands.register({ name: 'noop', description: '', run() {} })",
  )
  w.model.push(callTo('glob', { pattern: '*' }), { text: 'AAA', finish: 'length' }, { text: 'BBB' })
  expect((await w.cli('run', '--max-steps', '1', 'Go.')).code).toBe(3)
  expect((await w.cli('run', '-c', '--plugin', noop, '/noop')).code).toBe(0)
  expect((await w.cli('run', '-c', '--max-steps', '1')).code).toBe(3)
  expect((await w.cli('run', '-c')).stdout).toBe('AAABBB\n')
})

test('--until runs its check even when the session owes nothing', async () => {
  const w = await cliWorld()
  w.model.push({ text: 'Done.' }, callTo('write', { file_path: 'ready', content: '' }), { text: 'Now it is.' })
  await w.cli('run', 'Go.')
  expect((await w.cli('run', '-c', '--until', 'test -f ready')).stdout).toBe('Now it is.\n')
})
