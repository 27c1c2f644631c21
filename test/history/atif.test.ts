import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { exportSession, stats } from '../../src/index.ts'
import { cliWorld } from '../support/cli.ts'
import { HARBOR, HARBOR_ENV, PYTHON } from '../support/harbor.ts'
import { describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const LOGS = fileURLToPath(new URL('../compat/logs', import.meta.url))
const price = async (_provider, _model, usage) => usage.input + 10 * usage.output
const call = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })
const replies = ({ steps }) => steps.filter(({ source }) => source === 'agent')

async function exported(store, id: string, options = {}) {
  let text = ''
  for await (const piece of exportSession(store, id, { format: 'atif', price, ...options })) text += piece
  return JSON.parse(text)
}

async function trajectoryOf(w: Awaited<ReturnType<typeof world>>) {
  await w.events()
  const { id } = await w.session()
  const trajectory = await exported(w.store, id)
  await expectTotals(trajectory, w.store, id)
  return trajectory
}

async function expectTotals({ final_metrics }, store, id: string) {
  const { usage, cost } = (await stats(store, id, price)).total
  expect([final_metrics.total_prompt_tokens, final_metrics.total_completion_tokens]).toEqual([
    usage.input,
    usage.output,
  ])
  expect([final_metrics.total_cached_tokens, final_metrics.total_cost_usd]).toEqual([usage.cacheRead, cost])
}

const SESSIONS = {
  async calls() {
    const w = await world()
    const calls = [
      { name: 'bash', arguments: { command: 'echo hello' } },
      { name: 'read', arguments: { file_path: 'absent' } },
      { name: 'bash', arguments: '[not JSON' },
    ]
    const usage = { input: 100, output: 10, cacheRead: 64 }
    await w.run('Half \ud83d and \x1b[2J\u009b.', [
      { reasoning: 'Hm.', text: 'Looking.', calls, usage },
      { text: 'Done.' },
    ])
    return trajectoryOf(w)
  },
  async fork() {
    const w = await world()
    const child = [call('subagent', { prompt: 'Deeper.' }), { text: 'Deep.' }, { text: 'Found.' }]
    await w.run('First.')
    await w.run('Go.', [call('subagent', { prompt: 'Look.', fork: true }), ...child, { text: 'Done.' }])
    return trajectoryOf(w)
  },
  async program() {
    const w = await world({ tools: 'code' })
    const code = 'await tools.subagent({ prompt: "Look." }); return "over"'
    await w.run('Go.', [call('run_code', { code }), { text: 'Found.' }, { text: 'Done.' }])
    return trajectoryOf(w)
  },
  async compacted() {
    const w = await world()
    await w.run('First.', [{ text: 'An early answer. '.repeat(500) }])
    await w.run('Second.')
    await w.run('/compact', [{ text: 'The gist.' }])
    await w.run('Third.')
    return { ...(await trajectoryOf(w)), extra: { sent: w.model.requests.at(-1).json.messages } }
  },
  async empty() {
    return trajectoryOf(await world())
  },
}

test('a reply is a step with its reasoning, calls, results and usage', async () => {
  const trajectory = await SESSIONS.calls()
  const { agent, steps } = trajectory
  expect(agent.tool_definitions.map((tool) => tool.function.name)).toContain('bash')
  expect(steps[0]).toMatchObject({ step_id: 1, source: 'system', message: expect.stringContaining('Reprise') })
  expect(steps.filter(({ source }) => source === 'user')).toMatchObject([{ message: 'Half \ufffd and \x1b[2J\u009b.' }])
  const [first, last] = replies(trajectory)
  expect(first).toMatchObject({
    message: 'Looking.',
    reasoning_content: 'Hm.',
    model_name: agent.model_name,
    metrics: { prompt_tokens: 100, completion_tokens: 10, cached_tokens: 64, cost_usd: 200 },
    tool_calls: [
      { function_name: 'bash', arguments: { command: 'echo hello' } },
      { function_name: 'read' },
      { arguments: {}, extra: { malformed: expect.any(String) } },
    ],
  })
  const results = first.tool_calls.map(({ tool_call_id }) =>
    first.observation.results.find(({ source_call_id }) => source_call_id === tool_call_id),
  )
  expect(results.map(({ extra }) => extra?.is_error)).toEqual([undefined, true, true])
  expect([results[0].content.trim(), last.message]).toEqual(['hello', 'Done.'])
})

test('subagents nest, and what a fork inherited is marked and paid for once', async () => {
  const trajectory = await SESSIONS.fork()
  const [child] = trajectory.subagent_trajectories
  expect(replies(trajectory)[1].observation.results[0].subagent_trajectory_ref).toEqual([
    { trajectory_id: child.trajectory_id },
  ])
  expect(replies(child)[0]).toMatchObject({ message: 'Done.', is_copied_context: true })
  expect(replies(child)[0].metrics).toBeUndefined()
  expect(replies(child).at(-1).is_copied_context).toBeUndefined()
  expect(child.subagent_trajectories[0].steps.filter(({ source }) => source !== 'system')).toMatchObject([
    { source: 'user', message: expect.stringMatching(/^Deeper\./) },
    { source: 'agent', message: 'Deep.' },
  ])
})

test("a program's subagent belongs to the call that ran the program", async () => {
  const trajectory = await SESSIONS.program()
  const [{ trajectory_id }] = trajectory.subagent_trajectories
  expect(replies(trajectory)[0].observation.results).toMatchObject([
    { content: expect.stringContaining('over'), subagent_trajectory_ref: [{ trajectory_id }] },
  ])
})

test('a compaction gives its summary, and names the steps that the model still saw', async () => {
  const { steps, extra } = await SESSIONS.compacted()
  const summary = steps.find((step) => step.extra?.context_management?.type === 'compaction')
  expect(summary.observation.results[0].content).toContain('The gist.')
  const sent = extra.sent.map(({ content }) => content).join('\n')
  const seen = steps.slice(0, summary.step_id - 1).filter(({ message }) => sent.includes(message))
  expect(summary.extra.kept_step_ids).toEqual(seen.map(({ step_id }) => step_id))
  expect(seen.length).toBeLessThan(summary.step_id - 1)
})

test('the command prices as stats does, and --redact masks', async () => {
  const w = await cliWorld()
  w.model.push(
    { reasoning: 'So PASSWORD=hunter22.', ...call('bash', { command: 'echo PASSWORD=hunter22' }) },
    { text: 'Done.' },
  )
  await w.cli('run', '--mode', 'full', 'Use PASSWORD=hunter22')
  const plain = (await w.cli('export', 'last', '--format', 'atif')).stdout
  const { total } = JSON.parse((await w.cli('stats', 'last', '--json')).stdout)
  expect(total.cost).toBeGreaterThan(0)
  expect(JSON.parse(plain).final_metrics.total_cost_usd).toBe(total.cost)
  const masked = (await w.cli('export', 'last', '--format', 'atif', '--redact')).stdout
  expect([plain.includes('hunter22'), masked.includes('hunter22')]).toEqual([true, false])
  expect(JSON.parse(masked)).toMatchObject({
    extra: { redacted: true },
    final_metrics: JSON.parse(plain).final_metrics,
  })
})

/** Every stored session but the damaged one, plain and redacted. */
async function stored() {
  const trajectories = []
  for (const set of fs.readdirSync(LOGS)) {
    const { home, store } = await scratch()
    fs.cpSync(`${LOGS}/${set}`, home, { recursive: true })
    for (const { id } of await store.list()) {
      if (id === 'damaged') continue
      trajectories.push(await exported(store, id), await exported(store, id, { redact: true }))
      await expectTotals(trajectories.at(-1), store, id)
    }
  }
  return trajectories
}

test('stored logs export with the totals of stats, and say where an image was', async () => {
  expect(JSON.stringify(await stored())).toContain('[1 image not shown]')
})

const VALIDATE = `
import json, sys
from harbor.utils.trajectory_validator import TrajectoryValidator
validator = TrajectoryValidator()
print(json.dumps([[] if validator.validate(one) else validator.get_errors()[:] for one in json.load(sys.stdin)]))`

describeWith(HARBOR, 'the validator of the Harbor in HARBOR_PYTHON', () => {
  test('accepts new sessions and stored logs, and refuses a broken trajectory', { timeout: 180_000 }, async () => {
    const sound = await stored()
    for (const session of Object.values(SESSIONS)) sound.push(await session())
    const input = JSON.stringify([{ ...sound[0], steps: sound[0].steps.slice(1) }, ...sound])
    const env = { PATH: process.env.PATH, HOME: (await scratch()).root, ...HARBOR_ENV }
    const { stdout, stderr } = spawnSync(PYTHON, ['-c', VALIDATE], { input, env, encoding: 'utf8' })
    expect(stderr).not.toMatch(/Traceback|CONNECTION REFUSED/)
    const [broken, ...errors] = JSON.parse(stdout)
    expect(broken.join()).toContain('step_id')
    expect(errors).toEqual(sound.map(() => []))
  })
})
