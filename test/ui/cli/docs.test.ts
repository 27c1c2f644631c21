import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import * as api from '../../../src/api.ts'
import { cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'

const project = (path: string) => fileURLToPath(new URL(`../../../${path}`, import.meta.url))
const firstExample = (page: string) => fs.readFileSync(project(page), 'utf8').match(/```js\n([\s\S]*?)```/)[1]

/** Runs the library page's examples with these numbers as one program. */
async function runExamples(numbers: number[], replies: object[] = []) {
  const w = await cliWorld()
  fs.mkdirSync(w.path('node_modules'))
  fs.symlinkSync(project(''), w.path('node_modules/reprise-harness'))
  fs.symlinkSync(project('node_modules/zod'), w.path('node_modules/zod'))
  w.write('AGENTS.md', 'Use tabs.')
  w.model.push(...replies)
  const blocks = [...fs.readFileSync(project('docs/reference/library.md'), 'utf8').matchAll(/```js\n(.*?)```/gs)]
  const text = numbers
    .map((n) => blocks[n][1])
    .reduce((first, next) => first.replace(/(?=await agent.close)/, () => next))
  const { stdout, stderr } = await w.start([w.write('example.mjs', text)], { command: [process.execPath] }).done
  expect(stderr).toBe('')
  return { stdout, requests: w.model.requests }
}

test("the library page's first example is ten lines, and its model sees only what they say", async () => {
  const usage = { input: 1000, output: 10 }
  const replies = [{ ...callTo('stock', { fruit: 'pears' }), usage }, { text: 'Twelve.', usage }, { text: 'Three.' }]
  const { stdout, requests } = await runExamples([0, 1], replies)
  expect(firstExample('docs/reference/library.md').trimEnd().split('\n')).toHaveLength(10)
  expect(stdout).toMatch(/^Twelve\. 20 0\.000\d+\nThree\.\ncompleted\n$/)
  expect(requests[0].json.tools.map((tool) => tool.function.name)).toEqual(['stock'])
  expect(requests[0].json.messages).toEqual([
    { role: 'system', content: 'You answer for a fruit shop.' },
    { role: 'user', content: 'How many crates of pears are left?' },
  ])
  expect(requests[1].json.messages.at(-1).content).toBe('12')
})

test("the library page's scripted example runs as written", async () => {
  expect((await runExamples([2])).stdout).toBe('add 5\ncompleted It is 5.\n')
})

test("the plugin page's example runs as written", async () => {
  const w = await cliWorld()
  w.model.push(callTo('ping'), callTo('read', { file_path: 'x' }), { text: 'Done.' })
  await w.cli('run', '--plugin', w.write('example.mjs', firstExample('docs/reference/plugins.md')), 'Go.')
  const results = (await w.events()).filter(({ type }) => type === 'tool/result')
  expect(results.map(({ data }) => data.content)).toEqual(['pong', 'Denied: x is frozen'])
})

test("the plugin page's example of helpers reads a folder of its own, and rewrites replies", async () => {
  const w = await cliWorld()
  const [, example] = /## Helpers.*?```js\n(.*?)```/s.exec(
    fs.readFileSync(project('docs/reference/plugins.md'), 'utf8'),
  )
  w.write('.reprise/recipes/soup.md', 'Cook $1.')
  w.model.push({ text: 'a\r\nb' })
  await w.cli('run', '--plugin', w.write('recipes.mjs', example), '/soup leeks')
  const last = async (type: string) => (await w.events()).findLast((event) => event.type === type).data
  expect(await last('user/message')).toMatchObject({ content: 'Cook leeks.' })
  expect(await last('assistant/message')).toMatchObject({ blocks: [{ text: 'a\nb' }] })
})

test('the helpers in the tables of the plugin guide are exactly what the plugin API exports', () => {
  const guide = fs.readFileSync(project('docs/reference/plugins.md'), 'utf8')
  const [, helpers, programs] = /## Helpers(.*?)## Commands and programs(.*?)## Codecs/s.exec(guide)
  const column = (text: string, at: number) => (text.match(/^\|.*/gm) ?? []).map((row) => row.split('|')[at])
  const listed = [...column(helpers, 2), ...column(programs, 1)].join().match(/(?<=`(?:await )?)\w+(?=[`(])/g)
  expect(listed.toSorted()).toEqual(Object.keys(api).sort())
})
