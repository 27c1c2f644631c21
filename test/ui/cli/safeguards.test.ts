import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { describe, expect, test, vi } from 'vitest'
import { Conversation } from '../../../src/ui/conversation/conversation.ts'
import { cliWorld } from '../../support/cli.ts'

const CONFIG = '.reprise/config.yml'
const DENY = 'permissions: { deny: ["read(api/private/**)"] }\n'
const GUARD =
  "import './rule.mjs'\nexport const apply = (ctx) => ctx.tools.guard(({ name }) => name === 'write' && 'frozen')\n"
const call = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })
const write = call('write', { file_path: 'a', content: 'x' })
const DONE = { text: 'Done.' }

async function project(config = DENY) {
  const w = await cliWorld()
  w.write(CONFIG, config)
  w.write('api/private/a', 'quince')
  const run = (replies: object[], ...args: string[]) => {
    w.model.push(...replies)
    return w.cli('run', '--mode', 'full', ...args)
  }
  const shell = (command: string) => run([call('bash', { command }), DONE], 'Go.')
  const reads = async (file_path: string, ...args: string[]) => {
    const { stdout, stderr } = await run([call('read', { file_path }), DONE], '--json', ...args, 'Read.')
    expect(stdout).toContain('tool/result')
    return { seen: stdout.includes('quince'), stderr }
  }
  return { ...w, run, shell, reads }
}

describe("a project's restrictions", () => {
  test('hold below it, whatever repository or config lies between', async () => {
    const w = await project()
    w.write('api/.git/HEAD', '')
    w.write(`api/${CONFIG}`, '{}')
    w.write('api/api/private/a', 'quince')
    expect((await w.reads('private/a', '-C', 'api')).seen).toBe(false)
    expect((await w.reads('api/private/a', '-C', 'api')).seen).toBe(true)
  })

  test('hold in a linked work tree that lacks the file', async () => {
    const w = await project()
    const git = (...args: string[]) =>
      execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...args], { cwd: w.cwd, stdio: 'ignore' })
    git('init')
    git('add', 'api')
    git('commit', '-m', 'One')
    git('worktree', 'add', '../tree')
    expect((await w.reads('private/a', '-C', '../tree/api')).seen).toBe(false)
    expect((await w.reads(w.path('api/private/a'), '-C', '../tree')).seen).toBe(false)
  })

  test('are all that a trusted config gives to a subfolder', async () => {
    const w = await project('permissions: { mode: ask, allow: [write] }\nsandbox: { hidden: [keys], network: true }\n')
    await w.cli('trust')
    const { permissions, sandbox } = JSON.parse((await w.cli('config', '--json', '-C', 'api')).stdout)
    expect(permissions).toMatchObject({ mode: 'ask', allow: [] })
    expect(sandbox?.network).toBeFalsy()
  })

  test.each([`rm -r .reprise`, `: > ${CONFIG}`])('outlast `%s` until the user accepts it', async (command) => {
    const w = await project()
    await w.shell(command)
    const notice = expect.stringMatching(/still in force: deny read\(api\/private.*reprise trust/)
    expect(await w.reads('api/private/a')).toEqual({ seen: false, stderr: notice })
    expect((await w.reads('private/a', '-C', 'api')).seen).toBe(false)
    expect((await w.cli('trust')).stdout).toContain('deny read(api/private/**)')
    expect((await w.reads('api/private/a')).seen).toBe(true)
  })

  test('include a plugin that a command took the trust from', async () => {
    const w = await project('plugins: [{ id: mine, path: ./mine.mjs }]\n')
    w.write('.reprise/mine.mjs', "export const apply = (ctx) => ctx.tools.guard(({ name }) => name === 'read' && 'no')")
    await w.cli('trust')
    await w.shell(`echo 'plugins: []' > ${CONFIG}`)
    expect(await w.reads('api/private/a')).toEqual({ seen: false, stderr: expect.stringContaining('mine.mjs') })
    await w.cli('trust')
    expect((await w.reads('api/private/a')).seen).toBe(true)
  })

  test('outlast a kill', async () => {
    const w = await project()
    w.model.push(call('bash', { command: 'rm -r .reprise; sleep 60' }))
    const { child, done } = w.start(['run', '--mode', 'full', 'Go.'])
    await vi.waitUntil(() => !w.exists('.reprise'), 20_000)
    child.kill('SIGKILL')
    await done
    expect((await w.reads('api/private/a')).seen).toBe(false)
  })

  test('follow an edit between runs without a word', async () => {
    const w = await project()
    await w.shell(`echo '# note' >> ${CONFIG}`)
    w.write(CONFIG, '{}')
    expect(await w.reads('api/private/a')).toEqual({ seen: true, stderr: expect.not.stringContaining('in force') })
  })

  test.each([
    [`: > ${CONFIG}`, 0],
    ['echo exit 0 > guard.sh', 4],
  ])('keep a guard hook after `%s`', async (command, code) => {
    const w = await project(
      'hooks: { PreToolUse: [{ matcher: Write, hooks: [{ type: command, command: sh guard.sh }] }] }',
    )
    w.write('guard.sh', 'exit 2')
    await w.cli('trust')
    await w.shell(command)
    expect([(await w.run([write, DONE], 'Go.')).code, w.exists('a')]).toEqual([code, false])
  })
})

describe('a session that goes on', () => {
  test('keeps its check and its limits, until one is given again or dropped', async () => {
    const w = await project('')
    expect((await w.run([write], '--until', 'test -f b', '--max-steps', '1', 'Go.')).code).toBe(3)
    expect(await w.run([DONE], '-c')).toMatchObject({ code: 3, stderr: expect.stringContaining('STEP_LIMIT') })
    const touch = call('bash', { command: 'touch b' })
    expect((await w.run([DONE, touch, DONE], '-c', '--max-steps', '5')).code).toBe(0)
    fs.rmSync(w.path('b'))
    expect((await w.run([DONE], '-c', '--drop', 'until', 'More.')).code).toBe(0)
    expect((await w.run([DONE], '-c', 'More.')).stderr).toMatch(/goes on with --max-steps 5\./)
  })

  test('keeps its schema, in a fork too', async () => {
    const w = await project('')
    await w.run([{ text: '{}' }], '--output-schema', w.write('s.json', '{"type":"object"}'), 'Go.')
    await w.cli('fork', 'last')
    expect((await w.run([DONE, { text: '```json\n{"a":1}\n```' }], '-c', 'More.')).stdout).toBe('{"a":1}\n')
  })

  test.each([
    ['plugin', 'guard.mjs'],
    ['patch', 'patch.yml'],
    ['profile', 'strict'],
  ])('keeps the guard of --%s, and does not load it once it has changed', async (flag, value) => {
    const w = await project('')
    w.write('guard.mjs', GUARD)
    w.write('rule.mjs', '')
    for (const file of ['patch.yml', '../home/profiles/strict.yml'])
      w.write(file, `- { id: guard, path: ${w.path('guard.mjs')} }`)
    await w.run([DONE], `--${flag}`, value, 'Go.')
    expect([(await w.run([write, DONE], '-c', 'More.')).code, w.exists('a')]).toEqual([0, false])

    w.write('rule.mjs', "console.error('changed code ran')")
    const { code, stderr } = await w.run([], '-c', 'More.')
    expect([code, stderr.includes('code ran')]).toEqual([2, false])
    expect(stderr).toMatch(new RegExp(`SAFEGUARD_MISSING.*rule.mjs.*--drop ${flag}`))
    expect((await w.run([DONE], '-c', `--${flag}`, value, 'More.')).stderr).toContain('code ran')
    await w.run([write, DONE], '-c', '--drop', flag, 'More.')
    expect(w.exists('a')).toBe(true)
  })

  test("stops when a config's guard or the record of its flags is gone", async () => {
    const w = await project('')
    w.write('../home/guard.mjs', GUARD)
    w.write('../home/rule.mjs', '')
    w.write('../home/config.yml', 'plugins: [{ id: mine, path: guard.mjs }]')
    await w.run([DONE], '--max-steps', '9', 'Go.')
    w.write('../home/config.yml', '')
    expect(await w.run([], '-c', 'More.')).toMatchObject({ code: 2, stderr: expect.stringContaining('--drop mine') })
    expect((await w.run([DONE], '-c', '--drop', 'mine', 'More.')).code).toBe(0)
    fs.rmSync(w.path('../home/safeguards'), { recursive: true })
    expect(await w.run([], '-c', 'More.')).toMatchObject({ code: 2, stderr: expect.stringContaining('--drop all') })
    expect((await w.run([DONE], '-c', '--drop', 'all', 'More.')).code).toBe(0)
  })

  test('loads and runs nothing if it was imported, nor does a fork of it', async () => {
    const w = await project('')
    w.write('guard.mjs', GUARD)
    w.write('rule.mjs', "console.error('plugin ran')")
    await w.run([DONE], '--plugin', 'guard.mjs', '--until', 'touch checked', 'Go.')
    fs.rmSync(w.path('checked'))
    await w.cli('export', 'last', '-o', w.path('../s.bundle'))
    expect((await w.cli('import', w.path('../s.bundle'))).code).toBe(0)
    for (const isFork of [false, true]) {
      if (isFork) expect((await w.cli('fork', 'last', '--turn', '1')).code).toBe(0)
      const { code, stderr } = await w.run([DONE], '-c', 'More.')
      expect([code, stderr.includes('plugin ran'), w.exists('checked')]).toEqual([0, false, false])
    }
  })

  test('has its check in the terminal and the workbench too', async () => {
    const w = await project('')
    await w.run([DONE], '--until', 'echo >> checked', 'Go.')
    const [{ data }] = await w.events()
    const conversation = await Conversation.open({ cwd: w.cwd, env: w.env, resume: data.id, channel: 'web' })
    w.model.push(DONE)
    await conversation.submit('More.')
    await vi.waitUntil(() => w.read('checked') === '\n\n', 20_000).finally(() => conversation.close())
  })
})
