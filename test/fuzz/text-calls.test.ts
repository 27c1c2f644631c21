import fc from 'fast-check'
import { expect, test } from 'vitest'
import { judge } from '../../src/plugins/habits/verdict.ts'
import { FORMS } from '../support/call-forms.ts'
import { fuzzRuns } from '../support/fuzz.ts'

const schema = { type: 'object', properties: { text: { type: 'string' }, n: { type: 'integer' } } }
const verdictOn = (text: string, isCut = false) =>
  judge(text, { history: undefined, isCut, schemaOf: (name) => (name === 'note' ? schema : undefined) })
const form = fc.constantFrom(...Object.values(FORMS))
const args = fc.record({ text: fc.string(), n: fc.integer() }, { requiredKeys: [] })
const call = fc.tuple(form, args).map(([write, given]) => write('note', given))

test('a call in any form is read with the arguments that were written', () => {
  const property = fc.property(form, args, (write, given) => {
    const { calls } = verdictOn(write('note', given)) as { calls }
    expect(calls.map((each) => [each.name, JSON.parse(each.arguments)])).toEqual([['note', given]])
  })
  fc.assert(property, fuzzRuns(200))
})

test('spliced markup gives a verdict, and no call that is not written where it says', () => {
  const piece = fc
    .tuple(call, fc.nat(200), fc.nat(200))
    .map(([text, from, length]) => text.slice(from % text.length).slice(0, length))
  const sign = fc.constantFrom(...'{}[]"\\<>\n`', '__proto__', 'null')
  const text = fc.array(fc.oneof(call, piece, sign), { maxLength: 5 }).map((parts) => parts.join(''))
  const damaged = fc
    .tuple(call, fc.nat(200), fc.nat(8), text)
    .map(([whole, at, length, inner]) => whole.slice(0, at) + inner + whole.slice(at + length))
  const property = fc.property(fc.oneof(text, damaged), fc.boolean(), (text, isCut) => {
    const verdict = verdictOn(text, isCut)
    if (verdict.kind !== 'calls') return
    expect(verdict.calls).not.toEqual([])
    for (const { name, markup } of verdict.calls) {
      expect(name).not.toBe('')
      expect(text.slice(verdict.start)).toContain(markup)
    }
  })
  fc.assert(property, fuzzRuns(300))
})

test('nothing in a code fence is a call', () => {
  const property = fc.property(fc.array(call, { maxLength: 3 }), fc.constantFrom('', '\n~~~~'), (calls, end) => {
    expect(verdictOn(`So:\n~~~~\n${calls.join('\n')}${end}`).kind).toBe('quoted')
  })
  fc.assert(property, fuzzRuns(100))
})
