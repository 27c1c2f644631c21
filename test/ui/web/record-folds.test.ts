import { expect, it } from 'vitest'
import { stats } from '../../../src/history/stats.ts'
import { diffLines, lineCounts, linesToApprove } from '../../../src/ui/view/diff.ts'
import { thinned } from '../../../web/charts/geometry.ts'
import { cachePlot, costPlots } from '../../../web/charts/plots.ts'
import { draftOf, settingsOf, shapeOf } from '../../../web/plugins/draft.ts'
import { calling, talk } from '../../support/conversation.ts'

it('numbers the lines of a diff that is cut short, and takes none of them for a header', () => {
  const patch = 'diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -4,9 +4,9 @@\n same\n--- old\n+++ new\n[cut]'
  expect(diffLines(patch).slice(1)).toEqual([
    { kind: 'same', text: 'same', before: 4, after: 4 },
    { kind: 'removed', text: '-- old', before: 5 },
    { kind: 'added', text: '++ new', after: 5 },
    { kind: 'note', text: '[cut]' },
  ])
  expect(lineCounts(patch)).toEqual({ added: 1, removed: 1 })
})

it('keeps the peak when it thins thousands of columns', () => {
  const kept = thinned(
    Array.from({ length: 9000 }, (_, index) => [index === 4321 ? 99 : 1]),
    300,
  )
  expect(kept).toHaveLength(300)
  expect(kept).toContainEqual([99])
})

it('charts an unknown price or usage as unknown, not as zero', () => {
  const usage = { input: 10, output: 1 }
  const requests = [{ usage, model: 'm' }, { usage, cost: 2 }, {}, { usage, cost: 1 }].map((each, n) => ({
    ...each,
    n,
  }))
  const [each, sums] = costPlots({ requests, subagents: [], tools: [], total: { unpriced: 2 } })
  expect(each.columns).toEqual([undefined, [2], undefined, [1]])
  expect(sums.columns).toEqual([undefined, [2], [2], [3]])
  expect(each.absence(requests[0])).toBe('The price of m is unknown.')
  expect(cachePlot(requests).columns[2]).toBeUndefined()
})

const schema = {
  properties: {
    on: { type: 'boolean', default: true },
    level: { enum: ['low', 2] },
    name: { type: 'string' },
    limits: { properties: { max: { type: 'number' } } },
    rules: { type: 'array', items: { properties: { path: { type: 'string' } } } },
    headers: { type: 'object' },
  },
}

it.each([
  {},
  { on: false, level: 2, name: 'x', limits: { max: 0 }, rules: [{ path: 'a' }], headers: { a: 'b' } },
  { rules: [], name: '' },
  { name: 'two\nlines', limits: { unlisted: 1 }, on: 'wrong' },
])('gives back settings that were not edited: %j', (settings) => {
  const shape = shapeOf(schema, settings)
  expect(settingsOf(shape, draftOf(shape, settings))).toEqual(settings)
})

it('names the field that holds no number or no JSON', () => {
  expect(() => settingsOf(shapeOf(schema), { limits: { max: 'ten' } })).toThrow('"limits.max" must be a number')
  expect(() => settingsOf(shapeOf(schema), { headers: '{' })).toThrow('"headers" is not valid JSON')
})

it("charts a subagent's cost, and a cache miss at the retry that paid for it, as stats has them", async () => {
  const t = await talk()
  const task = calling('subagent', { prompt: 'Look.' })
  await t.say('Go.', task, { text: 'Seen.' }, { text: 'Done.' })
  t.c.configure({ model: `${t.c.status.model}-other` })
  await t.say('Again.', { status: 500, headers: { 'retry-after': '0' } }, { text: 'Done again.' })
  await t.c.close()
  const report = await stats(t.store, t.c.status.id, async () => 1)
  const [each, sums] = costPlots(report)
  expect(each.columns).toEqual([[1, 1], [1, 0], undefined, [1, 0]])
  expect([sums.columns.at(-1), report.total.cost]).toEqual([[4], 4])
  expect([...cachePlot(report.requests).marks.notes.keys()]).toEqual([3])
})

it("names each file's fate in an approval, counts blank lines, and hides no line that looks like a header", () => {
  const patch = '--- x\n+++ y\n@@ -1 +1,4 @@\n+\n+\n+\n--- old\n+++ new\n--- z\n+++ /dev/null\n'
  expect(linesToApprove(patch).map(({ kind, text }) => `${kind} ${text}`)).toEqual([
    'file x → y',
    'hunk @@ -1 +1,4 @@',
    'note [3 blank lines]',
    'removed -- old',
    'added ++ new',
    'file z (deleted)',
  ])
})
