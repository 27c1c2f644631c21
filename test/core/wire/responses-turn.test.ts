import { expect, test } from 'vitest'
import { verify } from '../../../src/index.ts'
import { world } from '../../support/world.ts'
import { startModel } from './chat-wire.ts'

type Item = Record<string, unknown>

async function responsesWorld(...script: Parameters<typeof startModel>) {
  const model = await startModel(...script)
  const providers = { acme: { protocol: 'openai-responses', baseUrl: model.url } }
  const w = await world({ config: { model: 'acme/gpt-5', providers } })
  w.write('a.txt', 'alpha')
  return { w, model, input: () => model.requests.at(-1)?.json.input as Item[] }
}

const read = { name: 'read', arguments: { file_path: 'a.txt' } }

test('a turn uses a tool, and its reasoning goes back after a resume', async () => {
  const { w, model, input } = await responsesWorld([
    { reasoning: 'I should read it.', text: 'Reading.', calls: [read] },
    { reasoning: 'It is short.', text: 'It says alpha.' },
    { text: 'Welcome.' },
  ])
  await w.run('What is in a.txt?', [])
  const { id } = await w.reopen()
  expect(await w.run('Thanks.', [])).toMatchObject({ answer: 'Welcome.' })

  expect(model.violations).toEqual([])
  expect(input().filter(({ role }) => role !== 'user')).toMatchObject([
    { type: 'reasoning' },
    { phase: 'commentary' },
    { type: 'function_call', name: 'read' },
    { type: 'function_call_output', output: expect.stringContaining('alpha') },
    { type: 'reasoning' },
    { phase: 'final_answer' },
  ])
  const [first = '', second = '', third = ''] = model.requests.map(({ body }) => body.toString().slice(0, -2))
  expect(second.startsWith(first) && third.startsWith(second)).toBe(true)
  expect(await verify(w.store, id)).toMatchObject({ ok: true })
})

test('commentary is no part of the answer unless nothing else is said, and still goes back', async () => {
  const saying = (texts: Record<string, string>) => (wire) => {
    const output = Object.entries(texts).map(([phase, text]) => ({
      ...{ type: 'message', id: `msg_${phase}`, role: 'assistant', status: 'completed', phase },
      content: [{ type: 'output_text', text }],
    }))
    wire.data({ type: 'response.completed', response: { status: 'completed', output } })
    wire.end()
  }
  const { w, input } = await responsesWorld([
    saying({ commentary: 'Let me think.', final_answer: '42' }),
    saying({ commentary: 'Only this.' }),
  ])
  expect(await w.run('Go.', [])).toMatchObject({ answer: '42' })
  expect(await w.run('More.', [])).toMatchObject({ answer: 'Only this.' })
  expect(input()).toContainEqual(expect.objectContaining({ phase: 'commentary', content: 'Let me think.' }))
})

test('the history stays valid after a repeated call id, a cut reply and a change of model', async () => {
  const repeated = { reasoning: 'Again.', calls: [{ ...read, id: 'same' }] }
  const { w, model } = await responsesWorld(
    (_, at) => [repeated, repeated, { reasoning: 'So', finish: 'max_output_tokens' }][at] ?? { text: 'Done.' },
  )
  await w.run('Go.', [])
  await w.run('Go on.', [])
  await w.reopen({ model: 'acme/o3' })
  expect(await w.run('And now?', [])).toMatchObject({ answer: 'Done.' })
  expect(model.requests.at(-1)?.json.model).toBe('o3')
  expect(model.violations).toEqual([])
})

test('the endpoint refuses reasoning that is bare, altered, or parted from its item', async () => {
  const { w, model, input } = await responsesWorld([{ reasoning: 'Hm.', text: 'One.' }, { text: 'Two.' }])
  await w.run('Go.', [])
  await w.run('Go on.', [])
  const [thought, answer] = input().filter(({ id }) => id)
  for (const items of [
    [{ ...thought, encrypted_content: null }, answer],
    [{ ...thought, encrypted_content: 'x' }, answer],
    [thought],
    [answer],
  ]) {
    const body = JSON.stringify({ model: 'gpt-5', stream: true, store: false, input: items })
    await (await fetch(`${model.url}/responses`, { method: 'POST', body })).text()
  }
  const faults = [/not found/, /not be verified/, /must follow/, /lacks its reasoning/]
  expect(model.violations).toEqual(faults.map((fault) => expect.stringMatching(fault)))
})
