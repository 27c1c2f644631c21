import fc from 'fast-check'
import { expect, test } from 'vitest'
import { asLogged } from '../../../src/core/protocol/json.ts'

test('what is kept in memory is exactly what a reader of the log gets', () => {
  const anything = fc.anything({
    withDate: true,
    withMap: true,
    withBoxedValues: true,
    withNullPrototype: true,
    withSparseArray: true,
  })
  fc.assert(
    fc.property(anything, (value) => {
      const logged = asLogged({ value })
      expect(logged).toStrictEqual(JSON.parse(JSON.stringify(logged)))
      expect(JSON.stringify(logged)).toBe(JSON.stringify({ value }))
      expect(Object.isFrozen(logged.value)).toBe(true)
    }),
    { seed: 3, numRuns: 300 },
  )
})
