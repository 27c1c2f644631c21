import { execSync } from 'node:child_process'
import { readFileSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test, vi } from 'vitest'
import { processTable } from '../../src/machine/process/sweep.ts'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import { CLI, cliWorld } from '../support/cli.ts'
import { until } from '../support/processes.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { workbench } from '../support/workbench.ts'
import { world } from '../support/world.ts'
import { call, editor, pick } from '../ui/editor/editor.ts'

const TOY = fileURLToPath(new URL('../support/toy-agent.mjs', import.meta.url))
const SECRET = 'zq81madeUp7Kx93LmPw0'
const toy = { command: process.execPath, args: [TOY] }
const configOf = (agent = {}) => ({ agents: { toy: { ...toy, ...agent } }, permissions: { allow: [`read(${TOY})`] } })
const task = (...steps) => ({ agent: 'toy', prompt: JSON.stringify(steps) })
const command = (text: string) => ['ask', { kind: 'execute', rawInput: { command: text } }]

async function toyWorld({ rules = {}, agent = {}, ...options } = {}) {
  const w = await world({
    mode: 'auto',
    rules: { allow: ['external-agent(toy)', 'unenforced(toy: *)'], ...rules },
    config: configOf(agent),
    ...options,
  })
  const give = (...steps) => w.call('external_agent', task(...steps))
  const answers = async (...steps) => JSON.parse((await give(...steps)).content.split('\n')[0])
  return Object.assign(w, { give, answers })
}

test('there is no tool unless an agent is named, and an untrusted project names none', async () => {
  const c = await cliWorld()
  c.write('.reprise/config.yml', JSON.stringify({ agents: { toy } }))
  c.model.push({ text: 'Done.' }, { text: 'Done.' })
  const offered = () => c.model.requests.at(-1).json.tools.map((tool) => tool.function.name)
  expect((await c.cli('run', 'Go')).stderr).toContain('Ignored: agents')
  expect(offered()).not.toContain('external_agent')
  await c.cli('trust', '--yes')
  await c.cli('run', 'Go')
  expect(offered()).toContain('external_agent')
})

test('without the sandbox, an agent is not started while files are denied', async () => {
  const w = await toyWorld({ mode: 'full', rules: { deny: ['read(keys/**)'] } })
  expect(await w.give(['run', 'touch ran'])).toMatchObject({ code: 'SANDBOX_UNAVAILABLE' })
  expect(w.exists('ran')).toBe(false)
})

test('full mode does not lift the rules that an agent could break', async () => {
  const w = await toyWorld({ mode: 'full', rules: { allow: ['external_agent'], deny: ['fetch(example.org)'] } })
  expect((await w.give(['run', 'touch ran'])).content).toContain('by not asking: toy: fetch(example.org)')
  expect(w.exists('ran')).toBe(false)
})

describeWith(BUBBLEWRAP, 'another agent', () => {
  test.each([
    ['nobody allowed it', { rules: { allow: [] } }],
    ['subagents are denied', { rules: { deny: ['Task'] } }],
    ['the mode is plan', { mode: 'plan' }],
  ])('is not started if %s', async (_, options) => {
    const w = await toyWorld(options)
    expect(await w.give(['run', 'touch ran'])).toMatchObject({ isError: true })
    expect(await w.events('tool/dispatched')).toEqual([])
  })

  test('gets leave by the rules, and never for always', async () => {
    const w = await toyWorld({ rules: { deny: ['bash(rm *)', 'write(lock*)'], ask: ['bash(git push *)'] } })
    const asked = []
    w.harness.on('approval/request', ({ preview }) => {
      asked.push(preview.text)
      return { answer: 'always' }
    })
    const edit = (path: string) => ['ask', { kind: 'edit', locations: [{ path: w.path(path) }] }]
    const answers = await w.answers(
      command('npm test'),
      command('true && /bin/rm a'),
      command('git push origin'),
      edit('a'),
      edit('sub/../lock'),
      ['ask', { title: 'Deploy' }],
      [...command('ls'), ['allow_always', 'reject_once']],
    )
    expect(answers).toEqual([
      'allow_once',
      'reject_once',
      'allow_once',
      'allow_once',
      'reject_once',
      'allow_once',
      'cancelled',
    ])
    expect(asked).toEqual(['git push origin\nfor the agent toy', 'toy: Deploy\nfor the agent toy'])
  })

  test('reads, writes and runs commands through us, with masks for secrets', async () => {
    const w = await toyWorld({ rules: { deny: ['read(keys/**)', 'bash(rm *)'] } })
    w.write('.env', `API_TOKEN=${SECRET}\n`)
    w.write('keys/a', 'hidden')
    w.write('a.txt', `one\nkey ${SECRET}\nthree\n`)
    const read = (path: string, more = {}) => ['request', 'fs/read_text_file', { path: w.path(path), ...more }]
    const write = (path: string, content: string) => ['request', 'fs/write_text_file', { path: w.path(path), content }]
    const [line, denied, outside, , exit, output, removal] = await w.answers(
      read('a.txt', { line: 2, limit: 1 }),
      read('keys/a'),
      write('../outside', 'x'),
      [
        'request',
        'terminal/create',
        { command: 'sh', args: ['-c', 'echo "$A"; exit 2'], env: [{ name: 'A', value: 'b c' }] },
      ],
      ['request', 'terminal/wait_for_exit', { terminalId: '0' }],
      ['request', 'terminal/output', { terminalId: '0' }],
      ['request', 'terminal/create', { command: 'rm a.txt' }],
    )
    expect(line.content).toMatch(/^key \[secret:API_TOKEN:\w+\]\n$/)
    expect(denied).toContain('the deny rule read(keys/**)')
    expect(outside).toContain('nobody is here')
    expect([exit.exitCode, output.output.trim()]).toEqual([2, 'b c'])
    expect(removal).toContain('the deny rule bash(rm *)')

    await w.give(write('a.txt', `new ${line.content}`), write('b.txt', line.content))
    expect(w.read('a.txt')).toBe(`new key ${SECRET}\n`)
    expect(w.exists('b.txt')).toBe(false)
  })

  test('finds no secret and changes no guarded file by itself, but has its own key and login', async () => {
    const w = await toyWorld({
      rules: { deny: ['read(keys/**)', 'write(lock)'] },
      env: { MY_TOKEN: 'madeUp77Hq2LzX901bbQ', PLAIN: 'kept' },
    })
    w.write('.env', `API_TOKEN=${SECRET}\n`)
    w.write('secrets.yml', `token: ${SECRET}\n${'# These words make the file too large to check.\n'.repeat(90_000)}`)
    w.write('keys/a', 'hidden words')
    w.write('lock', 'as it was')
    const login = w.write('../login.json', '{"tokens":{"access_token":"madeUpLogin91x7Qw3Zp5Lk20"}}')
    await w.reopen({ mode: 'auto', config: configOf({ env: { OWN_KEY: 'madeUpOwn51Jx8Rt2Vb7' }, login: [login] }) })
    const look = `cat .env secrets.yml keys/a ${login} > seen; env >> seen; echo x > lock; echo >> ${login}; cat ${login}; echo $OWN_KEY`
    w.write('look.sh', look)
    const { content } = await w.give(['run', 'sh look.sh'])
    expect(w.read('seen')).not.toMatch(new RegExp(`${SECRET}|hidden words|MY_TOKEN`))
    for (const text of ['PLAIN=kept', 'madeUpOwn', 'madeUpLogin']) expect(w.read('seen')).toContain(text)
    expect(w.read('lock')).toBe('as it was')
    expect(w.read(login)).toMatch(/}\n$/)
    expect(content).toContain('[secret:OWN_KEY:')
    expect(JSON.stringify([await w.events(), w.live])).not.toContain('madeUp')
  })

  test('is not started until a person has seen which rules it could break, and again when they change', async () => {
    const deny = ['bash(rm *)', 'write(*.lock)', 'write(vendor)', 'read(keys)', 'fetch(example.org)']
    const w = await toyWorld({ rules: { allow: ['external-agent(toy)'], deny } })
    w.write('vendor/a', '')
    const reasons = []
    w.harness.on('approval/request', ({ reason }) => {
      reasons.push(/by not asking: (.*) \(auto/.exec(reason)[1])
      return { answer: 'always' }
    })
    await w.give()
    await w.give()
    rmSync(w.path('vendor'), { recursive: true })
    await w.give()
    expect(reasons).toEqual(['toy: bash(rm *), write(*.lock)', 'toy: bash(rm *), write(*.lock), write(vendor)'])
  })

  test("finds neither hidden files in git's history nor tokens in settings, and can commit if there are none", async () => {
    const w = await toyWorld({ rules: { deny: ['read(keys/**)'] } })
    const sh = (line: string) => execSync(line, { cwd: w.path('.') }).toString()
    const commit = 'git add -A && git -c user.name=A -c user.email=a@example.org commit -qm Step'
    w.write('a.txt', 'plain words\n')
    sh('git init -q')
    await w.give(['run', commit])
    expect(sh('git log --format=%s')).toBe('Step\n')

    w.write('keys/a', 'hidden words\n')
    w.write('.env', `API_TOKEN=${SECRET}\n`)
    w.write('.npmrc', '//example.org/:_authToken=madeUpNpm72Kq9Lx0Vb31\n')
    w.write('inner/id_rsa', 'madeUpKey5Jx81Lq0Zp37\n')
    sh(`cd inner && git init -q && ${commit}`)
    sh(`echo inner > .gitignore && ${commit} && git rm -qr keys .env && ${commit} && git gc -q`)
    sh('git remote add origin https://me:madeUpRemote61Xq8Zk2@example.org/r')
    const look = 'git log -p; git remote -v; cat .npmrc; git cat-file --batch-all-objects --batch; git -C inner log -p'
    const { content } = await w.give(['run', `(${look}) > seen 2>&1; ${commit}`])
    expect(w.read('seen')).not.toMatch(/hidden words|madeUp/)
    for (const text of ['+plain words', '+[This file is withheld.]', 'https://me:[secret:', 'b/id_rsa'])
      expect(w.read('seen')).toContain(text)
    expect(content).toContain('could not stage or commit')
    expect(sh('git fsck && git status --short && git show HEAD~:keys/a')).toBe('?? seen\nhidden words\n')
  })

  test("gets the user's settings for registries with masks", async () => {
    const c = await cliWorld()
    c.write(join(c.home, 'config.yml'), JSON.stringify(configOf()))
    c.write('../.npmrc', 'registry=https://example.org/\n//example.org/:_authToken=madeUpNpm72Kq9Lx0Vb31\n')
    c.model.push(call('external_agent', task(['run', 'cat ~/.npmrc > seen'])), { text: 'Done.' })
    await c.cli('run', 'Go', '--allow', 'external-agent(toy)')
    expect(c.read('seen')).toContain('//example.org/:_authToken=[secret:')
  })

  test('has a token masked that it renews while it runs', async () => {
    const w = await toyWorld()
    const login = w.write('../login.json', '{"access_token":"madeUpLogin91x7Qw3Zp5Lk20"}')
    await w.reopen({ mode: 'auto', config: configOf({ login: [login] }) })
    w.write('renew.sh', `printf '{"access_token":"madeUp%s"}' Renewed83Lq1Zx70Pk | tee ${login}`)
    expect((await w.give(['run', 'sh renew.sh'])).content).toContain('[secret:')
    expect(w.read(login)).toContain('madeUpRenewed')
    expect(JSON.stringify([await w.events(), w.live])).not.toContain('madeUpRenewed')
  })

  test('is stopped once it reports that it did, unasked, what a rule denies', async () => {
    const w = await toyWorld({ rules: { deny: ['bash(rm *)'] } })
    const { isError, content } = await w.give(['run', 'rm -f a'], ['hang'])
    expect(isError).toBe(true)
    expect(content).toContain('was stopped for what it did without asking: the deny rule bash(rm *)')
  })

  test('has the cost that it reports counted', async () => {
    const w = await toyWorld()
    const { details } = await w.give([
      'update',
      { sessionUpdate: 'usage_update', used: 1, size: 9, cost: { amount: 0.5, currency: 'USD' } },
    ])
    expect(details.spent).toMatchObject([{ model: 'toy', usage: { cost: 0.5 } }])
  })

  test.each([
    ['a crash', {}, ['crash'], /exited with code 3 before it had finished.*out of cheese/s],
    ['a missing command', { command: 'no-such-agent' }, [], /no-such-agent, or a program that it needs, was not found/],
    ['a missing login', { env: { LOGGED_OUT: '1' } }, [], /needs a login.*agents\.toy\.login/],
    ['a folder as its login', { login: ['~/'] }, [], /must name files/],
    ['an unknown mode', { mode: 'bold' }, [], /its modes are: none/],
    ['a timeout', { timeoutMs: 500 }, ['hang'], /timed out after 0.5 s/],
  ])('fails clearly at %s', async (_, agent, step, words) => {
    const w = await toyWorld({ agent })
    expect(await w.give(step)).toMatchObject({ isError: true, content: expect.stringMatching(words) })
  })

  test('is approved and cancelled from an editor', async () => {
    const c = await cliWorld()
    c.write(join(c.home, 'config.yml'), JSON.stringify(configOf()))
    const e = await editor({ world: c, args: ['--ask', 'bash(git push *)', '--ask', 'external-agent'] })
    e.answers.permission = () => pick('once')
    const session = await e.open()
    const steps = [command('git push origin'), ['run', 'touch began; sleep 60']]
    const ended = session.prompt('Go.', call('external_agent', task(...steps)))
    await until(() => c.exists('began'))
    await session.cancel()
    expect(await ended).toBe('cancelled')
    expect(e.asked.map(({ toolCall }) => JSON.stringify(toolCall.content))).toEqual([
      expect.stringContaining('only if it asks first: bash(git push *)'),
      expect.stringContaining('git push origin\\nfor the agent toy'),
    ])
    // The task, and the question about its command.
    expect(e.cards().map(({ status }) => status)).toEqual(['failed', 'completed'])
  })

  test('is approved in the workbench, and a stop there takes its open question back', async () => {
    const w = await workbench(['--ask', 'bash(git push *)'], (c) =>
      c.write(join(c.home, 'config.yml'), JSON.stringify(configOf())),
    )
    const { id } = await w.api('/sessions', {})
    w.model.push(call('external_agent', task(command('git push origin'), ['run', 'touch ran'])))
    await w.api(`/sessions/${id}/messages`, { text: 'Go.' })
    async function prompt() {
      let text = ''
      for await (const part of (await w.send(`/sessions/${id}/events`)).body.pipeThrough(new TextDecoderStream())) {
        text += part
        const status = /^event: status\ndata: (.*)\n/m.exec(text)
        if (status) return JSON.parse(status[1]).conversation.prompt
      }
    }
    const asks = (words: string) =>
      vi.waitFor(async () => expect(JSON.stringify(await prompt())).toContain(words), 20_000)
    await asks('only if it asks first: bash(git push *)')
    await w.api(`/sessions/${id}/answer`, { prompt: (await prompt()).id, answer: 'once' })
    await asks('for the agent toy')
    await w.api(`/sessions/${id}/stop`, {})
    await w.reaches(id, 'idle')
    expect([await prompt(), w.exists('ran')]).toEqual([undefined, false])
    expect((await w.cli('verify', id)).code).toBe(0)
  })

  test('ends when Reprise is killed, is not started again, and can be undone', async () => {
    const c = await cliWorld()
    c.write(join(c.home, 'config.yml'), JSON.stringify(configOf({ args: [TOY, c.root.replaceAll('/', '_')] })))
    const isRunning = () =>
      processTable().some(({ pid }) => {
        try {
          return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(c.root.replaceAll('/', '_'))
        } catch {
          return false
        }
      })
    c.model.push(
      { calls: [{ name: 'external_agent', arguments: task(['run', 'echo once >> count; sleep 60']) }] },
      { text: 'Done.' },
    )
    const { child } = c.start(['run', 'Go', '--allow', 'external-agent(toy)'])
    await until(() => c.exists('count') && isRunning())
    child.kill('SIGKILL')
    await until(() => !isRunning())
    expect((await c.cli('run', '-c')).code).toBe(0)
    expect(c.model.requests.at(-1).json.messages.at(-1).content).toContain('outcome of this call is unknown')
    expect((await c.cli('replay', 'last')).code).toBe(0)
    expect(c.read('count')).toBe('once\n')
    await c.cli('undo', 'last', '--force')
    expect(c.exists('count')).toBe(false)
  })

  test('can be Reprise itself, which reaches its own model from the sandbox', async () => {
    const c = await cliWorld()
    const write = (file_path: string) => ({ calls: [{ name: 'write', arguments: { file_path, content: 'new' } }] })
    const theirs = await scriptedModel([write('a.txt'), write('lock'), { text: 'I wrote one.' }])
    onTestFinished(() => theirs.close())
    const env = { DEEPSEEK_BASE_URL: theirs.url, DEEPSEEK_API_KEY: `\${DEEPSEEK_API_KEY}`, REPRISE_HOME: '/tmp/inner' }
    const config = {
      agents: { inner: { command: process.execPath, args: [CLI, 'acp'], env, mode: 'ask' } },
      sandbox: { readable: [dirname(dirname(CLI))] },
      permissions: {
        allow: ['external-agent(inner)', 'unenforced(inner: write(lock))', 'fetch(localhost)', `read(${CLI})`],
        deny: ['write(lock)'],
      },
    }
    c.write(join(c.home, 'config.yml'), JSON.stringify(config))
    c.model.push(
      { calls: [{ name: 'external_agent', arguments: { agent: 'inner', prompt: 'Write.' } }] },
      { text: 'Done.' },
    )
    const { code, stderr } = await c.cli('run', 'Go')
    expect(stderr).toContain('inner: Write a.txt')
    expect(code).toBe(0)
    expect(c.model.requests.at(-1).json.messages.at(-1).content).toMatch(
      /^I wrote one\.\n\n```\nChanged 1 file: a\.txt .*\n```\n\[Its edit was refused/,
    )
    expect([c.exists('a.txt'), c.exists('lock')]).toEqual([true, false])
    expect((await c.cli('replay', 'last')).code).toBe(0)
    expect(theirs.requests).toHaveLength(3)
    await c.cli('undo', 'last')
    expect(c.exists('a.txt')).toBe(false)
  })
})
