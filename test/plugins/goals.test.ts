import { describe, expect, test } from 'vitest'
import { jsonOf } from '../../src/plugins/goals/feedback.ts'
import { harnessOptions } from '../../src/ui/cli/flags.ts'
import { callTo, toolPlugin } from '../support/plugins.ts'
import { scratch, world } from '../support/world.ts'

const rows = (id: string, config: object) => ({ config: { plugins: [{ id, config }] } })
const told = async (w, id: string) =>
  (await w.events('user/message')).filter(({ data }) => data.source === `plugin:${id}`).map(({ data }) => data.content)
const ping = toolPlugin('ping', {})
const cut = (text: string) => ({ text, finish: 'length' })

describe('limits', () => {
  const dollar = { usage: { input: 1_000_000, output: 0 } }
  async function priced(maxCost: number) {
    const { model } = await scratch()
    const [[id, provider]] = Object.entries(model.config.providers)
    const providers = { [id]: { ...provider, price: { input: 1, output: 1 } } }
    const w = await world({ plugins: [ping], config: { providers, ...rows('limits', { maxCost }).config } })
    const run = async (...replies) => {
      model.push(...replies)
      return w.run('Go.', [])
    }
    return { run, model }
  }

  test('the step limit stops a turn, and a resume has a new allowance', async () => {
    const w = await world({ plugins: [ping], ...rows('limits', { maxSteps: 2 }) })
    expect(await w.run('Go.', [callTo('ping'), callTo('ping')])).toMatchObject({ reason: 'limit', code: 'STEP_LIMIT' })
    expect((await w.run(undefined, [callTo('ping'), { text: 'Done.' }])).reason).toBe('completed')
  })

  test('the cost limit stops a turn after the step that reaches it', async () => {
    const { run, model } = await priced(1.5)
    const step = { ...callTo('ping'), ...dollar }
    expect(await run(step, step)).toMatchObject({ code: 'COST_LIMIT', message: expect.stringContaining('$2,') })
    expect(model.requests).toHaveLength(2)
    expect((await run(step, { text: 'Done.' })).reason).toBe('completed')
  })

  test('a running subagent spends from its parent, and stops it', async () => {
    const { run, model } = await priced(1.5)
    const result = await run(
      { ...callTo('subagent', { prompt: 'Ping.' }), ...dollar },
      { ...callTo('ping'), ...dollar },
    )
    expect(result.code).toBe('COST_LIMIT')
    expect(model.requests).toHaveLength(2)
  })

  test('a finished subagent is counted once', async () => {
    const { run } = await priced(1.5)
    const child = [callTo('subagent', { prompt: 'Say.' }), { text: 'Said.', ...dollar }]
    const result = await run(...child, { ...callTo('ping'), ...dollar })
    expect(result).toMatchObject({ code: 'COST_LIMIT', message: expect.stringMatching(/cost \$2(\.00\d)?,/) })
  })

  test('a cost limit refuses a model without a price', async () => {
    const w = await world(rows('limits', { maxCost: 1 }))
    await expect(w.session()).rejects.toMatchObject({
      code: 'CONFIG_INVALID',
      message: expect.stringContaining('.price'),
    })
    expect(w.model.requests).toEqual([])
  })
})

describe('until', () => {
  test('a failure goes back to the model, without keys, until the check passes', async () => {
    const command = 'echo "key=$DEEPSEEK_API_KEY." >&2; test -f ready'
    const w = await world({ ...rows('until', { command }), env: { DEEPSEEK_API_KEY: 'sk-0123456789abcdef' } })
    const result = await w.run('Go.', [{ text: 'No.' }, callTo('bash', { command: 'touch ready' }), { text: 'Yes.' }])
    expect(result).toMatchObject({ reason: 'completed', answer: 'Yes.' })
    expect(await told(w, 'until')).toEqual([expect.stringMatching(/code 1[\s\S]*key=\.\s*$/)])
    expect((await w.events('plugin:until/checked')).map(({ data }) => data.exitCode)).toEqual([1, 0])
  })

  test('runs through another program, of which the model is not told', async () => {
    const w = await world(rows('until', { command: 'echo "$MARK"; false', through: ['env', 'MARK=a b'], maxRounds: 1 }))
    await w.run('Go.', [{ text: 'No.' }, { text: 'No.' }])
    expect(await told(w, 'until')).toEqual([expect.stringMatching(/The check: echo "\$MARK"; false\nIts output:\na b/)])
  })

  test('a timeout is a failure, and rounds are bounded', async () => {
    const w = await world(rows('until', { command: 'sleep 60', timeoutMs: 50, maxRounds: 1 }))
    expect((await w.run('Go.', [{ text: 'A' }, { text: 'B' }])).code).toBe('UNTIL_LIMIT')
    expect(await told(w, 'until')).toEqual([expect.stringContaining('timed out')])
  })

  test('a check that never passes is quoted at the end', async () => {
    const w = await world(rows('until', { command: 'no-such-check', maxRounds: 0 }))
    expect((await w.run('Go.')).message).toMatch(/code 127\. Its output ends: .*no-such-check: command not found$/)
  })

  test('a cancel ends the check', async () => {
    const w = await world(rows('until', { command: 'echo $$ > new; mv new pid; exec sleep 60' }))
    const running = w.run('Go.')
    await expect.poll(() => w.exists('pid'), { timeout: 10_000 }).toBe(true)
    await (await w.session()).cancel()
    expect((await running).reason).toBe('cancelled')
    await w.harness.close()
    expect(() => process.kill(Number(w.read('pid')), 0)).toThrow()
  })
})

test('each third identical call with an identical result brings a reminder, but not for a job', async () => {
  let n = 0
  const w = await world({ plugins: [ping, toolPlugin('next', { execute: () => `${n++}` })] })
  const times = (count: number, name: string, args = {}) => Array(count).fill(callTo(name, args))
  const polls = times(3, 'job', { action: 'output', id: 1 })
  await w.run('Go.', [...times(3, 'next'), ...polls, ...times(7, 'ping'), { text: 'Done.' }])
  expect((await told(w, 'repeats')).map((text) => text.match(/ping call (\d)/)[1])).toEqual(['3', '6'])
})

test('a cut answer is continued before it is checked, three times at most', async () => {
  const w = await world(rows('until', { command: 'true' }))
  expect(await w.run('Go.', [cut('Ha'), { text: 'lf' }])).toMatchObject({ reason: 'completed', answer: 'Half' })
  expect(await w.run('Again.', [...'abcd'].map(cut))).toMatchObject({ code: 'OUTPUT_LIMIT', answer: 'abcd' })
  expect(await w.events('plugin:until/checked')).toHaveLength(1)
})

describe('output schema', () => {
  const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }

  test('faults go back to the model until the answer fits a schema from a UTF-16 file', async () => {
    const file = (await scratch()).write('schema.json', Buffer.from(`\ufeff${JSON.stringify(schema)}`, 'utf16le'))
    const w = await world({ config: harnessOptions({ outputSchema: file }, '.').config })
    const result = await w.run('Go.', [{ text: 'One.' }, { text: '{"n":"1"}' }, { text: '```json\n{"n":1}\n```' }])
    expect([result.reason, jsonOf(result.answer)]).toEqual(['completed', '{"n":1}'])
    const expected = [JSON.stringify(schema), 'is not JSON', 'n does not fit']
    expect(await told(w, 'output-schema')).toEqual(expected.map((text) => expect.stringContaining(text)))
  })

  test('an answer that never fits fails the turn', async () => {
    const w = await world(rows('output-schema', { schema, maxRounds: 1 }))
    expect(await w.run('Go.', [{ text: '{}' }, { text: '{}' }])).toMatchObject({
      reason: 'failed',
      code: 'OUTPUT_INVALID',
    })
  })

  test.each([
    [undefined, /does not exist/],
    ['{', /is not valid JSON/],
    ['[]', /not a JSON Schema/],
    ['{"name":"a","schema":{"type":"object"}}', /no "type" or "properties"/],
    ['{"properties":{"a":{"type":"text"}}}', /properties\.a\.type/],
    ['{"items":{"$ref":"#/$defs/gone"}}', /refers to/],
  ])('the schema %s is refused at the start', async (text, fault) => {
    const place = await scratch()
    if (text) place.write('schema.json', text)
    await expect(world(rows('output-schema', { file: place.path('schema.json') }))).rejects.toThrow(fault)
  })
})
