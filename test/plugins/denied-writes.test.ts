import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { expect, test, vi } from 'vitest'
import { callTo } from '../support/plugins.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { world } from '../support/world.ts'

type World = Awaited<ReturnType<typeof world>>

const denying = (...deny: string[]) => world({ mode: 'auto', rules: { deny } })
const notices = (w: World) => w.live.filter(({ type }) => type === 'notice').map(({ text }) => text)

/** Runs lines that the rules cannot see. */
async function script(w: World, lines: string) {
  w.write('s.sh', lines)
  return (await w.call('bash', { command: 'sh s.sh' })).content
}

describeWith(BUBBLEWRAP, 'a rule that denies writing', () => {
  test.each(['echo x > conf/prod.yml', 'rm conf/prod.yml', 'echo x > b; mv b conf/prod.yml', 'rm -r conf'])(
    'refuses a script its `%s`, and the model is told which rule',
    async (line) => {
      const w = await denying('write(conf/prod.yml)')
      w.write('conf/prod.yml', 'kept')
      const content = await script(w, `${line}; echo x > other`)
      expect([w.read('conf/prod.yml'), w.read('other')]).toEqual(['kept', 'x\n'])
      expect(content).toContain('A write was refused: the deny rule write(conf/prod.yml) covers conf/prod.yml.')
      expect(content).not.toContain('unsandboxed')
    },
  )

  test('keeps the folder above in place, and allows no second name', async () => {
    const w = await denying('write(**/*.lock)')
    w.write('a/b.lock', 'kept')
    await script(w, 'mv a c; ln a/b.lock d; echo x > d')
    expect([w.read('a/b.lock'), w.exists('c')]).toEqual(['kept', false])
  })

  test.each([
    ['write(conf/prod.yml)', 'mkdir conf; echo x > conf/prod.yml'],
    ['write(conf/**)', 'mkdir t; echo x > t/prod.yml; mv t conf'],
    ['write(**/*.yml)', 'mkdir conf; echo x > conf/prod.yml'],
  ])('%s takes back a new file, and keeps it for the user', async (rule, lines) => {
    const w = await denying(rule)
    expect(await script(w, 'ls -A')).toBe('s.sh\n')
    expect(await script(w, lines)).toContain(`it was taken back: the deny rule ${rule} covers conf`)
    expect(w.exists('conf/prod.yml')).toBe(false)
    const [, aside] = /kept in (.*)\.$/.exec(notices(w).at(-1))
    expect(fs.readFileSync(`${aside}/conf/prod.yml`, 'utf8')).toBe('x\n')
  })

  test('takes back a new link on the way, and leaves what that leads to', async () => {
    const w = await denying('write(conf/prod.yml)', 'write(later)')
    w.write('mine/prod.yml', 'kept')
    expect(await script(w, 'ln -s mine conf; ln -s nowhere later')).toContain('taken back')
    expect([fs.readdirSync(w.cwd).sort(), w.read('mine/prod.yml')]).toEqual([['mine', 's.sh'], 'kept'])
  })

  test('puts back a link that was replaced', async () => {
    const w = await denying('write(current)')
    w.write('v1', 'kept')
    fs.symlinkSync('v1', w.path('current'))
    await script(w, 'echo x > current; rm current; echo y > current')
    expect([fs.readlinkSync(w.path('current')), w.read('v1')]).toEqual(['v1', 'kept'])
  })

  test('holds for more files than can be mounted', async () => {
    const w = await denying('write(**/*.snap)')
    const files = Array.from({ length: 230 }, (_, at) => `t/${at}.snap`)
    for (const file of files) w.write(file, 'kept')
    expect(await script(w, 'touch t/*.snap 2>/dev/null; true')).toBe('(no output)')
    expect(await script(w, 'for f in t/*.snap; do echo x > $f; done 2>/dev/null; rm -f t/99.snap')).toContain('25 more')
    expect(new Set(files.map((file) => w.read(file)))).toEqual(new Set(['kept']))
  })

  test('with no pattern, leaves a script nothing to write in the workspace', async () => {
    const w = await denying('write')
    expect(await script(w, 'echo x > a')).toContain('the deny rule write covers')
    expect(w.exists('a')).toBe(false)
  })

  test("takes back a job's file in a turn, and leaves the user's between turns", async () => {
    const w = await denying('write(*.sql)')
    w.write('job.sh', 'echo x > job.sql; touch made; until [ -e stop ]; do sleep 0.05; done')
    w.write('wait.sh', 'until [ -e made ]; do sleep 0.05; done')
    const start = callTo('bash', { command: 'sh job.sh', run_in_background: true })
    await w.run('Go.', [start, callTo('bash', { command: 'sh wait.sh' }), { text: 'Done.' }, { text: 'Seen.' }])
    await vi.waitUntil(() => notices(w).length > 0, 5000)
    await new Promise((done) => setTimeout(done, 500))
    w.write('mine.sql', 'kept')
    w.write('stop', '')
    await w.call('job', { action: 'output', id: 1, wait_ms: 10_000 })
    expect([w.exists('job.sql'), w.exists('mine.sql')]).toEqual([false, true])
  })

  test.each([
    [['Edit(package-lock.json)', 'Edit(.git/**)'], false, 'x\n'],
    [['Edit'], true, 'x\n'],
    [['Edit(package-lock.json)'], true, 'kept'],
  ])("of Claude Code's, %j with its sandbox %s, means what it does there", async (deny, enabled, left) => {
    const w = await world({ mode: 'auto' })
    w.write('.claude/settings.json', JSON.stringify({ permissions: { deny }, sandbox: { enabled } }))
    w.write('package-lock.json', 'kept')
    execFileSync('git', ['init', '-q'], { cwd: w.cwd })
    await w.reopen()
    expect((await w.call('bash', { command: 'echo x > package-lock.json' })).code).toBe('DENIED')
    const commit = 'git add -A; git -c user.name=T -c user.email=t@example.test commit -qm Work && echo committed'
    expect(await script(w, `echo x > package-lock.json; ${commit}`)).toContain('committed')
    expect(w.read('package-lock.json')).toBe(left)
  })

  test("in a command's disallowed-tools is about calls, so the tests that it runs can write", async () => {
    const w = await world({ mode: 'auto' })
    w.write('.claude/commands/go.md', '---\ndescription: D\ndisallowed-tools: Edit, Write(out)\n---\nGo.')
    w.write('s.sh', 'echo x > out')
    await w.run('/go', [callTo('bash', { command: 'sh s.sh' }), { text: 'Done.' }])
    expect(w.read('out')).toBe('x\n')
  })
})
