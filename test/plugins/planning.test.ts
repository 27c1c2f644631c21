import { describe, expect, test } from 'vitest'
import { todoList } from '../../src/plugins/planning.ts'
import { world } from '../support/world.ts'

const PLAN = { plan: '1. Write a.\n2. Check it.' }
const WRITE = { file_path: 'a', content: 'new\n' }
const TODOS = [
  { content: 'Read the parser', status: 'completed' },
  { content: 'Fix  the `--x` flag', status: 'in_progress' },
  { content: 'Run the tests', status: 'pending' },
]

type World = Awaited<ReturnType<typeof world>>

const modeOf = async (w: World) => (await w.session()).state.settings.mode
const told = async (w: World, topic: string) =>
  (await w.events('user/message')).flatMap(({ data }) =>
    data.topic === `plugin:planning/${topic}` ? data.content : [],
  )

/** Someone who gives these answers to approvals, in turn. It returns what they were asked. */
function person(w: World, ...answers: object[]) {
  const asked = []
  w.harness.on('approval/request', (request) => answers[asked.push(request) - 1])
  return asked
}

/** Summarises the whole history before a turn whose prompt says so. */
const summariser = {
  name: 'summariser',
  apply: (ctx) =>
    ctx.on('agent/context', ({ agent }) => {
      const { inbox, seq } = agent.state
      if (!inbox.some(({ content }) => content === 'Summarise.')) return
      agent.summarise({ before: seq, keep: [], content: 'Work was done.' })
    }),
}

describe('todo', () => {
  test('a call replaces the list, bad input keeps it, and ordinary steps do not repeat it', async () => {
    const w = await world({ mode: 'plan' })
    await w.call('todo', { todos: [{ content: 'Old', status: 'pending' }] })
    expect(await w.call('todo', { todos: TODOS })).toMatchObject({ content: 'Saved. 1 of 3 completed.' })
    expect(await w.call('todo', { todos: [{ content: 'x', status: 'soon' }] })).toMatchObject({
      code: 'INVALID_ARGUMENTS',
    })
    expect((await w.events()).reduce(todoList.apply, todoList.init()).todos).toEqual(TODOS)
    expect(await told(w, 'todos')).toEqual([])
  })

  test('open items come back word for word after a compaction, once, and are withdrawn when done', async () => {
    const w = await world({ plugins: [summariser] })
    const lastRequest = () => JSON.stringify(w.model.requests.at(-1))
    await w.call('todo', { todos: TODOS })
    await w.reopen()
    await w.run('Summarise.')
    await w.run('More.')
    expect(await told(w, 'todos')).toHaveLength(1)
    expect(lastRequest()).toContain('- [in_progress] Fix  the `--x` flag\\n- [pending] Run the tests')
    expect(lastRequest()).not.toContain('Read the parser')
    await w.call('todo', { todos: [] })
    await w.run('Summarise.')
    expect(lastRequest()).toContain('no open items')
    expect(lastRequest()).not.toContain('Run the tests')
  })
})

describe('ask_user', () => {
  test("the person's answer reaches the model", async () => {
    const w = await world()
    w.harness.on('question/request', ({ question, choices }) => ({
      answer: `${question} ${choices[1]}`,
      channel: 'web',
    }))
    expect(await w.call('ask_user', { question: 'Which?', choices: ['A', 'B'] })).toMatchObject({
      content: 'The user answered: Which? B',
      details: { answer: 'Which? B', channel: 'web' },
    })
  })

  test('with nobody there the model is told to decide, and nothing counts as refused', async () => {
    const w = await world({ mode: 'ask' })
    const result = await w.call('ask_user', { question: 'Which?' })
    expect(result).toMatchObject({ isError: false, content: expect.stringContaining('what you assumed') })
    expect((await w.session()).state.lastTurn).toMatchObject({ reason: 'completed', unanswered: 0 })
  })

  test('a cancel ends the wait, and does not tell the model to decide', async () => {
    const w = await world()
    const session = await w.session()
    w.harness.on('question/request', () => new Promise(() => void session.cancel()))
    const result = await w.run('Go.', [{ calls: [{ name: 'ask_user', arguments: { question: 'Which?' } }] }])
    expect(result.reason).toBe('cancelled')
    expect(await w.events('tool/result')).toMatchObject([{ data: { code: 'ABORTED' } }])
  })
})

describe('plan mode', () => {
  test('approval frees the later calls, and changes neither the tools nor the system prompt', async () => {
    const w = await world({ mode: 'plan' })
    const asked = person(w, { answer: 'once' })
    const results = await w.calls(['write', WRITE], ['exit_plan', PLAN], ['write', WRITE])
    expect(results.map(({ isError }) => isError)).toEqual([true, false, false])
    expect(asked).toMatchObject([{ preview: { text: PLAN.plan }, reason: expect.stringContaining('auto'), grants: [] }])
    for (const mode of ['ask', 'full']) {
      await w.reopen({ mode })
      await w.run('More.')
    }
    expect(await w.events('request/header')).toHaveLength(1)
    const lines = await told(w, 'mode')
    expect(lines.map((line) => line.split('.')[0])).toEqual(['Mode: plan', 'Mode: auto', 'Mode: ask', 'Mode: full'])
    expect(lines[0]).toContain('exit_plan')
  })

  test.each(['ask', 'full'])('a session that was in %s returns to it, also after a restart', async (mode) => {
    const w = await world({ mode })
    await w.reopen({ mode: 'plan' })
    await w.reopen({ mode: undefined })
    person(w, { answer: 'once' })
    expect(await modeOf(w)).toBe('plan')
    await w.call('exit_plan', PLAN)
    await w.reopen({ mode: undefined })
    expect(await modeOf(w)).toBe(mode)
  })

  test('neither an allow rule nor an earlier "always" approves a plan, and feedback reaches the model', async () => {
    const w = await world({ mode: 'plan', rules: { allow: ['exit_plan'] } })
    person(w, { answer: 'always' })
    await w.call('exit_plan', PLAN)
    await w.reopen({ mode: 'plan' })
    person(w, { answer: 'reject', feedback: 'Keep the old API.' })
    expect((await w.call('exit_plan', PLAN)).content).toContain('Keep the old API.')
    expect(await modeOf(w)).toBe('plan')
  })

  test('with nobody there the plan is denied', async () => {
    const w = await world({ mode: 'plan' })
    expect(await w.call('exit_plan', PLAN)).toMatchObject({ code: 'DENIED', by: { kind: 'nobody' } })
    expect(await modeOf(w)).toBe('plan')
  })

  test('a subagent is neither told to leave plan mode nor able to', async () => {
    const w = await world({ mode: 'plan' })
    const asked = person(w, { answer: 'once' }, { answer: 'once' })
    const delegate = { calls: [{ name: 'subagent', arguments: { prompt: 'Look.' } }] }
    await w.run('Go.', [delegate, { calls: [{ name: 'exit_plan', arguments: PLAN }] }, { text: 'A.' }, { text: 'B.' }])
    const child = JSON.stringify(w.model.requests[2])
    expect(child).toContain('a subagent cannot change the mode')
    expect(child).not.toContain('then call exit_plan')
    expect(asked).toEqual([])
    expect(await modeOf(w)).toBe('plan')
  })

  test('outside plan mode nobody is asked, and the model is told to go on', async () => {
    const w = await world({ mode: 'ask' })
    const asked = person(w, { answer: 'once' })
    expect(await w.call('exit_plan', PLAN)).toMatchObject({ isError: true, content: expect.stringContaining('Go on') })
    expect(asked).toEqual([])
    expect(await modeOf(w)).toBe('ask')
  })
})
