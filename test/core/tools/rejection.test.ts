import fs from 'node:fs'
import { expect, test } from 'vitest'
import { assertReplays } from '../../../src/measure/testing/index.ts'
import { toolPlugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

const write = (file_path: string): [string, object] => ['write', { file_path, content: 'x' }]
const SKIPPED = { code: 'ABORTED', content: expect.stringContaining('the user rejected an earlier one') }

/** A world in which writing `ask-*` asks, and a person rejects `ask-no`. */
async function attended(options = {}) {
  const w = await world({ mode: 'auto', rules: { ask: ['write(ask-*)'], deny: ['write(denied)'] }, ...options })
  const asked: unknown[] = []
  const thinking = { until: Promise.resolve() }
  w.harness.on('approval/request', async ({ call }) => {
    asked.push(call.arguments.file_path)
    await thinking.until
    return { answer: call.arguments.file_path === 'ask-no' ? 'reject' : 'once' }
  })
  return { w, asked, thinking, files: () => fs.readdirSync(w.cwd).sort() }
}

test('the calls after a rejected one do not run and are not asked about, and that replays', async () => {
  const { w, asked, files } = await attended()
  const results = await w.calls(write('first'), write('ask-no'), write('free'), write('ask-yes'), [
    'glob',
    { pattern: '*' },
  ])
  expect(results).toMatchObject([{ isError: false }, { code: 'DENIED' }, SKIPPED, SKIPPED, SKIPPED])
  expect([asked, files()]).toEqual([['ask-no'], ['first']])
  expect(await w.call(...write('free'))).toMatchObject({ isError: false })
  await assertReplays((await w.session()).id, { home: w.home, env: { HOME: w.root } })
})

test('a call does not overtake one that has yet to be asked about', async () => {
  const { w, files } = await attended()
  w.write('ask-no', 'old')
  const results = await w.calls(['read', { file_path: 'ask-no' }], write('ask-no'), write('free'))
  expect([results[2], files()]).toMatchObject([SKIPPED, ['ask-no']])
})

test('a denial by a rule, a bad call and a question that nobody hears stop no other call', async () => {
  const { w, files } = await attended()
  await w.calls(write('denied'), ['nope', {}], write('ask-yes'), write('free'))
  expect(files()).toEqual(['ask-yes', 'free'])
  const alone = await world({ mode: 'auto', rules: { ask: ['write(ask-*)'] } })
  expect(await alone.calls(write('ask-no'), write('free'))).toMatchObject([{ code: 'DENIED' }, { isError: false }])
})

test('calls that need no answer still run side by side', async () => {
  let arrive = () => {}
  const met = new Promise<void>((resolve) => (arrive = resolve))
  const { w } = await attended({ plugins: [toolPlugin('meet', { execute: ({ last }) => (last ? arrive() : met) })] })
  expect(await w.calls(['meet', {}], ['meet', { last: true }])).toMatchObject([{ isError: false }, { isError: false }])
})

test('a kill just after the rejection does not let the later calls run', async () => {
  const { w, asked, files } = await attended()
  await w.calls(write('ask-no'), write('free'), write('ask-yes'))
  const session = await w.session()
  await session.close()
  const file = await w.harness.store.locate(session.id)
  const log = fs.readFileSync(file, 'utf8')
  fs.writeFileSync(file, log.slice(0, log.indexOf('\n', log.indexOf('"approval/decided"')) + 1))
  w.model.push({ text: 'Done.' })
  await (await w.harness.resume(session.id)).run()
  expect(await w.events('tool/result')).toHaveLength(3)
  expect([asked, files()]).toEqual([['ask-no'], []])
})

test('a rejection in a program stops the calls queued behind it and the rest of the message, but not its recovery', async () => {
  const { w, files, thinking } = await attended({ tools: 'both' })
  // A program's calls come from its thread one by one, and an answer that takes no time can come between them.
  const queued = new Promise<void>((resolve) => {
    w.harness.on('session/event', ({ type, data }) => {
      if (type === 'tool/call' && data.arguments.file_path === 'queued') resolve()
    })
  })
  thinking.until = queued
  const code = `const put = (file_path) => tools.write({ file_path, content: 'x' })
    await Promise.allSettled([put('ask-no'), put('queued')])
    await put('instead')`
  const results = await w.calls(['run_code', { code }], write('free'))
  expect([results[1], files()]).toMatchObject([SKIPPED, ['instead']])
})
