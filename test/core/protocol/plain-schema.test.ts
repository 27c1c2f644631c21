import fc from 'fast-check'
import { expect, test } from 'vitest'
import { plainCheck } from '../../../src/core/protocol/plain-schema.ts'
import { checkSchema } from '../../../src/core/protocol/schema.ts'

test('the quick check says yes only where the full one does', () => {
  const some = (fields) => fc.record(fields, { requiredKeys: ['type'], noNullPrototype: true })
  const key = fc.constantFrom('a', 'b', 'toString')
  const type = fc.constantFrom('string', 'integer', 'number', 'boolean', 'null', 'array', ['string', 'null'])
  const leaf = some({ type, minimum: fc.nat(2), minLength: fc.nat(2), maximum: fc.constantFrom(undefined, 0) })
  const list = some({ type: fc.constant('array'), items: leaf, minItems: fc.constantFrom(undefined, 2) })
  const schema = some({
    type: fc.constant('object'),
    properties: fc.dictionary(key, fc.oneof(leaf, list)),
    required: fc.uniqueArray(key, { maxLength: 1 }),
    additionalProperties: fc.boolean(),
  })
  const scalar = fc.constantFrom('', 'x', 0, 1, 1.5, true, null, undefined, Number.NaN)
  const value = fc.dictionary(key, fc.oneof(scalar, fc.array(scalar, { maxLength: 2 })), {
    maxKeys: 2,
    noNullPrototype: true,
  })
  let agreed = 0
  fc.assert(
    fc.property(schema, value, (given, checked) => {
      const plain = JSON.parse(JSON.stringify(given))
      if (!plainCheck(plain)?.(checked)) return
      agreed += Object.keys(checked).length
      expect(checkSchema(plain, checked)).toEqual([])
    }),
    { seed: 9, numRuns: 20_000 },
  )
  expect(agreed).toBeGreaterThan(100)
})
