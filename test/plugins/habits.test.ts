import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { memoryStore } from '../../src/index.ts'
import { assertReplays } from '../../src/measure/testing/index.ts'
import { dsml, FORMS, hermes, qwen } from '../support/call-forms.ts'
import { world } from '../support/world.ts'

const CALL = hermes('note', { text: 'a' })

/** A world whose tool `note` keeps the arguments that it ran with. */
async function noting(...more) {
  const ran = []
  const properties = {
    text: { type: 'string' },
    n: { type: 'integer' },
    on: { type: 'boolean' },
    list: { type: 'array' },
  }
  const apply = (ctx) =>
    ctx.tools.register({
      name: 'note',
      description: 'Notes.',
      parameters: { type: 'object', properties },
      intents: () => [],
      barrier: true,
      execute: (args) => `Noted ${ran.push(args)}.`,
    })
  // The transport joins the deltas that arrive together, so they are split further in.
  let lengths = [5]
  async function* split(_, next) {
    for await (const event of next()) {
      if (event.type !== 'delta') yield event
      for (let at = 0, n = 0; at < event.text?.length; at += lengths[n++ % lengths.length])
        yield { ...event, text: event.text.slice(at, at + lengths[n % lengths.length]) }
    }
  }
  const inPieces = (text, given) => (wire) => {
    lengths = given
    wire.delta({ content: text })
    wire.finish()
  }
  const plugins = [
    { name: 'notes', apply },
    { name: 'split', apply: (ctx) => ctx.on('llm/stream', split) },
    ...more,
  ].map((plugin) => ({ ...plugin, replay: 'pure' }))
  const w = await world({ plugins, store: memoryStore() })
  const replies = async () => (await w.events('assistant/message')).map(({ data }) => data.blocks)
  const told = async () => (await w.events('user/message')).filter(({ data }) => data.source === 'plugin:text-calls')
  const replays = async () =>
    assertReplays((await w.session()).id, { home: w.home, cwd: w.cwd, store: w.store, config: w.model.config, plugins })
  return { w, ran, replies, told, replays, inPieces }
}

const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 6 })
const DONE = { text: 'Done.' }

describe('calls written as text', () => {
  test('calls of any form, value and split run as written, and their markup is not kept', async () => {
    const { w, ran, replies, inPieces } = await noting()
    const parts = ['  x\n', '42', '\n', '```\n', '"}', '</tool_call>', '</parameter> ', '<think>', 'é\\']
    const nested = Object.values(FORMS).map((form) => `${form('note', { text: 'inner' })}\n`)
    const text = fc.array(fc.constantFrom(...parts, ...nested), { maxLength: 4 }).map((list) => `[${list.join('')}]`)
    const args = fc.record(
      { text, n: fc.integer(), on: fc.boolean(), list: fc.constant([1, 'b']) },
      { requiredKeys: [] },
    )
    const prose = fc.constantFrom('', 'I will look.', 'Now:\n\n', 'See `<tool_call>`.\n```\n<function=x>\n```\n')
    const property = fc.asyncProperty(
      fc.constantFrom(...Object.values(FORMS)),
      fc.array(args, { minLength: 1, maxLength: 3 }),
      prose,
      sizes,
      async (form, calls, before, split) => {
        ran.length = 0
        await w.run('Go.', [inPieces(before + calls.map((one) => form('note', one)).join('\n'), split), DONE])
        expect(ran).toEqual(calls)
        const texts = (await replies()).at(-2).filter(({ kind }) => kind !== 'call')
        expect(texts.map((block) => block.text).join('')).toBe(before)
      },
    )
    await fc.assert(property, { seed: 17, numRuns: 120, endOnFailure: true })
  }, 60_000)

  test.each([
    ['no closing tag', '<tool_call>\n{"name": "note", "arguments": {"n": 1}}', [{ n: 1 }]],
    [
      'a list',
      '<tool_call>[{"name":"note","arguments":{"n":1}}, {"name":"note","arguments":{}}]</tool_call>',
      [{ n: 1 }, {}],
    ],
    ['a raw line break', '<tool_call>{"name":"note","arguments":{"text":"a\nb"}}</tool_call>', [{ text: 'a\nb' }]],
    ['digits for a string', qwen('note', { text: '42', on: 'True' }), [{ text: '42', on: true }]],
    ['blank lines around a value', qwen('note', { text: '\n  a\n' }), [{ text: '\n  a\n' }]],
    ['an open last value', '<function=note>\n<parameter=text>\na\n</function>\n</tool_call>', [{ text: 'a' }]],
    ['a lone tag in a value', qwen('note', { text: 'grep <parameter=text> f' }), [{ text: 'grep <parameter=text> f' }]],
    ['thinking before it', `<think>\n${hermes('note', {})}\nNo.\n</think>\n\n${CALL}`, [{ text: 'a' }]],
    ...['｜｜DSML｜｜', '|DSML|', '｜DSML｜ ', '｜｜DSML｜｜ '].map((mark) => [
      `the mark "${mark}"`,
      dsml('calls')('note', { text: 'a', n: 1 }).replaceAll('｜DSML｜', mark),
      [{ text: 'a', n: 1 }],
    ]),
    [
      'fenced arguments',
      '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>note\n```json\n{"n":1}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>',
      [{ n: 1 }],
    ],
    ['a lead-in', `Let me note it: ${CALL}`, [{ text: 'a' }]],
    ['an indent', `Noting.\n  ${CALL}`, [{ text: 'a' }]],
    ['thinking left open', `<think>\nI will note it.\n${CALL}`, [{ text: 'a' }]],
  ])('a call with %s runs', async (_, text, expected) => {
    const { w, ran, replays } = await noting()
    expect(await w.run('Go.', [{ text }, DONE])).toMatchObject({ reason: 'completed', answer: 'Done.' })
    expect(ran).toEqual(expected)
    await replays()
  })

  test('a call that ends the reasoning of an empty reply runs, and is sent back once', async () => {
    const { w, ran } = await noting()
    await w.run('Go.', [
      { reasoning: `Perhaps\n${hermes('note', { n: 1 })}\nNo.\n${qwen('note', { n: 2 })}`, text: '\n' },
      DONE,
    ])
    expect(ran).toEqual([{ n: 2 }])
    expect(w.model.requests[1].body.toString()).not.toContain('<function=')
  })

  test.each([
    ['cut off', { text: '<tool_call>\n{"name": "note", "arguments": {"text": "a' }, 'INVALID_ARGUMENTS'],
    [
      'cut by the limit',
      { text: '<function=note>\n<parameter=n>\n1\n</parameter>\n', finish: 'length' },
      'INVALID_ARGUMENTS',
    ],
    ['in Python', { text: "<tool_call>{'name': 'note', 'arguments': {}}</tool_call>" }, 'INVALID_ARGUMENTS'],
    ['closed too early', { text: '<tool_call>{"name":"note","arguments":{}},"n":1}</tool_call>' }, 'INVALID_ARGUMENTS'],
    ['short of a tag', { text: qwen('note', { text: 'a', n: 1 }).replace('</parameter>\n', '') }, 'INVALID_ARGUMENTS'],
    ['for an unknown tool', { text: qwen('nope', {}) }, 'UNKNOWN_TOOL'],
  ])('the model hears of a call that is %s', async (_, reply, code) => {
    const { w, ran, replays } = await noting()
    await w.run('Go.', [reply, DONE])
    expect([ran, (await w.events('tool/result')).map(({ data }) => data.code)]).toEqual([[], [code]])
    await replays()
  })

  test('calls with no name are sent back three times, and then fail the turn', async () => {
    const { w, told, replays } = await noting()
    const texts = ['<tool_call>', '<tool_call>[]</tool_call>', '<｜DSML｜tool_calls>\n', '<tool_call>\n{"na']
    const result = await w.run(
      'Go.',
      texts.map((text) => ({ text })),
    )
    expect([result.code, (await told()).length]).toEqual(['CALL_UNREADABLE', 3])
    await replays()
  })

  test('quoted markup of any form and split is the answer, with no further request', async () => {
    const { w, ran, inPieces } = await noting()
    const quotings = [
      (markup) => `So:\n\`\`\`xml\n${markup}\n\`\`\``,
      (markup) => `\`\`\`\`\n\`\`\`\n${markup}\n\`\`\`\n\`\`\`\``,
      (markup) => `- ~~~\n${markup}`,
      (markup) => `It is \`${markup}\``,
      (markup) => markup.replace(/^/gm, '> '),
      (markup) => `So:\n\n${markup.replace(/^/gm, '    ')}`,
      (markup) => `It writes ${markup} to call.`,
      (markup) => `Tags, e.g. ${markup.replaceAll('\n', '')}`,
      () => '<tool_call> opens a call. [TOOL_CALLS] does too, and <function=NAME> names it. a < b',
    ]
    const forms = fc.constantFrom(...Object.values(FORMS))
    const property = fc.asyncProperty(forms, fc.constantFrom(...quotings), sizes, async (form, quote, split) => {
      const text = quote(form('note', { text: 'a' }))
      const before = w.model.requests.length
      expect((await w.run('Go.', [inPieces(text, split)])).answer).toBe(text)
      expect([ran, w.model.requests.length - before]).toEqual([[], 1])
    })
    await fc.assert(property, { seed: 17, numRuns: 200, endOnFailure: true })
  }, 60_000)

  test('markup runs nothing in reasoning, beside a native call, in a continued fence or in a side request', async () => {
    const asks = { name: 'asks', apply: (ctx) => ctx.commands.register({ name: 'ask', description: 'Asks.', run }) }
    async function run(_, { agent, signal }) {
      aside = (await agent.ask({ purpose: 'test', prompt: 'Sum up.', before: agent.state.seq, signal })).text
    }
    let aside: string
    const w = await world({ plugins: [asks] })
    await w.run('Go.', [{ reasoning: CALL, text: 'No.' }])
    await w.run('Go.', [{ text: CALL, calls: [{ name: 'glob', arguments: { pattern: '*' } }] }, DONE])
    await w.run('Go.', [{ text: '```\n', finish: 'length' }, { text: CALL }])
    await w.run('/ask', [{ text: CALL }])
    expect((await w.events('tool/call')).map(({ data }) => data.name)).toEqual(['glob'])
    const kept = (await w.events('assistant/message')).filter(({ data }) => data.blocks[0].text === CALL)
    expect([kept.length, aside, w.model.requests.length]).toEqual([3, CALL, 6])
  })

  test('markup is the answer of a model that has no tools', async () => {
    const w = await world({ allowedTools: [] })
    expect((await w.run('Go.', [{ text: CALL }])).answer).toBe(CALL)
  })

  test('a copy of markup from the prompt or a file does not run, and another call does', async () => {
    const { w, ran } = await noting()
    expect((await w.run(`Repeat: ${CALL}`, [{ text: CALL }])).answer).toBe(CALL)
    const stored = qwen('note', { text: 'one\ntwo' })
    w.write('f.txt', `Before.\n${stored}\n`)
    const read = { calls: [{ name: 'read', arguments: { file_path: 'f.txt' } }] }
    expect((await w.run('Show it.', [read, { text: `It says:\n${stored}` }])).answer).toContain(stored)
    await w.run('Go.', [{ text: qwen('note', { text: 'one' }) }, DONE])
    expect(ran).toEqual([{ text: 'one' }])
    expect(w.live.filter(({ type }) => type === 'notice')).toHaveLength(2)
  })

  test.each([
    `${CALL}\nThat is the form.`,
    `First\n${CALL}\nand then\n${CALL}`,
    `Like so: ${CALL}`,
    `A call looks like this, for example:\n\n${CALL}`,
    `I will not run it. It would have been:\n${CALL}`,
    '```json\n{"name": "note", "arguments": {}}\n```',
  ])('the model is told once of markup that may be meant either way (%#)', async (text) => {
    const { w, ran, told, replays } = await noting()
    expect(await w.run('Go.', [{ text }, { text }])).toMatchObject({ reason: 'completed', answer: text })
    expect([ran, (await told()).length]).toEqual([[], 1])
    await w.run('Go.', [{ text }, { text: CALL }, DONE])
    expect(ran).toEqual([{ text: 'a' }])
    await replays()
  })

  test.each([
    'Noting it now <tool_call>{"name": "note", "arguments": {}}</tool_call>',
    'I will note it.\n{"name": "note", "arguments": {}}',
  ])('a call that runs into the prose is asked for again, and never passes for an answer (%#)', async (text) => {
    const { w, ran } = await noting()
    expect(await w.run('Go.', Array(4).fill({ text }))).toMatchObject({ code: 'CALL_UNREADABLE' })
    await w.run('Go.', [{ text }, { text: CALL }, DONE])
    expect(ran).toEqual([{ text: 'a' }])
  })

  test('a copy with its keys in another order does not run', async () => {
    const { w, ran } = await noting()
    await w.run('Tidy: <tool_call>{"arguments": {"text": "a"}, "name": "note"}</tool_call>', [{ text: CALL }])
    expect([ran, w.model.requests.length]).toEqual([[], 1])
  })

  test('prose streams before the reply ends, and held markup counts as progress', async () => {
    const seen = []
    const apply = (ctx) =>
      ctx.on('llm/stream', async function* (_, next) {
        for await (const event of next()) {
          seen.push(event.text ?? event.type)
          yield event
        }
      })
    const { w } = await noting({ name: 'outer', before: ['text-calls'], apply })
    await w.run('Go.', [
      async (wire) => {
        wire.delta({ content: 'A <b> ok.\n<tool_call>' })
        await expect.poll(() => seen.slice(2)).toEqual(['A <b>', ' ok.\n', 'working', 'working', 'working'])
        wire.delta({ content: ' is a tag.' })
        wire.finish()
      },
    ])
    expect(seen.at(-3)).toBe('<tool_call> is a tag.')
  })
})

describe('think tags', () => {
  test('at any split, what they hold is reasoning and the rest is the answer', async () => {
    const { w, replies, replays, inPieces } = await noting()
    const cases = fc.constantFrom(
      ['<think>\nHm.\n</think>\n\nIt is 42.', '\nHm.\n', 'It is 42.'],
      [
        '\n<think>Is `</think>` a tag?</think>A <think> and </think>.',
        'Is `</think>` a tag?',
        'A <think> and </think>.',
      ],
      ['<think>Use `ls`</think>It is 42.', 'Use `ls`', 'It is 42.'],
      ['<think> the sum</think>42', ' the sum', '42'],
      ['<think></think>\n\n    code', '', '    code'],
      ['Six sevens.\n</think>\n\nIt is 42.', 'Six sevens.\n', 'It is 42.'],
      ['Six sevens.</think>It is 42.', 'Six sevens.', 'It is 42.'],
      ...[
        '`<think>` opens it.',
        '<think> opens it, and </think> ends it.',
        'It ends with </think> and then\nanswers.',
        'It ends with:\n</think>\nThen it answers.',
        '```\nHm.\n</think>\n```',
        'So.\n<think>\nHm.\n</think>\nYes.',
        '    <think>Hm.</think>',
        '<thi',
      ].map((text) => [text, '', text]),
    )
    const property = fc.asyncProperty(cases, sizes, async ([text, thought, answer], split) => {
      expect((await w.run('Go.', [inPieces(text, split)])).answer).toBe(answer)
      const reasoning = (await replies()).at(-1).filter((block) => block.kind === 'reasoning' && block.text)
      expect(reasoning).toEqual(thought ? [{ kind: 'reasoning', text: thought, replay: { field: 'tags' } }] : [])
    })
    await fc.assert(property, { seed: 17, numRuns: 150, endOnFailure: true })
    await replays()
  }, 60_000)

  test('a second block of thinking is no part of the answer', async () => {
    const { w, inPieces } = await noting()
    expect((await w.run('Go.', [inPieces('<think>a</think>\n<think>b</think>So.', [3])])).answer).toBe('So.')
  })

  test('once a template is seen to open the tag, its reasoning is no longer shown as text', async () => {
    const { w } = await noting()
    await w.run('Go.', [{ text: 'Hm.\n</think>\nOne.' }])
    w.live.length = 0
    await w.run('Go.', [{ text: 'Well.\n</think>\nTwo.' }])
    await w.run('Go.', [{ text: 'Three.' }])
    expect(w.live.map(({ kind, text }) => (kind === 'text' ? text : '')).join('')).toBe('Two.Three.')
  })

  test('thinking that is never closed is no answer, and a native call after it runs', async () => {
    const { w, ran, replies } = await noting()
    const calls = [{ name: 'note', arguments: { n: 1 } }]
    await w.run('Go.', [
      { text: '<think>Hm', calls },
      { text: 'So.</think>', calls },
      { text: '<think>So', finish: 'length' },
      DONE,
    ])
    const kinds = (await replies()).map((blocks) =>
      blocks
        .map(({ kind }) => kind)
        .sort()
        .join(),
    )
    expect([kinds, ran.length]).toEqual([['call,reasoning', 'call,reasoning', 'reasoning', 'text'], 2])
  })
})

describe('a reply that is JSON alone', () => {
  const call = '{"name": "write", "arguments": {"file_path": "made", "content": "x"}}'
  test.each([
    call,
    `\n<tool_response>\n${call}\n</tool_response>`,
    `<|python_tag|>${call.replace('arguments', 'parameters')}`,
  ])('%j is a call', async (text) => {
    const w = await world()
    expect(await w.run('Go.', [{ text }, { text: 'Done.' }])).toMatchObject({ answer: 'Done.' })
    expect([w.read('made'), w.model.requests[1].body.includes('{\\"name')]).toEqual(['x', false])
  })

  test.each([
    ['Go.', call.replace('write', 'other')],
    ['Go.', call.replace('{"name": "write",', '{"name": "write", "version": 1,')],
    ['Go.', `${call} is how it looks.`],
    ['Go.', '{"name": "write"}'],
    [`Format this: ${call}`, call],
  ])('after %j, %j is the answer', async (prompt, text) => {
    const w = await world()
    expect([(await w.run(prompt, [{ text }])).answer, w.exists('made')]).toEqual([text, false])
  })
})
