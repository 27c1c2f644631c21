import { describe, expect, test } from 'vitest'
import { cliWorld } from '../support/cli.ts'
import { GIF, PNG } from '../support/images.ts'

const read = (file_path: string) => ({ calls: [{ name: 'read', arguments: { file_path } }] })
const done = { text: 'Done.' }

async function seeing(...replies) {
  const w = await cliWorld()
  w.write(`${w.home}/config.yml`, 'plugins: [{ id: retry, config: { baseDelayMs: 1 } }]')
  w.write('a.png', PNG)
  w.write('b.gif', GIF)
  w.model.push(...replies)
  const last = () => w.model.requests.at(-1).body.toString()
  const isSound = async () => {
    expect(w.model.violations).toEqual([])
    for (const check of ['verify', 'replay']) expect(await w.cli(check, 'last')).toMatchObject({ code: 0 })
  }
  return { ...w, last, isSound, images: () => last().match(/(?<=data:image\/)\w+/g) ?? [] }
}

describe('images', () => {
  const bare = { status: 500, message: 'Internal error' }
  test.each([
    ['names images', [{ status: 400, message: 'Could not process image' }], ['png']],
    ['is a 500 that names images', [{ status: 500, message: 'image input is not supported' }], ['png']],
    ['names the model', [{ status: 400, message: 'This model only supports text input' }], ['png']],
    ['names the role', [{ status: 400, message: 'content of a tool message must be a string' }], ['png']],
    ['is a 403 over images', [{ status: 403, message: 'Image input is not allowed for your plan' }], ['png']],
    ['names nothing', [{ status: 400, message: 'Bad Request' }], ['png']],
    ['is a bare 500 that persists', [bare, bare, bare], ['png']],
    ['is a bare 500 that passes', [bare], ['png', 'gif']],
    ['is an overload', Array(3).fill({ status: 529, message: 'Overloaded' }), ['png', 'gif']],
    ['counts them', [{ status: 400, message: 'At most 1 image(s) may be provided in one request' }], ['gif']],
    ['is a 413', [{ status: 413 }], ['gif']],
    ['is a 413 twice', [{ status: 413 }, { status: 413 }], []],
  ])('after a refusal that %s, the likeliest are left out', async (_, refusals, kept) => {
    const w = await seeing(read('a.png'), read('b.gif'), ...refusals, done, done)
    expect(await w.cli('run', 'Look.')).toMatchObject({ code: 0, stdout: 'Done.\n' })
    expect((await w.cli('run', '-c', 'Go on.')).code).toBe(0)
    expect([w.images(), w.last().match(/1 image left out/g)?.length ?? 0]).toEqual([kept, 2 - kept.length])
    await w.isSound()
  })

  test('one that the user attached is left out too, and `why` says by whom', async () => {
    const w = await seeing({ status: 400, message: 'Invalid content' }, done)
    expect(await w.cli('run', 'Look at @a.png')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('without 1 image'),
    })
    const { parts } = JSON.parse((await w.cli('why', 'last', '2', '--json', '--grep', 'image left out')).stdout)
    expect([w.images(), parts]).toMatchObject([[], [{ source: 'plugin:refusals' }]])
    await w.isSound()
  })

  test('stay when the refusal is of something else', async () => {
    const w = await seeing(read('a.png'), { status: 400, message: 'Range of max_tokens should be [1, 8192]' }, done)
    expect((await w.cli('run', 'Look.')).code).toBe(1)
    expect([(await w.cli('run', '-c')).code, w.images()]).toEqual([0, ['png']])
  })
})

test('a 413 over text shortens that request, and later ones may grow as before', async () => {
  const w = await seeing(read('a.txt'), { status: 413 }, read('a.txt'), read('b.txt'), read('c.txt'), done)
  for (const name of 'abc') w.write(`${name}.txt`, `${name} line of text\n`.repeat(900))
  expect((await w.cli('run', 'Read.')).code).toBe(0)
  expect((await w.events()).filter(({ type }) => type.startsWith('compaction/'))).toHaveLength(1)
  await w.isSound()
})

describe.each([
  ['in its reply', { text: 'The kumquat', finish: 'content_filter' }],
  ['by a filter', { status: 400, message: 'Content Exists Risk' }],
])('what a provider declines %s', (_, refusal) => {
  test('is not sent again with the next prompt, and the rest is', async () => {
    const w = await seeing(done, refusal, { status: 402 }, done)
    await w.cli('run', 'First.')
    expect(await w.cli('run', '-c', 'Peel a kumquat.')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('REFUSED'),
    })
    await w.cli('run', '-c', 'Third.')
    expect((await w.cli('run', '-c', 'Fourth.')).code).toBe(0)
    expect(w.last()).toMatch(/The workspace is.*First\..*Left out.*Third\..*Fourth\./s)
    expect(w.last()).not.toContain('kumquat')
    await w.isSound()
  })

  test("is left out of a tool's result, and the task goes on", async () => {
    const w = await seeing(read('a.txt'), refusal, done)
    w.write('a.txt', 'kumquat')
    await w.cli('run', 'Read it.')
    expect((await w.cli('run', '-c')).code).toBe(0)
    expect([w.last().includes('Read it.'), w.last().includes('kumquat')]).toEqual([true, false])
    await w.isSound()
  })

  test('goes to another model as it was', async () => {
    const w = await seeing(refusal, done)
    await w.cli('run', 'Peel a kumquat.')
    await w.cli('run', '-c', '-m', 'deepseek/deepseek-v4-pro')
    expect(w.last()).toContain('Peel a kumquat.')
  })
})

test('a model that refuses the effort off gets the next that it takes, from then on', async () => {
  const refused = { status: 400, message: 'Reasoning is mandatory for this endpoint and cannot be disabled.' }
  const w = await seeing(refused, refused, done, done, done)
  expect((await w.cli('run', '--effort', 'off', 'Go.')).code).toBe(0)
  await w.cli('run', '-c', 'Go on.')
  await w.cli('run', '-c', '--effort', 'high', 'Think.')
  const asked = w.model.requests.map(({ json }) => json.reasoning_effort ?? json.thinking.type)
  expect(asked).toEqual(['disabled', 'low', 'enabled', 'enabled', 'high'])
  await w.isSound()
})
