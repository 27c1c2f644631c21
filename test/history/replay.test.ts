import fs from 'node:fs'
import { expect, test, vi } from 'vitest'
import * as schema from '../../src/core/protocol/schema.ts'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { fork } from '../../src/history/fork.ts'
import { exportSession, saveExport } from '../../src/history/sharing/export.ts'
import { importSession } from '../../src/history/sharing/import.ts'
import { describeReplay } from '../../src/index.ts'
import { assertReplays, type ReplayOptions, replay } from '../../src/measure/testing/index.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { world } from '../support/world.ts'

type World = Awaited<ReturnType<typeof world>>

const calls = (...made: [string, object | string][]) => ({
  calls: made.map(([name, args]) => ({ name, arguments: args })),
})
const write = (file_path: string): [string, object] => ['write', { file_path, content: `${file_path}\n` }]
const DONE = { text: 'Done.' }

/** Closes the harness, and gives the arguments that replay its session with no provider configured. */
async function recorded(w: World, options: ReplayOptions = {}): Promise<[string, ReplayOptions]> {
  const { id } = await w.session()
  await w.harness.close()
  return [id, { home: w.home, env: { PATH: process.env.PATH, HOME: w.root }, ...options }]
}

test('turns, resumes and parallel calls replay with no workspace, no provider and no new session', async () => {
  const w = await world()
  w.write('AGENTS.md', 'Prefer tabs.\n')
  w.write('note.txt', 'A note.\n')
  const mixed = calls(write('a'), write('b'), ['bash', { command: 'date +%N' }], ['nope', {}], ['read', '{"cut'])
  await w.run('See @note.txt', [{ reasoning: 'Hm.', ...mixed }, DONE])
  await w.reopen({ mode: 'plan' })
  await w.run('Again.', [calls(write('c'), ['read', { file_path: 'a' }]), DONE])
  const given = await recorded(w)
  fs.rmSync(w.cwd, { recursive: true })
  expect((await assertReplays(...given)).checked).toMatchObject({ requests: 4, verdicts: 5 })
  expect([fs.existsSync(w.cwd), w.model.requests.length, (await w.store.list()).length]).toEqual([false, 4, 1])
})

test('a session replays wherever a crash cut it, and after a resume or a new prompt from there', async () => {
  const w = await world()
  await w.run('Go.', [calls(write('a'), ['read', { file_path: 'a' }]), DONE])
  const { id } = await w.session()
  const options = { home: w.home, env: { HOME: w.root } }
  for (const { seq } of (await w.events()).slice(2)) {
    await assertReplays(await fork(w.store, id, { seq }), options)
    for (const prompt of [undefined, 'Instead.']) {
      const session = await w.harness.resume(await fork(w.store, id, { seq }))
      w.model.push(DONE)
      await session.run(prompt)
      await session.close()
      await assertReplays(session.id, options)
    }
  }
}, 60_000)

test('retries, steering and cancels replay at the points where they came', async () => {
  const w = await world({ config: { plugins: [{ id: 'retry', config: { baseDelayMs: 1 } }] } })
  const session = await w.session()
  session.on('tools/execute', async ({ name }) => {
    if (name === 'write') await session.steer('Also this.')
    if (name === 'bash') void session.cancel()
  })
  session.on('agent/live', (event) => void (event.type === 'delta' && event.text === 'Half' && session.cancel()))
  await w.run('Go.', [{ status: 500 }, calls(write('a')), (wire) => wire.delta({ content: 'Half' })])
  await w.run(undefined, [calls(['bash', { command: 'sleep 30' }], write('b'))])
  await w.run('Fail.', [{ status: 401 }])
  await w.run('Last.')
  expect((await assertReplays(...(await recorded(w)))).checked.requests).toBe(6)
})

test('a step that was resumed after its retries were spent replays, but fewer retries are noticed', async () => {
  const retries = (maxRetries: number) => ({ plugins: [{ id: 'retry', config: { maxRetries, baseDelayMs: 0 } }] })
  const w = await world({ config: retries(1) })
  await w.run('Go.', [{ status: 500 }, { status: 500 }])
  const { id } = await w.session()
  const { seq } = (await w.events()).findLast(({ type }) => type === 'request/failed')
  const session = await w.harness.resume(await fork(w.store, id, { seq }))
  w.model.push(DONE)
  await session.run()
  await session.close()
  const options = { home: w.home, env: { HOME: w.root } }
  expect((await assertReplays(session.id, { ...options, config: retries(1) })).checked.requests).toBe(3)
  expect((await replay(id, { ...options, config: retries(0) })).matches).toBe(false)
})

test('approvals, rejections, grants and an approved plan replay, and save nothing', async () => {
  const w = await world({ mode: 'ask' })
  const answers = [
    { answer: 'reject', feedback: 'Not there.' },
    { answer: 'always' },
    undefined,
    { answer: 'once' },
  ] as const
  let asked = 0
  w.harness.on('approval/request', () => answers[asked++])
  await w.run('Go.', [calls(write('a')), calls(write('b')), calls(write('b'), ['bash', { command: 'touch x' }]), DONE])
  ;(await w.session()).configure({ mode: 'plan' })
  await w.run('Plan.', [calls(['exit_plan', { plan: 'Do it.' }]), DONE])
  const given = await recorded(w)
  const files = () =>
    fs.readdirSync(w.home, { recursive: true }).map((file) => [file, fs.statSync(`${w.home}/${file}`).mtimeMs])
  const before = files()
  expect((await assertReplays(...given)).checked.verdicts).toBe(5)
  expect(files()).toEqual(before)
})

test('hooks, checks, skills and slash commands are reused, and nothing of them runs', async () => {
  const hook = (command: string, matcher?: string) => [{ matcher, hooks: [{ type: 'command', command }] }]
  const hooks = { PreToolUse: hook('echo no >&2; exit 2', 'Write'), UserPromptSubmit: hook('echo x >> ran; echo Hi') }
  const plugins = [{ id: 'until', config: { command: 'test -e once || { touch once; false; }' } }]
  const w = await world({ config: { hooks, plugins } as never })
  w.write('.reprise/commands/fix.md', 'Fix $ARGUMENTS now.')
  w.write('.agents/skills/tidy/SKILL.md', '---\nname: tidy\ndescription: Tidies.\n---\nTidy up.')
  await w.run('/fix it', [calls(write('a'), ['skill', { name: 'tidy' }]), DONE, DONE])
  const report = await assertReplays(...(await recorded(w, { config: { hooks, plugins } as never })))
  expect([report.checked.requests, report.checked.verdicts, w.read('ran')]).toEqual([3, 2, 'x\n'])
})

test('an overflow and its compaction replay, with and without the provider', async () => {
  const w = await world()
  w.write('big', 'line of text\n'.repeat(1500))
  await w.run('One.', [calls(['read', { file_path: 'big' }]), DONE])
  const overflow = { status: 400, message: "This model's maximum context length is 6000 tokens." }
  await w.run('Two.', [overflow, { text: 'Short.' }, DONE])
  expect((await w.events()).some(({ type }) => type.startsWith('compaction/'))).toBe(true)
  const [id, options] = await recorded(w)
  await assertReplays(id, { ...options, config: w.model.config })
  await assertReplays(id, options)
})

test('compaction is done anew while the provider is known, and reused when it is not', async () => {
  const w = await world()
  w.write('big', 'line of text\n'.repeat(1500))
  await w.run('One.', [calls(['read', { file_path: 'big' }]), { text: 'word '.repeat(900) }])
  await w.run('Two.')
  await w.run('/compact', [{ text: 'A summary.' }])
  await w.run('Three.')
  expect(await w.events('compaction/summary')).toHaveLength(1)
  const [id, options] = await recorded(w)
  expect((await assertReplays(id, { ...options, config: w.model.config })).checked.requests).toBe(5)
  expect((await assertReplays(id, options)).checked.requests).toBe(4)
})

test("a program's calls are judged again, and a subagent replays by its own id", async () => {
  const w = await world({ tools: 'both' })
  const program = calls(['run_code', { code: "await tools.write({ file_path: 'a', content: 'x' }); return 1" }])
  await w.run('Go.', [program, calls(['subagent', { prompt: 'Look.' }]), { text: 'Seen.' }, DONE])
  const [id, options] = await recorded(w)
  expect((await assertReplays(id, options)).checked).toMatchObject({ requests: 3, verdicts: 3 })
  const child = (await w.store.list()).find(({ parent }) => parent === id)
  expect((await assertReplays(child?.id ?? '', options)).checked.requests).toBe(1)
  const { divergence } = await replay(id, { ...options, rules: { deny: ['write(a)'] } })
  expect(divergence).toMatchObject({ kind: 'verdict', call: { name: 'write' } })
})

test("a server's tools come from the record, deferred ones too", async () => {
  const w = await world({ config: { plugins: [{ id: 'mcp', disabled: true }] } })
  const tool = { description: 'Adds.', parameters: { type: 'object' } as const, execute: () => '3' }
  await w.harness.load({
    name: 'mcp',
    apply(ctx) {
      ctx.tools.register({ ...tool, name: 'mcp__a__add' })
      ctx.tools.register({ ...tool, name: 'mcp__b__add', deferred: true })
    },
  })
  const deferred: [string, object] = ['call_tool', { name: 'mcp__b__add' }]
  await w.run('Go.', [
    calls(['mcp__a__add', {}], deferred),
    calls(['find_tools', { query: 'add' }]),
    calls(deferred),
    DONE,
  ])
  expect((await assertReplays(...(await recorded(w)))).checked).toMatchObject({ requests: 4, verdicts: 3 })
})

test('arguments that were refused in other words still replay', async () => {
  const w = await world()
  const worded = vi.spyOn(schema, 'describeProblems').mockReturnValue('file_path must be a string')
  await w.run('Go.', [calls(['read', { file_path: 1 }]), DONE])
  worded.mockRestore()
  expect(w.model.requests[1].json.messages.at(-1).content).toContain('must be a string')
  await assertReplays(...(await recorded(w)))
})

test('an answer that its schema rejected in other words still replays, unless it fits now', async () => {
  const config = (schema: object) => ({ plugins: [{ id: 'output-schema', config: { schema } }] }) as never
  const w = await world({ config: config({ type: 'integer' }) })
  const worded = vi.spyOn(schema, 'describeProblems').mockReturnValue('the value must be an integer')
  await w.run('Go.', [{ text: '"one"' }, { text: '1' }])
  worded.mockRestore()
  expect(w.model.requests[1].json.messages.at(-1).content).toContain('must be an integer')
  const [id, options] = await recorded(w, { config: config({ type: 'integer' }) })
  expect((await assertReplays(id, options)).checked.requests).toBe(2)
  const lenient = vi.spyOn(schema, 'checkSchema').mockReturnValue([])
  const { divergence } = await replay(id, options).finally(() => lenient.mockRestore())
  expect(divergence?.message).toContain('ends before request 2')
})

test("a pure plugin's own request is made again, though the provider is gone", async () => {
  const titles = (prompt: string) => {
    const ask = ({ agent, signal }) => agent.ask({ purpose: 'title', prompt, signal })
    return [{ name: 'titles', replay: 'pure', apply: (ctx) => ctx.on('agent/turn-stopping', ask) }]
  }
  const w = await world({ plugins: titles('Name it.') })
  await w.run('Go.', [DONE, { text: 'A title.' }])
  const [id, options] = await recorded(w)
  expect((await assertReplays(id, { ...options, plugins: titles('Name it.') })).checked.requests).toBe(2)
  expect((await replay(id, { ...options, plugins: titles('Title it.') })).divergence?.request).toBe(2)
})

test('a changed prompt section fails, with its source and a diff', async () => {
  const style = (text: string) => [
    { name: 'style', replay: 'pure', apply: (ctx) => ctx.prompt.section({ id: 'tone', text }) },
  ]
  const w = await world({ plugins: style('Be brief.') })
  await w.run('Go.')
  const [id, options] = await recorded(w)
  await assertReplays(id, { ...options, plugins: style('Be brief.') })
  await expect(assertReplays(id, { ...options, plugins: style('Be long.') })).rejects.toThrow(
    /section "tone" from plugin:style[\s\S]*-Be brief\.\n\+Be long\./,
  )
  expect((await replay(id, options)).divergence?.message).toContain('lacks the system section "tone"')
})

test('what a plugin injects is produced anew, so its coming or going changes the course', async () => {
  const nag = () => {
    let sent = 0
    const apply = (ctx) =>
      ctx.on('agent/turn-stopping', ({ agent }) => void (sent++ || agent.inject('Mention quince.')))
    return [{ name: 'nag', replay: 'pure', apply }]
  }
  const [nagged, plain] = [await world({ plugins: nag() }), await world()]
  await nagged.run('Go.', [DONE, DONE])
  await plain.run('Go.')
  await assertReplays(...(await recorded(nagged, { plugins: nag() })))
  await expect(assertReplays(...(await recorded(nagged)))).rejects.toThrow(/ends before request 2[\s\S]*quince/)
  await expect(assertReplays(...(await recorded(plain, { plugins: nag() })))).rejects.toThrow(/goes on[\s\S]*quince/)
})

test.each(['native', 'both', 'code'] as const)(
  'a plugin that declares nothing is not run, what it added comes from the log, and the report says so (%s)',
  async (tools) => {
    let effects = 0
    const tool = { description: 'Pings.', parameters: { type: 'object' }, intents: () => [], execute: () => 'pong' }
    const apply = (ctx) => {
      effects++
      ctx.prompt.section({ id: 'tone', text: 'Be brief.' }, { after: ['*'] })
      ctx.tools.register({ ...tool, name: 'ping-it' })
      for (const name of ['later', 'never']) ctx.tools.register({ ...tool, name, deferred: true })
      ctx.tools.guard(({ name }) => (name === 'write' ? 'it is frozen' : undefined))
      ctx.commands.register({ name: 'go', description: '', run: () => 'Go.' })
      ctx.on('agent/context', ({ agent }) => agent.inject('It rains.', { topic: 'weather' }))
      ctx.on('agent/turn-stopping', ({ agent, signal }) => agent.ask({ purpose: 'title', prompt: 'Name it.', signal }))
    }
    const plugins = [{ name: 'outside', apply }]
    const w = await world({ plugins, tools })
    const code = "await tools['ping-it']({}); await tools.write({ file_path: 'a', content: '' })"
    const made = tools === 'native' ? calls(['ping-it', {}], write('a')) : calls(['run_code', { code }])
    await w.run('/go', [made, DONE, { text: 'A title.' }])
    await w.run('Again.', [DONE, { text: 'A title.' }])
    const [id, options] = await recorded(w, { config: w.model.config })
    await expect(assertReplays(id, { ...options, plugins })).rejects.toThrow('not tested: outside')
    const report = await replay(id, { ...options, plugins })
    expect(report.matches).toBe(true)
    expect([effects, report.notRun, report.checked.requests]).toEqual([1, ['outside'], 3])
    expect(describeReplay(report)).toContain('Not run, and so not tested: outside.')
    const declared = await assertReplays(id, { ...options, plugins: [{ name: 'outside', replay: 'recorded', apply }] })
    expect([effects, declared.notRun]).toEqual([1, undefined])
  },
)

test('a changed rule fails, with the call and both verdicts', async () => {
  const w = await world()
  await w.run('Go.', [calls(write('a')), calls(write('b')), DONE])
  await expect(assertReplays(...(await recorded(w, { rules: { deny: ['write(b)'] } })))).rejects.toThrow(
    /write \{"file_path":"b"[\s\S]*-allow by the mode full\n\+deny by the rule write\(b\)/,
  )
})

test('live tools work on a copy, and fail for a changed file unless it is masked', async () => {
  const w = await world()
  const [start, outside] = [`${w.root}/start`, `${w.root}/outside`]
  for (const folder of [w.cwd, start]) w.write(`${folder}/in`, 'build 1\n')
  await w.run('Go.', [calls(['read', { file_path: w.path('in') }], write('out'), write(outside)), DONE])
  const [id, options] = await recorded(w, { liveTools: start })
  fs.rmSync(outside)
  const ofResults = async (more?: ReplayOptions) => (await replay(id, { ...options, ...more })).checked.results
  expect(await ofResults()).toBe(2)
  w.write(`${start}/in`, 'build 2\n')
  await expect(assertReplays(id, options)).rejects.toThrow(/-.*build 1[\s\S]*\+.*build 2/)
  expect(await ofResults({ mask: ['build \\d'] })).toBe(2)
  expect([fs.readdirSync(start), fs.existsSync(outside)]).toEqual([['in'], false])
})

describeWith(BUBBLEWRAP, 'live commands', () => {
  test('a job that writes between two turns replays, and its session can be imported', async () => {
    const w = await world({ mode: 'auto' })
    const command = "printf '? '; until [ -e go ]; do sleep 0.02; done; echo > late"
    await w.run('Go.', [calls(['bash', { command, tty: true }]), DONE])
    w.write('go', '')
    await expect
      .poll(async () => JSON.stringify(await w.events('plugin:checkpoints/changed')), { timeout: 10_000 })
      .toContain('"late"')
    await w.run('And?', [DONE])
    const [id, options] = await recorded(w)
    expect((await assertReplays(id, options)).checked.requests).toBe(3)
    await saveExport(w.path('bundle'), exportSession(w.store, id), false)
    const copy = await importSession(w.store, w.path('bundle'), { cwd: w.cwd })
    const { conflicts } = await undo(w.store, copy.id, { home: w.home, env: process.env, cwd: w.cwd })
    expect(conflicts.map(({ path }) => path)).toEqual(['go', 'late'])
  })

  test('output that was cut matches, wherever the rest was saved', async () => {
    const w = await world({ mode: 'auto' })
    await w.run('Go.', [calls(['bash', { command: 'seq 100000' }]), DONE])
    expect((await assertReplays(...(await recorded(w, { liveTools: true })))).checked.results).toBe(1)
  })
})

test.each([false, true])("live tools repeat a plugin's tool only if it says how (deferred: %s)", async (deferred) => {
  const ran: string[] = []
  const plugins = (more: object, replay = 'tools') => {
    const size = {
      name: 'size',
      description: 'Counts bytes.',
      parameters: { type: 'object' },
      deferred,
      intents: ({ file }) => [{ action: 'read', resource: file }],
      execute: ({ file }) => ran.push(file) && fs.statSync(file).size,
      ...more,
    }
    return [{ name: 'sizes', replay, apply: (ctx) => ctx.tools.register(size) }]
  }
  const inCopy = ({ file }, move) => ({ file: move(file) })
  const w = await world({ plugins: plugins({ inCopy }) })
  const args = { file: w.write('in', 'one') }
  const made = deferred
    ? [calls(['find_tools', { query: 'size' }]), calls(['call_tool', { name: 'size', arguments: args }])]
    : [calls(['size', args])]
  await w.run('Go.', [...made, DONE])
  w.write('in', 'three')
  const [id, options] = await recorded(w, { liveTools: true })
  for (const unable of [plugins({}), plugins({ inCopy }, 'recorded')])
    expect((await assertReplays(id, { ...options, plugins: unable })).checked.results).toBe(0)
  const { divergence } = await replay(id, { ...options, plugins: plugins({ inCopy }) })
  expect(divergence).toMatchObject({ kind: 'result', recorded: '3', replayed: '5' })
  expect(ran).toEqual([args.file, expect.stringContaining('reprise-replay-')])
})

test('live tools see what a subagent and an undo changed, and not an undo after the run', async () => {
  const w = await world()
  const takeBack = async () => {
    const session = await w.session()
    await session.close()
    await undo(w.store, session.id, { home: w.home, env: process.env })
    await w.reopen()
  }
  await w.run('One.', [calls(write('a')), DONE])
  await takeBack()
  const reads = calls(['read', { file_path: 'a' }], ['read', { file_path: 'b' }])
  await w.run('Two.', [calls(['subagent', { prompt: 'Write.' }]), calls(write('b')), DONE, reads, DONE])
  await takeBack()
  const report = await assertReplays(...(await recorded(w, { liveTools: true })))
  expect(report.checked).toMatchObject({ results: 3, files: 1 })
})

test('live tools start from this folder for an exported file, never from the one that it names', async () => {
  const w = await world()
  w.write('in', 'one\n')
  await w.run('Go.', [calls(['read', { file_path: 'in' }]), DONE])
  const warnings: string[] = []
  const cwd = `${w.root}/checkout`
  const [id, options] = await recorded(w, { cwd, liveTools: true, onWarning: (text) => warnings.push(text) })
  const file = `${w.root}/run.jsonl`
  await saveExport(file, exportSession(w.store, id), false)
  w.write(`${cwd}/in`, 'two\n')
  expect((await replay(file, options)).divergence?.replayed).toBe('1\ttwo')
  expect(warnings).toEqual([expect.stringContaining(`are taken from ${cwd}`)])
  w.write(`${cwd}/in`, 'one\n')
  fs.rmSync(w.cwd, { recursive: true })
  for (const name of [file, id]) expect((await assertReplays(name, options)).checked.results).toBe(1)
})

test("an imported session is replayed with this workspace's config, not that of the folder where it ran", async () => {
  const w = await world()
  await w.run('Go.', [calls(write('a')), DONE])
  const [id, options] = await recorded(w)
  const [file, here] = [`${w.root}/run.jsonl`, `${w.root}/here`]
  await saveExport(file, exportSession(w.store, id), false)
  w.write(`${here}/.reprise/config.yml`, 'permissions: { deny: [write] }')
  const imported = await importSession(w.store, file, { cwd: here })
  expect((await replay(imported.id, options)).divergence?.replayed).toContain(`${here}/.reprise/config.yml`)
})

test('a path that is not there is reported as a file', async () => {
  await expect(replay('runs/missing.jsonl')).rejects.toThrow(/cannot read runs\/missing.jsonl.*Check the path/)
})

describeWith(['bwrap', '--ro-bind', '/', '/', '--unshare-all', 'true'], 'live commands', () => {
  test('they start from the workspace as it was, and the files that they leave are compared', async () => {
    const w = await world({ mode: 'auto' })
    w.write('in', 'one\n')
    await w.run('Go.', [calls(['bash', { command: 'cat in >> out; pwd' }]), DONE])
    const [id, options] = await recorded(w, { liveTools: true })
    expect((await assertReplays(id, options)).checked).toMatchObject({ results: 1, files: 1 })
    w.write('in', 'two\n')
    expect((await replay(id, options)).divergence).toMatchObject({ file: 'out', recorded: 'one\n', replayed: 'two\n' })
    expect(w.read('out')).toBe('one\n')
  })
})
