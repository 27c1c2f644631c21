import { createHash } from 'node:crypto'
import { verify } from 'reprise-harness'
import { expect, test } from 'vitest'
import { calling, describeFleet, fleet, servers, until } from './world.ts'

const DONE = { text: 'Done.' }
const refusal = (status: number, message: string) => ({ status, message })
const note = (text: string) => calling('bash', { command: `echo ${text} >> notes.txt` })
const added = (patch: string) => patch.match(/^\+\w+$/gm)
const full = (...prompts: string[]) => prompts.map((prompt) => ({ prompt, mode: 'full' }))

async function promptsOf(f, id: string) {
  const messages = await f.events(id, 'user/message')
  return messages.flatMap(({ data }) => (data.source === 'user' ? data.content : []))
}

describeFleet('going on', () => {
  test('a 402 pauses the batch, and retries at once finish it with no call run twice', async () => {
    let isBroke = true
    const f = await fleet((prompt, results) => {
      if (prompt === 'bad') return refusal(400, 'Bad request')
      if (prompt === 'busy' && isBroke) return calling('bash', { command: `sleep 0.2; echo ${results.length}` })
      if (prompt === 'busy') return DONE
      if (prompt === 'top' && results.length === 0) return calling('subagent', { prompt: 'Task: below' })
      if (results.length === 0) return note(prompt)
      return prompt === 'below' && isBroke ? refusal(402, 'Insufficient Balance') : DONE
    })
    await f.worker()
    const tasks = full('busy', 'first', 'bad', 'top', 'last')
    const run = await f.cli('submit', f.file(tasks), '--concurrency', '2', '--heartbeat', '8', '--watch')
    expect([run.code, run.stdout]).toEqual([
      1,
      expect.stringMatching(/-4 met QUOTA: .*Balance.*\n.*reprise-fleet retry/),
    ])
    expect(await f.states()).toEqual(['paused', 'completed', 'failed', 'paused', 'queued'])

    isBroke = false
    await Promise.all([f.ok('retry'), f.ok('retry')])
    await f.reach('completed', 'completed', 'failed', 'completed', 'completed')
    const results = await f.results()
    expect(results.map(({ patch }) => added(patch))).toEqual([null, ['+first'], null, ['+below'], ['+last']])
    for (const { id, outcome } of results.filter(({ outcome }) => outcome === 'completed')) {
      expect((await f.events(id, 'turn/end')).map(({ data }) => data.reason)).toEqual([outcome])
      expect((await f.events(id, 'tool/result')).filter(({ data }) => data.isError)).toEqual([])
      expect((await verify(f.store, id)).ok).toBe(true)
    }
    const total = results.reduce((sum, { cost }) => sum + (cost ?? 0), 0)
    expect(JSON.parse(await f.ok('status', '--json'))).toMatchObject({ paused: null, spent: expect.closeTo(total, 9) })
  })

  test('an outage or a bad key pauses too, but not a model that one task may not use', async () => {
    let failure = refusal(500, 'Down')
    const f = await fleet((prompt) => (prompt === 'own' ? refusal(403, 'No access to costly-model') : failure))
    const plugins = [{ id: 'retry', config: { maxRetries: 1, baseDelayMs: 1 } }]
    f.write('../home/config.yml', JSON.stringify({ ...f.model.config, plugins }))
    await f.worker()
    const tasks = [{ prompt: 'own', model: 'scripted/costly-model' }, { prompt: 'a' }]
    const batch = await f.submit(tasks, '--concurrency', '1')
    await f.reach('failed', 'paused')
    expect(await f.ok('status')).toMatch(/met SERVER: .*Gave up after 2 attempts/)
    failure = refusal(401, 'Revoked')
    const run = await f.cli('retry', `${batch}-2`, '--watch')
    expect([run.code, run.stdout]).toEqual([1, expect.stringMatching(/met AUTH.*\n.*restarted/)])
    await f.ok('cancel', batch)
    await f.reach('failed', 'cancelled')
    expect(await f.ok('retry', `${batch}-2`)).toContain('1 that had ended')
    await f.reach('failed', 'paused')
  })

  test('a task that an outage paused replays once it has gone on', async () => {
    let isDown = true
    const f = await fleet(() => (isDown ? refusal(500, 'Down') : DONE))
    const plugins = [{ id: 'retry', config: { maxRetries: 1, baseDelayMs: 1 } }]
    f.write('../home/config.yml', JSON.stringify({ ...f.model.config, plugins }))
    await f.worker()
    const batch = await f.submit([{ prompt: 'a' }])
    await f.reach('paused')
    isDown = false
    await f.ok('retry')
    await f.reach('completed')
    await f.ok('replay', `${batch}-1`)
  })

  test("a 500 or a 403 that only one task's requests meet fails that task alone", async () => {
    const answer = { ...DONE, usage: { input: 1_000_000, output: 0 } }
    const f = await fleet((prompt) => (Number(prompt) ? refusal(Number(prompt), 'Not this one') : answer))
    const plugins = [{ id: 'retry', config: { maxRetries: 1, baseDelayMs: 1 } }]
    f.write('../home/config.yml', JSON.stringify({ ...f.model.config, plugins }))
    await f.worker()
    const run = await f.cli('submit', f.file(full('500', '403', 'a')), '--concurrency', '1', '--watch')
    expect(run.stdout).toMatch(/-1 +failed +SERVER.*-2 +failed +AUTH.*reprise-fleet follow-up/s)
    expect(await f.states()).toEqual(['failed', 'failed', 'completed'])
    // Each trial request is in its task's log, and is paid for.
    const results = await f.results()
    const sent = await Promise.all(results.map(({ id }) => f.events(id, 'request/sent')))
    const received = f.model.requests.map(({ body }) => createHash('sha256').update(body).digest('hex'))
    expect(sent.flat().map(({ data }) => data.sha256)).toEqual(received)
    for (const { id } of results) expect((await verify(f.store, id)).ok).toBe(true)
    await f.ok('replay', results[0].id)
    expect(results.map(({ cost }) => cost)).toEqual([2, 2, 1])
    expect(JSON.parse(await f.ok('status', '--json')).spent).toBe(5)
  })

  test('a reply that breaks off does not stop a budget, and its task says that it cost more', async () => {
    const broken = (wire) => {
      wire.delta({ content: 'Do' })
      wire.cut()
    }
    const f = await fleet((prompt, { length }) => ({
      ...(length ? DONE : note(prompt)),
      usage: { input: 1e6, output: 0 },
    }))
    f.model.push(broken)
    await f.worker()
    await f.ok('submit', f.file(full('a')), '--budget', '5', '--watch')
    expect(await f.ok('results')).toMatch(/completed +at least \$2\.00/)
  })

  test('a limit counts afresh, and a spent budget asks for a higher one', async () => {
    const usage = { input: 1_000_000, output: 0 }
    const f = await fleet((prompt, { length }) => ({ ...(length < 2 ? note(`${prompt}${length}`) : DONE), usage }))
    await f.worker()
    const [a, b, c] = full('a', 'b', 'c')
    await f.submit([{ ...a, limits: { maxSteps: 2 } }, b, c], '--concurrency', '1', '--budget', '2.5')
    await f.reach('limit', 'limit', 'skipped')
    expect(await f.cli('retry')).toMatchObject({ code: 2, stderr: expect.stringContaining('--budget USD') })
    expect(await f.ok('retry', '--budget', '20', '--watch')).toMatch(/3 completed · \$9\.00 of \$20/)
    expect((await f.results()).map(({ patch, cost }) => `${added(patch)} ${cost}`)).toEqual([
      '+a0,+a1 3',
      '+b0,+b1 3',
      '+c0,+c1 3',
    ])
  })

  test('a follow-up is one more turn under the check, given once through a killed worker', async () => {
    const f = await fleet((prompt, { length }) => {
      const asked = f.model.requests.at(-1).json.messages.some(({ content }) => /Mend it/.test(content))
      if (length === 0) return note(prompt)
      if (!asked) return prompt === 'bad' ? refusal(400, 'Bad request') : DONE
      if (length === 1) return calling('bash', { command: `touch ${f.root}/begun; sleep 5` })
      return length === 2 ? note('mended') : DONE
    })
    const first = await f.worker()
    const [good, bad] = full('good', 'bad')
    const batch = await f.submit([good, { ...bad, until: 'grep mended notes.txt' }], '--heartbeat', '2')
    await f.reach('completed', 'failed')
    expect(await f.ok('follow-up', batch, '--failed', 'Mend it')).toContain('to 1 task.')
    await until(() => expect(f.exists('../begun')).toBe(true))
    first.child.kill('SIGKILL')
    expect(await f.cli('follow-up', `${batch}-2`, 'Too soon')).toMatchObject({ code: 2 })
    await f.worker()
    await f.reach('completed', 'completed')
    expect((await f.results()).map(({ patch }) => added(patch))).toEqual([['+good'], ['+bad', '+mended']])
    expect(await promptsOf(f, `${batch}-1`)).toEqual(['Task: good'])
    expect(await promptsOf(f, `${batch}-2`)).toEqual(['Task: bad', 'Mend it'])
    expect(await f.events(`${batch}-2`, 'plugin:until/checked')).toMatchObject([{ data: { exitCode: 0 } }])
    expect(await f.store.writing([`${batch}-2`])).toEqual([])
  })

  test('a task that never began gets its own prompt before a follow-up, once its missing key is there', async () => {
    const f = await fleet(() => DONE)
    const batch = await f.submit([{ prompt: 'a' }])
    await f.ok('cancel', batch)
    expect(await f.ok('retry')).toContain('Left 1 cancelled')
    await f.ok('follow-up', batch, 'And more')
    const scripted = { ...f.model.config.providers.scripted, apiKey: undefined, apiKeyEnv: 'MADE_UP_KEY' }
    f.write('../home/config.yml', JSON.stringify({ ...f.model.config, providers: { scripted } }))
    await f.worker()
    await f.reach('paused')
    expect(await f.ok('status')).toContain('met MISSING_KEY')
    f.write('../home/config.yml', JSON.stringify(f.model.config))
    await f.ok('retry', '--watch')
    expect(await promptsOf(f, `${batch}-1`)).toEqual(['Task: a', 'And more'])
  })

  test("running, parked and queued tasks go on when Temporal's state is lost", async () => {
    const f = await fleet((prompt, { length }) => {
      if (prompt === 'asks') return length < 2 ? calling('write', { file_path: `${length}.txt`, content: 'x\n' }) : DONE
      if (length > 0) return DONE
      const wait = prompt === 'runs' ? `touch ${f.root}/begun; sleep 60` : ''
      return calling('bash', { command: `echo ${prompt} >> notes.txt; ${wait}` })
    })
    await f.worker()
    const tasks = [{ prompt: 'asks', mode: 'ask' }, ...full('runs', 'waits')]
    const batch = await f.submit(tasks, '--concurrency', '1', '--heartbeat', '8')
    await until(() => expect(f.exists('../begun')).toBe(true))
    await servers.wipeTemporal()
    const run = await f.cli('status', '--watch')
    expect([run.code, run.stdout]).toEqual([1, expect.stringMatching(/Stranded: 3 tasks.*\n.*reprise-fleet retry/)])
    await Promise.all([f.ok('retry'), f.ok('retry')])
    expect(JSON.parse(await f.ok('status', '--json')).stranded).toEqual([])
    await f.reach('parked', 'completed', 'completed')
    await f.ok('approve', '--yes')
    await until(async () => expect(await f.ok('status')).toContain('1.txt'))
    await f.ok('approve', '--yes')
    await f.reach('completed', 'completed', 'completed')
    expect((await f.results()).map(({ patch }) => added(patch))).toEqual([['+x', '+x'], ['+runs'], ['+waits']])
    expect(await f.events(`${batch}-2`, 'tool/result')).toMatchObject([{ data: { code: 'OUTCOME_UNKNOWN' } }])
  })

  test('a recovered task that waits for a place can be answered, or cancelled with its patch', async () => {
    const write = (file_path: string) => calling('write', { file_path, content: 'x\n' })
    const f = await fleet((prompt, { length }) => {
      if (prompt !== 'holds') return [write('free.txt'), write('asked.txt')][length] ?? DONE
      return [write('asked.txt'), calling('bash', { command: `touch ${f.root}/begun; sleep 600` })][length] ?? DONE
    })
    const first = await f.worker()
    const tasks = ['holds', 'answered', 'cancelled'].map((prompt) => ({ prompt, rules: { ask: ['write(asked.txt)'] } }))
    const batch = await f.submit(tasks, '--concurrency', '1', '--heartbeat', '8')
    await f.reach('parked', 'parked', 'parked')
    first.child.kill('SIGKILL')
    await servers.wipeTemporal()
    await f.ok('retry')
    await f.ok('approve', `${batch}-1`, '--yes')
    await f.worker()
    await until(() => expect(f.exists('../begun')).toBe(true))
    await f.ok('approve', `${batch}-2`, '--yes')
    await f.ok('cancel', `${batch}-3`)
    await f.reach('running', 'queued', 'cancelled')
    await f.ok('cancel', `${batch}-1`)
    await f.reach('cancelled', 'completed', 'cancelled')
    expect((await f.results()).map(({ patch }) => added(patch))).toEqual([['+x'], ['+x', '+x'], ['+x']])
  })
})
