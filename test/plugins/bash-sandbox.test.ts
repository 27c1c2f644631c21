import { basename } from 'node:path'
import { describe, expect, test } from 'vitest'
import type { PluginContext } from '../../src/api.ts'
import { boundedGlob } from '../../src/core/policy/shell/glob.ts'
import { namesIn } from '../../src/machine/files.ts'
import { visibleEntry } from '../../src/machine/inspect.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const WHERE = 'test -e /dev/.report && echo sandbox || echo host'

/** A person who approves everything, and the commands that they were asked about. */
function approver() {
  const asked: string[] = []
  const apply = (ctx: PluginContext) =>
    ctx.on('approval/request', ({ call }) => {
      asked.push(call.arguments.command as string)
      return { answer: 'once' }
    })
  return { asked, plugins: [{ name: 'approver', apply }] }
}

describeWith(BUBBLEWRAP, 'bash in the sandbox', () => {
  test.each([
    ['auto', undefined, 'sandbox'],
    ['ask', undefined, 'sandbox'],
    ['full', undefined, 'host'],
    ['full', 'on', 'sandbox'],
    ['auto', 'off', 'host'],
  ] as const)('in %s mode with the setting %s, a command runs in the %s', async (mode, sandbox, where) => {
    const w = await world({ mode, sandbox, plugins: approver().plugins })
    expect((await w.call('bash', { command: WHERE })).content).toBe(`${where}\n`)
  })

  test('it follows a change of mode', async () => {
    const w = await world()
    w.write('where.sh', WHERE)
    expect((await w.call('bash', { command: 'sh where.sh' })).content).toBe('host\n')
    await w.reopen({ mode: 'auto' })
    expect((await w.call('bash', { command: 'sh where.sh' })).content).toBe('sandbox\n')
  })

  test('auto runs commands unasked, with a temp folder of their own', async () => {
    const w = await world({ mode: 'auto' })
    const file = `/tmp/${basename(w.root)}-note`
    expect(await w.call('bash', { command: `echo a > ${file}; cp ${file} b` })).toMatchObject({ isError: false })
    expect([w.read('b'), w.exists(file)]).toEqual(['a\n', false])
    expect((await w.call('bash', { command: 'ls -A' })).content).toBe('b\n')
  })

  test('a blocked command gets a note, and unsandboxed asks a person even in full', async () => {
    const { asked, plugins } = approver()
    const w = await world({ sandbox: 'on', plugins })
    expect((await w.call('bash', { command: 'touch /usr/a' })).content).toMatch(
      /\[Exit code 1]\n\[The sandbox.*unsandboxed/,
    )
    expect((await w.call('bash', { command: 'cat missing' })).content).not.toContain('sandbox')
    expect(asked).toEqual([])
    await w.call('bash', { command: 'touch ../a', unsandboxed: true })
    expect([asked, w.exists('../a')]).toEqual([['touch ../a'], true])
  })

  test("the host's loopback is closed until config opens the network", async () => {
    const [closed, open] = [
      await world({ sandbox: 'on' }),
      await world({ sandbox: 'on', config: { sandbox: { network: true } } }),
    ]
    const command = `curl -s ${open.noServers.OLLAMA_HOST}`
    expect(await closed.call('bash', { command })).toMatchObject({ isError: true })
    expect(await open.call('bash', { command })).toMatchObject({ isError: false, content: '(no output)' })
  })

  test('a configured path that can have no effect gets a warning', async () => {
    const sandbox = { writable: ['~/absent', '.'], hidden: ['*.pem', '~/absent'] }
    const w = await world({ sandbox: 'on', config: { sandbox } })
    await w.call('bash', { command: 'true' })
    expect(w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)).toEqual([
      'sandbox.writable: ~/absent has no effect until it exists. Create it.',
      expect.stringMatching(/^sandbox.hidden: \*.pem has no effect, since wildcards.* a read rule.$/),
    ])
  })

  test('credentials, denied files and the log are hidden, but not a spill or an exception', async () => {
    const config = { sandbox: { hidden: ['~/diary'], readable: ['~/.npmrc'] } }
    const w = await world({ sandbox: 'on', config, rules: { deny: ['read(keys/**)'] } })
    for (const file of ['../.ssh/id', '../diary', 'keys/a', '../.npmrc']) w.write(file, `found ${file}\n`)
    w.write('look.sh', `cat ~/.ssh/id ~/diary keys/a ~/.npmrc; grep -rh session/start ${w.home}`)
    const { content } = await w.call('bash', { command: 'sh look.sh' })
    expect(content.match(/found .*|session\/start/g)).toEqual(['found ../.npmrc'])
    expect(content).toContain(`it hides ${w.root}/.ssh/id`)
    const spill = /saved in (\S+)/.exec((await w.call('bash', { command: 'seq 100000' })).content)[1]
    expect((await w.call('bash', { command: `grep -x 50000 ${spill}` })).content).toBe('50000\n')
  })

  test('the model is told when a child left by & ends with its command', async () => {
    const w = await world({ mode: 'auto' })
    expect(await w.call('bash', { command: 'sleep 300 & echo started' })).toMatchObject({
      isError: false,
      content: expect.stringMatching(/^started\n\[What it left running ended with it\..*background job\.]$/),
    })
    expect((await w.call('bash', { command: 'echo done & wait' })).content).toBe('done\n')
  })

  test('a script that prints a token from a .aws folder shows a mask', async () => {
    const w = await world({ mode: 'auto' })
    w.write('.aws/sso/cache/1f3a.json', '{"accessToken":"Zq81mVx0LpT47wKc93Hd","region":"eu-west-1"}')
    w.write('show.sh', 'cat .aws/sso/cache/*')
    expect((await w.call('bash', { command: 'sh show.sh' })).content).toMatch(
      /^{"accessToken":"\[secret:accessToken:\w+]","region":"eu-west-1"}$/,
    )
  })

  test('a timeout is reported as killed', async () => {
    const w = await world({ sandbox: 'on' })
    const result = await w.call('bash', { command: `touch a; trap '' TERM; setsid sleep 300 & wait`, timeout_ms: 1000 })
    expect(result).toMatchObject({ code: 'TOOL_TIMEOUT', termination: 'killed' })
  })
})

describe.runIf(process.platform === 'linux')('without a sandbox', () => {
  test('an explicit on fails with the cause and the way out', async () => {
    const bin = await scratch()
    const missing = await world({ sandbox: 'on', env: { PATH: bin.cwd } })
    await expect(missing.session()).rejects.toMatchObject({
      code: 'SANDBOX_UNAVAILABLE',
      message: expect.stringContaining('apt-get install'),
    })
    bin.write('bwrap', '#!/bin/sh\necho "bwrap: no namespaces" >&2; exit 1\n', 0o755)
    const refused = await world({ sandbox: 'on', env: { PATH: bin.cwd } })
    await expect(refused.session()).rejects.toThrow(/no namespaces.*--sandbox off/)
  })

  test('auto asks, says why once, and takes no bwrap from the workspace', async () => {
    const [{ asked, plugins }, project] = [approver(), await scratch()]
    project.write('bwrap', '#!/bin/sh\n', 0o755)
    const w = await world({ mode: 'auto', plugins, cwd: project.cwd, env: { PATH: `.:${project.cwd}` } })
    const notices = () => w.live.filter(({ text }) => text?.includes('apt-get install bubblewrap'))
    await w.run('Hello.')
    expect(notices()).toEqual([])
    await w.calls(['bash', { command: '/bin/mkdir a' }], ['bash', { command: '/bin/mkdir b' }])
    expect([asked.length, notices().length, project.exists('b')]).toEqual([2, 1, true])
  })
})

test('a recursive reader meets the rules of the files below', async () => {
  const w = await world({ rules: { deny: ['read(**/*.key)'] } })
  w.write('deep/a.key', 'secret\n')
  const result = await w.call('bash', { command: 'grep -r secret .' })
  expect(result).toMatchObject({ isError: true, content: expect.stringContaining('read(**/*.key)') })
})

test('wildcards expand as in bash', async () => {
  const w = await world()
  for (const file of ['a.ts', 'b.ts', '.c.ts', 'd/e (1).ts', 'd/*', '{x}+!.js']) w.write(file, '')
  for (const pattern of [
    '*',
    '.*.ts',
    '[!a].ts',
    '[^b].t?',
    '*/',
    '*/e\\ \\(?\\)*',
    '?/\\*',
    'd/../[[:alpha:]].ts',
    '\\{x\\}+!*',
    '*.no',
  ]) {
    const { content } = await w.call('bash', {
      command: `shopt -s nullglob; for f in ${w.cwd}/${pattern}; do echo "\${f%/}"; done; echo`,
    })
    expect(boundedGlob(namesIn, (path) => !!visibleEntry(path))(`${w.cwd}/${pattern}`), pattern).toEqual(
      content.split('\n').filter(Boolean).sort(),
    )
  }
})
