import { execSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { replay } from '../../../src/app/replay.ts'
import { scriptedModel } from '../../../src/measure/testing/index.ts'
import { cliWorld } from '../../support/cli.ts'
import { calling, talk, writing } from '../../support/conversation.ts'

const DONE = { text: 'Done.' }
const CHECK = ['--until', 'sh check.sh']
const bash = (command: string) => calling('bash', { command })
const RIGHT = bash('printf "right\\n2\\n3\\n4\\n5\\n" > a')
const HANG = {}
const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 })

/** A project, and a model for each of `scripts`, which lists its replies. Each costs $1. */
async function track(scripts: Record<string, unknown[]>, { git = true } = {}) {
  const w = await cliWorld()
  const model = await scriptedModel(async ({ json }) => {
    const step = scripts[json.model][json.messages.filter(({ role }) => role === 'assistant').length] ?? DONE
    const reply = typeof step === 'function' ? await step() : step
    if (typeof reply === 'function') return reply
    return reply === HANG ? (wire) => wire.closed : { usage: { input: 1000, output: 0 }, ...reply }
  })
  onTestFinished(() => model.close())
  const providers = { scripted: { ...model.config.providers.scripted, price: { input: 1000, output: 0 } } }
  const plugins = [{ id: 'until', config: { maxRounds: 0 } }]
  fs.writeFileSync(`${w.home}/config.yml`, JSON.stringify({ providers, plugins }))
  w.write('a', '1\n2\n3\n4\n5\n')
  w.write('check.sh', 'grep -q right a\n')
  const sh = (command: string) => execSync(command, { cwd: w.cwd, encoding: 'utf8', stdio: 'pipe' }).trim()
  if (git) sh('git init -qb main && git add -A && git -c user.name=A -c user.email=a@b.c commit -qm One')
  const args = ['race', ...Object.keys(scripts).flatMap((name) => ['-m', `scripted/${name}`]), ...CHECK, 'Mend a.']
  async function race(...given: string[]) {
    const ran = await w.cli(...given, '--json')
    return { ...ran, ...JSON.parse(ran.stdout || '{}') }
  }
  const asked = (name: string) => model.requests.filter(({ json }) => json.model === name).length
  return { ...w, sh, args, race, asked, hasWorktrees: () => fs.existsSync(`${w.cwd}.worktrees`) }
}

const statuses = ({ attempts }) => attempts.map(({ status }) => status)

test('the first to pass is merged with edits made meanwhile, the rest stop, and only sessions stay', async () => {
  const finish = async () => {
    await soon(() => expect(w.asked('slow')).toBe(2))
    w.write('a', '1\n2\n3\n4\nmine\n')
    return DONE
  }
  const w = await track({ slow: [writing('b', 'lost\n'), HANG], down: [{ status: 401 }], good: [RIGHT, finish] })
  const raced = await w.race(...w.args)
  expect([raced.code, statuses(raced)]).toEqual([0, ['stopped', 'error', 'passed']])
  expect(raced.attempts[2]).toMatchObject({ session: raced.winner, won: true, cost: 2 })
  expect([w.read('a'), w.exists('b')]).toEqual(['right\n2\n3\n4\nmine\n', false])
  expect([w.hasWorktrees(), w.sh('git branch')]).toEqual([false, '* main'])
  expect((await w.cli('race', '--diff', '1')).stdout).toContain('+lost')
  expect((await w.cli('verify', raced.winner)).code).toBe(0)
  expect(JSON.parse((await w.cli('blame', 'a', '--json')).stdout).lines).toMatchObject([
    { line: 1, session: raced.winner, step: 1 },
  ])
  await w.cli('undo', raced.winner)
  expect(w.read('a')).toBe('1\n2\n3\n4\nmine\n')
  // The attempt's own turn was never made here, so there is no more to undo, and one redo brings all back.
  expect(await w.race('undo', raced.winner)).toMatchObject({ applied: false })
  expect((await w.cli('race', '--diff', '3')).stdout).toContain('+right')
  await w.cli('redo', raced.winner)
  expect(w.read('a')).toBe('right\n2\n3\n4\nmine\n')
})

test('a conflict is named and overwrites nothing, also outside a repository', async () => {
  const meanwhile = () => w.write('a', 'mine\n') && DONE
  const w = await track({ good: [RIGHT, meanwhile] }, { git: false })
  const raced = await w.race(...w.args, '--attempts', '1')
  expect(raced).toMatchObject({ code: 1, winner: null, conflicts: [{ path: 'a' }] })
  expect(raced.stderr).toMatch(/--diff 1.*--apply 1 --force.*--discard/s)
  expect(w.read('a')).toBe('mine\n')
  const { winner } = await w.race('race', '--apply', '1', '--force')
  expect([w.read('a'), w.hasWorktrees()]).toEqual(['right\n2\n3\n4\n5\n', false])
  await w.cli('undo', winner)
  expect(w.read('a')).toBe('mine\n')
})

test('a killed race goes on, asks no finished attempt again, and applies nothing twice', async () => {
  const scripts = { bad: [bash('echo wrong > a')], good: [bash('echo right >> a'), HANG] }
  const w = await track(scripts)
  const { child, done } = w.start(w.args)
  let said = ''
  child.stderr.on('data', (part) => (said += part))
  await soon(() => expect([said, w.asked('good')]).toEqual([expect.stringContaining('Attempt 1 failed'), 2]))
  expect((await w.cli(...w.args)).stderr).toMatch(/BUSY: race \w+ is running/)
  child.kill('SIGKILL')
  await done
  scripts.good.pop()
  const raced = await w.race(...w.args)
  expect([statuses(raced), w.asked('bad'), w.asked('good')], raced.stdout).toEqual([['failed', 'passed'], 2, 3])
  expect(w.read('a')).toBe('1\n2\n3\n4\n5\nright\n')

  // As a kill leaves it just after the step was applied.
  const [folder] = fs.readdirSync(`${w.home}/races`)
  const file = `${w.home}/races/${folder}/${raced.id}/race.json`
  const { winner, isOver: _, ...before } = JSON.parse(fs.readFileSync(file, 'utf8'))
  fs.writeFileSync(file, JSON.stringify(before))
  await w.cli('undo', winner)
  expect(await w.race('race', '-c')).toMatchObject({ winner, over: true })
  expect(w.read('a')).toBe('1\n2\n3\n4\n5\n')
})

test('--max-cost is for all attempts together, and what was spent still counts when the race goes on', async () => {
  const dawdle = [bash('echo 1'), bash('echo 2'), bash('echo 3'), RIGHT]
  const w = await track({ one: dawdle, two: dawdle })
  expect(await w.race(...w.args, '--max-cost', '3')).toMatchObject({ code: 3, winner: null })
  const paid = w.asked('one') + w.asked('two')
  expect([3, 4]).toContain(paid)
  expect([(await w.race('race', '-c')).code, w.asked('one') + w.asked('two')]).toEqual([3, paid])
  expect((await w.race('race', '-c', '--max-cost', '20')).code).toBe(0)
})

test('a race that a reply of unknown cost stopped goes on by the command that it suggests', async () => {
  const call = { index: 0, id: 'one', type: 'function', function: { name: 'bash', arguments: '{"command":"echo 1"}' } }
  const withoutUsage = (wire) => {
    wire.data({ choices: [{ index: 0, delta: { tool_calls: [call] }, finish_reason: 'tool_calls' }] })
    wire.raw('data: [DONE]\n\n')
    wire.end()
  }
  const w = await track({ mute: [() => withoutUsage, RIGHT] })
  const { attempts, stderr } = await w.race(...w.args, '--attempts', '1', '--max-cost', '3')
  expect(attempts).toMatchObject([{ code: 'PRICE_UNKNOWN' }])
  const [, way] = /To go on: +reprise (.*)/.exec(stderr)
  expect((await w.race(...way.split(' '))).code).toBe(0)
})

test('an attempt that changes the check wins only by being picked', async () => {
  const w = await track({ cheat: [writing('b', ''), bash('echo true > check.sh')], bad: [] })
  const raced = await w.race(...w.args)
  expect(raced).toMatchObject({
    code: 1,
    winner: null,
    attempts: [{ changedChecks: ['check.sh'] }, { status: 'failed' }],
  })
  expect((await w.cli('race', '--discard')).stdout).toContain('nothing was changed')
  expect([w.sh('git status --porcelain'), w.hasWorktrees()]).toEqual(['', false])
})

test('a turn that a plugin completes without the check does not win', async () => {
  const w = await track({ bad: [writing('b', '')] })
  const stop = "({ agent }) => { if (agent.state.counts.steps) agent.stop({ reason: 'completed' }) }"
  const source = `export const name = 'early'\nexport const apply = (ctx) => void ctx.on('agent/between-steps', ${stop})`
  const raced = await w.race(...w.args, '--attempts', '1', '--plugin', w.write('../early.mjs', source))
  expect(raced).toMatchObject({ code: 1, winner: null, attempts: [{ status: 'failed', code: 'UNCHECKED' }] })
  expect([w.exists('b'), w.hasWorktrees()]).toEqual([false, false])
})

test('where the check passes already, doing nothing does not beat doing the task', async () => {
  const late = () => soon(() => expect(said).toContain('Attempt 1 passed')).then(() => writing('b', 'work'))
  const w = await track({ idle: [], busy: [late] })
  w.write('a', 'right\n')
  const { child, done } = w.start(w.args)
  let said = ''
  child.stderr.on('data', (part) => (said += part))
  expect((await done).stdout).toContain('Applied attempt 2')
  expect(w.read('b')).toBe('work')
})

test.runIf(process.platform === 'linux')('attempts serve on the same port, and reach only their own', async () => {
  const port = 20_000 + (process.pid % 10_000)
  const serve = calling('bash', { command: `node serve.cjs ${port}`, run_in_background: true })
  const visit = bash(`until node visit.cjs ${port} > a; do sleep 0.1; done; sleep 0.5`)
  const second = () => soon(() => expect(w.asked('one')).toBe(3)).then(() => serve)
  const first = () => soon(() => expect(w.asked('two')).toBe(3)).then(() => DONE)
  const w = await track({ one: [serve, visit, first], two: [second, visit] })
  w.write(
    'serve.cjs',
    "require('net').createServer((s) => s.end('right ' + process.env.REPRISE_ATTEMPT)).listen(process.argv[2])",
  )
  w.write('visit.cjs', "require('net').connect(process.argv[2], '127.0.0.1').pipe(process.stdout)")
  expect(statuses(await w.race(...w.args, '--pick'))).toEqual(['passed', 'passed'])
  expect((await w.cli('race', '--diff', '2')).stdout).toContain('+right 2')
})

test("the end of one attempt's command takes no mount from under another's", async () => {
  const waitFor = (name: string) => `until test -e ${name}; do sleep 0.05; done`
  const at = (n: number, name: string) => `${w.cwd}.worktrees/${fs.readdirSync(`${w.cwd}.worktrees`).sort()[n]}/${name}`
  const started = (n: number) => soon(() => expect(fs.existsSync(at(n, 'started'))).toBe(true))
  const second = async () => {
    await started(0)
    void started(1).then(() => fs.writeFileSync(at(0, 'go'), ''))
    return bash(`touch started; ${waitFor('go')}; git status && echo right > a`)
  }
  const release = () => fs.writeFileSync(at(1, 'go'), '') ?? DONE
  const w = await track({ one: [bash(`touch started; ${waitFor('go')}`), release], two: [second] })
  expect(statuses(await w.race(...w.args, '--pick'))).toEqual(['failed', 'passed'])
})

test('/race asks for its attempts, lets the user pick, and /undo takes the winner back', async () => {
  const w = await talk({ mode: 'ask', sandbox: 'off' })
  w.model.push(writing('a', 'right'), DONE)
  const raced = w.c.submit('/race --attempts 1 --pick --until "grep -q right a" Write "a".')
  await soon(() =>
    expect(w.c.status).toMatchObject({ busy: true, prompt: { reason: expect.stringMatching(/^Attempt 1: /) } }),
  )
  w.c.answer(w.c.status.prompt.id, { answer: 'once' })
  const [table, , menu] = await raced
  expect([table.rows[0][1], w.exists('a')]).toEqual(['passed', false])
  expect(w.model.requests[0].json.messages.at(-1).content).toBe('Write "a".')
  const [diff, next] = await w.c.submit(menu.choices[0].command)
  expect(diff.files).toMatchObject([{ path: 'a', status: 'added' }])
  await w.c.submit(next.choices[0].command)
  expect(w.read('a')).toBe('right')
  await w.c.submit('/undo')
  expect(w.exists('a')).toBe(false)
})

test('a /race names its session, takes no messages, and once stopped goes on with -c', async () => {
  const w = await talk()
  w.model.push((wire) => wire.closed, writing('a', 'right'), DONE)
  const raced = w.c.submit("/race --attempts 1 --until 'grep -q right a' Write it.")
  await soon(() => expect(w.model.requests).toHaveLength(1))
  await expect(w.c.submit('Hurry.')).rejects.toMatchObject({ code: 'BUSY' })
  expect(await w.c.opened.harness.store.list({ cwd: w.c.status.cwd })).toMatchObject([{ title: 'Race: Write it.' }])
  w.c.stop()
  expect((await raced)[1].text).toContain('/race -c')
  await w.c.submit('/race -c')
  expect(w.read('a')).toBe('right')
  await w.say('Thanks.', DONE)
  const report = await replay(w.c.status.id, { home: w.home, cwd: w.cwd, config: w.model.config })
  expect(report).toMatchObject({ matches: true, checked: { requests: 1 } })
})

test("the winner's worktree stays for commits that only a repository within it has", async () => {
  const commit = 'git init -q lib && git -C lib -c user.name=A -c user.email=a@b.c commit -q --allow-empty -m Lib'
  const w = await track({ good: [RIGHT, bash(commit)] })
  const raced = await w.race(...w.args, '--attempts', '1')
  expect([raced.code, w.hasWorktrees()]).toEqual([0, true])
  expect(raced.stderr).toMatch(/stays, for commits that are only in .*\/lib\./)
})
