import fc from 'fast-check'
import { expect, test } from 'vitest'
import { ToolError } from '../../src/api.ts'
import { applyHunks, parsePatch } from '../../src/plugins/files/patch-format.ts'
import { fuzzRuns } from '../support/fuzz.ts'

const LINES = ['a', 'b', ' a', 'a ', '', '“c”', '"c"', '$&', '@@', '*** End Patch', '\ud800']
const line = fc.constantFrom(...LINES)
const file = fc.array(line, { maxLength: 10 })
const signed = fc.tuple(fc.constantFrom(' ', '-', '+', '+', '@@ '), line).map((parts) => parts.join(''))
const marker = fc.constantFrom('', '@@', '@@ -1,2 +3 @@', '*** End of File', '*** Move to: b', '*** Add File: c', '```')
const wrapped = (lines: string[]) => ['*** Begin Patch', '*** Update File: a', ...lines, '*** End Patch'].join('\n')
const refusal = (error) => void expect(error).toBeInstanceOf(ToolError)

test('any patch is refused with a reason, or adds and removes as many lines as it says', async () => {
  const lines = fc.array(fc.oneof({ arbitrary: signed, weight: 8 }, marker, fc.string()), { maxLength: 6 })
  const property = fc.asyncProperty(file, fc.constantFrom('\n', '\r\n'), lines, async (old, ending, lines) => {
    const apply = async () => {
      const [{ hunks }] = parsePatch(wrapped(lines))
      return { hunks, text: await applyHunks(old.map((each) => each + ending).join(''), hunks, 'a') }
    }
    const applied = await apply().catch(refusal)
    if (!applied) return
    const count = (sign: string) => applied.hunks.flatMap((hunk) => hunk.lines).filter(([s]) => s === sign).length
    const now = applied.text.split(old.length > 0 ? ending : '\n')
    expect([now.length - 1, now.at(-1)]).toEqual([old.length + count('+') - count('-'), ''])
  })
  await fc.assert(property, fuzzRuns(300))
})

test('a hunk with any amount of context changes the line that was meant, or is refused as ambiguous', async () => {
  const property = fc.asyncProperty(file, line, file, fc.nat(3), async (above, old, below, width) => {
    const context = (lines: string[]) => lines.map((each) => ` ${each}`)
    const [before, after] = [above.slice(Math.max(above.length - width, 0)), below.slice(0, width)]
    const [{ hunks }] = parsePatch(wrapped(['@@', ...context(before), `-${old}`, '+new', ...context(after)]))
    const text = (middle: string) => `${[...above, middle, ...below].join('\n')}\n`
    expect([text('new'), 'AMBIGUOUS_MATCH']).toContain(
      await applyHunks(text(old), hunks, 'a').catch(({ code }) => code),
    )
  })
  await fc.assert(property, fuzzRuns(300))
})
