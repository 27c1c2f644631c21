import { chmodSync } from 'node:fs'
import { Client, Connection } from '@temporalio/client'
import { verify } from 'reprise-harness'
import { expect, onTestFinished, test } from 'vitest'
import { describeInBrowser, visit } from '../../test/support/browser.ts'
import { describeWith } from '../../test/support/programs.ts'
import { answer, ask, waiting } from '../dist/approvals.js'
import { calling, describeFleet, fleet, place, servers, until } from './world.ts'

const DONE = { text: 'Done.' }
const once = (reply) => (_, results) => (results.length === 0 ? reply : DONE)
const WRITE = calling('write', { file_path: 'secret-plan.txt', content: 'two\n' })

describeFleet('reprise-fleet', () => {
  test('a task yields a patch that applies at its revision, and its session can be read through the store', async () => {
    const command = "printf '\\0\\377' > b.bin; rm a.txt; env | grep -c -E 'FLEET|TEMPORAL'; true"
    const f = await fleet(once(calling('bash', { command })))
    f.git('tag', 'v1')
    f.git('commit', '-qm', 'Later', '--allow-empty')
    const tasks = [{ prompt: 'a-secret-prompt', revision: 'v1', mode: 'full', until: 'test -e b.bin' }]
    const batch = await f.submit(tasks)
    await f.worker()
    expect(await f.submit(tasks, '--watch')).toContain('1 completed')
    expect([await f.submit(tasks), f.model.requests.length]).toEqual([batch, 2])
    const id = `${batch}-1`
    expect((await f.results())[0].base).toBe(f.git('rev-parse', 'v1').trim())
    await f.ok('results', '--out', 'patches')
    f.git('apply', `../patches/${id}.patch`)
    expect([f.exists('a.txt'), f.read('b.bin', 'hex')]).toEqual([false, '00ff'])
    expect((await f.events(id, 'tool/result'))[0].data.content).toBe('0\n')

    expect(await f.ok('show', 'last')).toContain('a-secret-prompt')
    expect(await f.ok('why', id, '2')).toContain('tool:bash')
    expect(await f.ok('export', id, '--format', 'markdown')).toContain('Done.')
    expect(await f.ok('sessions')).toContain(id)
    await f.ok('verify', id)
    await f.ok('replay', id)
    await f.ok('replay', 'last')

    const connection = await Connection.connect({ address: servers.address })
    onTestFinished(() => connection.close())
    const histories = await Promise.all(
      [batch, id].map((name) => new Client({ connection }).workflow.getHandle(name).fetchHistory()),
    )
    const text = JSON.stringify(histories).replace(/"data":"([^"]+)"/g, (_, data) =>
      Buffer.from(data, 'base64').toString(),
    )
    expect(text).toContain(`"task":"${id}"`)
    expect(text).not.toMatch(/a-secret-prompt|b\.bin|Done\.|password/)
  })

  test('every bad line is named, and nothing starts', async () => {
    const f = await fleet(() => DONE)
    const lines = [
      '{"prompt":"a","repository":"."}',
      '',
      '{"prompt":"a"',
      '{"promt":"a","repository":"."}',
      '{"prompt":"a","repository":"https://u:p@h/r","limits":{"maxSteps":0}}',
    ]
    const { code, stderr } = await f.cli('submit', f.write('../bad.jsonl', `\uFEFF${lines.join('\r\n')}`))
    expect([code, await f.states()]).toEqual([2, []])
    expect(stderr).toMatch(
      /:3: .*JSON.*\n.*:4: prompt: is missing.*"promt".*\n.*:5: repository: holds a password.*limits\.maxSteps/,
    )
  })

  describeWith(['bwrap', '--dev-bind', '/', '/', '--unshare-pid', '--proc', '/proc', 'true'], 'a check', () => {
    test("sees the workspace, but neither the worker's process nor its home", async () => {
      const f = await fleet(() => DONE)
      const { pid } = (await f.worker()).child
      const sources = { "it's a.txt": 'a.txt', process: `/proc/${pid}/environ`, home: `${f.home}/config.yml` }
      const reads = Object.entries(sources).map(
        ([name, file]) => `grep -qsE 'one|FLEET|scripted' ${file} && echo "${name}"`,
      )
      const batch = await f.submit([{ prompt: 'a', until: `${reads.join('; ')}; true` }])
      await f.reach('completed')
      expect((await f.events(`${batch}-1`, 'plugin:until/checked'))[0].data.output.trim()).toBe("it's a.txt")
    })
  })

  test("a task's own fault ends that task alone, with its cause", async () => {
    const f = await fleet((_, results) => calling('read', { file_path: 'a.txt', offset: results.length + 1 }))
    await f.worker()
    const tasks = [
      { repository: 'nowhere' },
      { revision: '--nothing' },
      { model: 'none/m' },
      { limits: { maxSteps: 2 } },
    ]
    const run = await f.cli('submit', f.file(tasks.map((task) => ({ prompt: 'a', ...task }))), '--watch')
    expect([run.code, run.stdout]).toEqual([1, expect.stringContaining('has no revision "--nothing"')])
    expect((await f.results()).map(({ outcome, code }) => `${outcome} ${code}`)).toEqual([
      'failed CLONE_FAILED',
      'failed USAGE',
      'failed UNKNOWN_MODEL',
      'limit STEP_LIMIT',
    ])
  })

  test('no more run at once than the limit, and the budget stops the batch', async () => {
    const atWork = new Set()
    let most = 0
    const f = await fleet((prompt, results) => {
      // Once the budget is spent, a task ends without a last request.
      if (f.model.requests.length <= 7) most = Math.max(most, atWork.add(prompt).size)
      if (results.length === 1) atWork.delete(prompt)
      return { ...once(calling('read', { file_path: 'a.txt' }))(prompt, results), usage: { input: 500_000, output: 0 } }
    })
    await f.worker()
    const tasks = Array.from({ length: 8 }, (_, n) => ({ prompt: `n${n}` }))
    await f.cli('submit', f.file(tasks), '--concurrency', '2', '--budget', '3.2', '--watch')
    const results = await f.results()
    const spent = results.reduce((sum, { cost }) => sum + cost, 0)
    expect([results[0].outcome, results[7].outcome]).toEqual(['completed', 'skipped'])
    expect(spent).toBeGreaterThanOrEqual(3.2)
    // Each running task may have one request under way when the budget runs out.
    expect(spent).toBeLessThanOrEqual(3.2 + 2 * 0.5 + 0.5)
    expect(JSON.parse(await f.ok('status', '--json')).spent).toBeCloseTo(spent)
    expect(most).toBeLessThanOrEqual(2)
  })

  test('a cancel closes a running and a parked task in their logs, and keeps a queued one from starting', async () => {
    const f = await fleet((prompt) =>
      prompt === 'asks' ? WRITE : calling('bash', { command: `echo so far > c.txt; touch ${f.root}/begun; sleep 600` }),
    )
    await f.worker()
    const tasks = [{ prompt: 'asks', mode: 'ask' }, { prompt: 'runs', mode: 'full' }, { prompt: 'waits' }]
    const batch = await f.submit(tasks, '--concurrency', '1')
    await until(() => expect(f.exists('../begun')).toBe(true))
    await f.ok('cancel', batch)
    await f.reach('cancelled', 'cancelled', 'cancelled')
    for (const id of [`${batch}-1`, `${batch}-2`]) {
      expect((await f.events(id)).at(-1)).toMatchObject({ type: 'turn/end', data: { reason: 'cancelled' } })
      expect((await verify(f.store, id)).ok).toBe(true)
    }
    expect((await f.events(`${batch}-2`, 'tool/result'))[0].data.termination).toBe('killed')
    expect((await f.results()).map(({ patch }) => patch)).toEqual(['', expect.stringContaining('+so far'), undefined])
    const connection = await Connection.connect({ address: servers.address })
    onTestFinished(() => connection.close())
    await new Client({ connection }).workflow.getHandle(batch).result()
  })

  test("a subagent's question parks the task once its sibling call has ended, and a rejection reaches the model", async () => {
    const f = await fleet((prompt, results) => {
      if (results.length > 0) return { text: results.join('|') }
      if (prompt === 'top') return calling('subagent', { prompt: 'Task: below' })
      return { calls: [{ name: 'read', arguments: { file_path: 'a.txt' } }, ...WRITE.calls] }
    })
    await f.worker()
    await f.submit([{ prompt: 'top', mode: 'ask' }])
    await f.reach('parked')
    expect(await f.ok('approve', '--feedback', 'Use c.txt.')).toContain('in its subagent')
    await f.reach('completed')
    expect((await f.results())[0]).toMatchObject({ answer: expect.stringMatching(/one.*Use c\.txt/s), patch: '' })
  })

  test('two databases in one namespace each run the same tasks', async () => {
    const [f, other] = [await fleet(() => DONE), await fleet(() => DONE)]
    const tasks = [{ prompt: 'a', repository: f.cwd }]
    expect(await other.submit(tasks)).not.toBe(await f.submit(tasks))
    await f.worker()
    await f.reach('completed')
  })

  test('a question that waits outlasts an answered one beside it, and one from a worker that was taken over', async () => {
    const f = await fleet(() => DONE)
    const { db } = f.store
    const sitting = { id: `${await f.submit([{ prompt: 'a' }])}-1`, epoch: 0 }
    await ask(db, sitting, { callId: 'first' })
    await answer(db, (await waiting(db, [sitting.id]))[0], { answer: 'once' }, async () => {})
    await ask(db, sitting, { callId: 'second' })
    expect(await ask(db, sitting, { callId: 'first' })).toEqual({ answer: 'once' })
    await ask(db, { ...sitting, epoch: -1 }, { callId: 'stale' })
    expect(await waiting(db, [sitting.id])).toMatchObject([{ prompt: { callId: 'second' } }])
  })

  test('a task whose log is damaged fails, and keeps its workspace', async () => {
    const f = await fleet(once(WRITE))
    await f.worker()
    const batch = await f.submit([{ prompt: 'asks', mode: 'ask' }])
    await f.reach('parked')
    await f.store.db.query(`UPDATE reprise.events SET event = '{' WHERE seq = 3`)
    await f.ok('approve', '--yes')
    await f.reach('failed')
    expect([(await f.results())[0].code, f.exists(`../volume/${batch}-1/work/a.txt`)]).toEqual(['LOG_DAMAGED', true])
  })

  test('an answer or a cancel for a task that Temporal has lost fails, and says so', async () => {
    const f = await fleet(() => DONE)
    const batch = await f.submit([{ prompt: 'a' }])
    // With no worker, the task's own workflow never starts.
    await f.store.db.query(`UPDATE reprise.tasks SET epoch = 1, state = 'parked'`)
    for (const args of [
      ['cancel', batch],
      ['approve', '--yes'],
    ])
      expect(await f.cli(...args)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`does not know ${batch}-1`),
      })
  })

  test('a worker refuses a volume or a namespace that it cannot use', async () => {
    const f = await fleet(() => DONE)
    for (const volume of [`${f.cwd}/a.txt/below`, `${f.home}/clones`])
      expect(await f.cli('worker', '--volume', volume)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(volume),
      })
    f.env.TEMPORAL_NAMESPACE = 'nowhere'
    expect((await f.cli('worker')).stderr).toMatch(/^TEMPORAL_FAILED: .*nowhere/)
  })

  describeInBrowser('in the workbench', () => {
    test('a parked task is followed live, and its approval answered', async () => {
      const f = await fleet(once(WRITE))
      await f.worker()
      const batch = await f.submit([{ prompt: 'asks', mode: 'ask' }])
      await f.reach('parked')
      const web = f.start('web', '--no-open')
      const url = await until(() => new URL(web.stdout.trim()))
      const page = await visit({ url: url.href, origin: url.origin }, `#/s/${batch}-1/chat`)
      await page.getByRole('button', { name: 'Allow once' }).click()
      await page.getByText('Done.').waitFor()
      await f.reach('completed')
      expect((await f.events(`${batch}-1`, 'approval/decided'))[0].data.by.channel).toBe('web')
    })
  })

  test('dev runs a task with no setting, keeps it across a restart, runs once at a time, and says what to install', async () => {
    const w = await place(() => DONE)
    chmodSync(w.root, 0o711)
    expect(await w.cli('status')).toMatchObject({ code: 2, stderr: expect.stringContaining('reprise-fleet dev') })
    const starts = [
      { flags: ['--data', 'postgres'], args: ['submit', w.file([{ prompt: 'a' }]), '--watch'] },
      { flags: [], args: ['status'] },
    ]
    for (const { flags, args } of starts) {
      const dev = w.start('dev', ...flags)
      try {
        await until(() => expect(dev.stderr).toContain('Ready'))
        expect((await w.cli('dev', '--data', 'second')).stderr).toContain('already runs')
        expect(await w.ok(...args)).toContain('1 completed')
      } finally {
        dev.child.kill('SIGINT')
        expect((await dev.done).code, dev.stderr).toBe(0)
      }
    }
    expect((await w.cli('status')).stderr).toContain('ECONNREFUSED')
    w.env.PATH = w.root
    expect(await w.cli('dev')).toMatchObject({ code: 2, stderr: expect.stringContaining('temporalio-cli') })
  })
})
