import { verify } from 'reprise-harness'
import { expect, test } from 'vitest'
import { calling, describeFleet, fleet, servers, until } from './world.ts'

const TASKS = 100

describeFleet('a fleet under faults', () => {
  test('100 tasks finish, with no call run twice, while workers die or pause and Postgres restarts', {
    timeout: 600_000,
  }, async () => {
    let effects = 0
    const f = await fleet((prompt, results) => {
      if (results.at(-1)?.startsWith('written')) return { text: `Finished ${prompt}.` }
      const effect = `echo ${++effects} >> ${f.root}/effects; sleep 0.3`
      return calling('bash', {
        command: results.length < 2 ? effect : `${effect}; echo ${prompt} > done.txt; echo written`,
      })
    })
    const startWorker = () => f.worker('--slots', '4')
    const workers = await Promise.all([1, 2, 3].map(startWorker))
    const tasks = Array.from({ length: TASKS }, (_, n) => ({ prompt: `n${n}`, mode: 'full' }))
    await f.submit(tasks, '--concurrency', '12', '--heartbeat', '4')
    const ended = (least: number) =>
      until(
        async () =>
          expect((await f.states()).filter((state) => state === 'completed').length).toBeGreaterThanOrEqual(least),
        400_000,
      )
    /** Stops a worker at an instant when it has sessions open, and gives their ids. */
    const freeze = ({ child }) =>
      until(async () => {
        child.kill('SIGSTOP')
        const open = `SELECT id FROM reprise.sessions JOIN reprise.tasks USING (id) WHERE pid = $1 AND events > 9 AND state = 'running'`
        const ids = (await f.store.db.query(open, [child.pid])).map(({ id }) => id)
        if (ids.length < 2) child.kill('SIGCONT')
        expect(ids.length).toBeGreaterThan(1)
        return ids
      })
    async function kill(index: number) {
      await freeze(workers[index])
      workers[index].child.kill('SIGKILL')
      workers[index] = await startWorker()
    }

    await ended(5)
    await kill(0)
    await ended(20)
    const held = await freeze(workers[1])
    // By the process, since it may itself have taken these tasks over, and so hold them in any epoch.
    const stillHeld = `SELECT FROM reprise.sessions JOIN reprise.tasks USING (id) WHERE id = ANY($1) AND result IS NULL AND pid = $2`
    await until(async () => expect(await f.store.db.query(stillHeld, [held, workers[1].child.pid])).toEqual([]))
    workers[1].child.kill('SIGCONT')
    await until(() => expect(workers[1].stderr).toMatch(/taken it over|TAKEN_OVER/))
    await ended(50)
    await servers.restartPostgres()
    await ended(65)
    await kill(2)
    await ended(TASKS)

    const results = await f.results()
    expect(results.map(({ outcome, answer }) => `${outcome}: ${answer}`)).toEqual(
      tasks.map(({ prompt }) => `completed: Finished ${prompt}.`),
    )
    expect(results.filter(({ takeovers }) => takeovers > 0).length).toBeGreaterThanOrEqual(3)
    const dispatched = []
    for (const [n, { id, patch, cost }] of results.entries()) {
      expect([patch, cost > 0]).toEqual([expect.stringContaining(`+n${n}\n`), true])
      expect(await verify(f.store, id)).toMatchObject({ ok: true })
      const log = await f.events(id)
      expect(log.filter(({ type, data }) => type === 'user/message' && data.source === 'user')).toHaveLength(1)
      const commands = new Map(
        log.filter(({ type }) => type === 'tool/call').map(({ data }) => [data.callId, data.arguments.command]),
      )
      for (const { type, data } of log)
        if (type === 'tool/dispatched') dispatched.push(commands.get(data.callId).split(' ')[1])
    }
    const done = f.read('../effects').trim().split('\n')
    expect([new Set(done).size, new Set(dispatched).size]).toEqual([done.length, dispatched.length])
    expect(dispatched).toEqual(expect.arrayContaining(done))
    expect(f.model.violations).toEqual([])
  })

  test("a paused worker's command cannot reach the workspace of the one that takes over", async () => {
    const f = await fleet((_, results) => {
      const wait = (gate: string) => `until [ -e ${f.root}/${gate} ]; do sleep 0.05; done`
      const commands = [
        `echo early > early.txt; touch ${f.root}/begun; ${wait('taken')}; echo late > late.txt; touch ${f.root}/late`,
        `touch ${f.root}/taken; ${wait('late')}`,
      ]
      return results.length < 2 ? calling('bash', { command: commands[results.length] }) : { text: 'Done.' }
    })
    const first = await f.worker()
    const batch = await f.submit([{ prompt: 'a', mode: 'full' }], '--heartbeat', '3')
    await until(() => expect(f.exists('../begun')).toBe(true))
    first.child.kill('SIGSTOP')
    await f.worker()
    await f.reach('completed')
    first.child.kill('SIGCONT')
    await until(() => expect(first.stderr).toMatch(/attempt 1 ended/))
    const [{ patch, takeovers }] = await f.results()
    expect([patch.match(/^\+\w+$/gm), takeovers]).toEqual([['+early'], 1])
    expect((await f.events(`${batch}-1`, 'tool/result')).map(({ data }) => data.code)).toEqual([
      'OUTCOME_UNKNOWN',
      undefined,
    ])
  })

  test('an approval holds no worker and no place, and outlives every worker', async () => {
    const f = await fleet((prompt, results) =>
      prompt === 'asks' && results.length === 0
        ? calling('write', { file_path: 'b.txt', content: 'two\n' })
        : { text: 'Done.' },
    )
    const first = await f.worker('--slots', '1')
    const batch = await f.submit([{ prompt: 'asks', mode: 'ask' }, { prompt: 'plain' }], '--concurrency', '1')
    await f.reach('parked', 'completed')
    first.child.kill('SIGKILL')
    await first.done
    expect(await f.ok('status')).toContain(`reprise-fleet approve ${batch}-1`)
    expect(await f.cli('approve')).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') })
    expect(await f.ok('approve', `${batch}-1`, '--yes')).toMatch(/\+two.*Allowed/s)
    await f.worker()
    await f.reach('completed', 'completed')
    expect((await f.results())[0]).toMatchObject({ patch: expect.stringContaining('+two'), takeovers: 0 })
    expect(JSON.parse(await f.ok('audit', `${batch}-1`, '--json'))).toMatchObject([
      { by: { channel: 'reprise-fleet' }, outcome: 'ok' },
    ])
  })

  test('a worker that drains lets its call end, and hands the task on as it stands', async () => {
    const f = await fleet((_, results) =>
      results.length === 0
        ? calling('bash', { command: `touch ${f.root}/begun; until [ -e ${f.root}/go ]; do sleep 0.05; done` })
        : { text: 'Done.' },
    )
    const first = await f.worker()
    const batch = await f.submit([{ prompt: 'a', mode: 'full' }])
    await until(() => expect(f.exists('../begun')).toBe(true))
    first.child.kill('SIGTERM')
    await until(() => expect(first.stderr).toContain('Draining'))
    f.write('../go', '')
    expect([(await first.done).code, await f.states(), f.model.requests.length]).toEqual([0, ['queued'], 1])
    await f.worker()
    await f.reach('completed')
    expect((await f.events(`${batch}-1`, 'tool/result')).map(({ data }) => data.isError)).toEqual([false])
    expect((await f.results())[0].takeovers).toBe(0)
  })

  test('a draining worker does not wait out a busy provider', async () => {
    const f = await fleet(() => ({ status: 429, headers: { 'retry-after': '3600' } }))
    const worker = await f.worker()
    await f.submit([{ prompt: 'a' }])
    await until(() => expect(f.model.requests[0]?.closed).toBe(true))
    worker.child.kill('SIGTERM')
    expect([(await worker.done).code, await f.states(), f.model.requests.length]).toEqual([0, ['queued'], 1])
  })
})
