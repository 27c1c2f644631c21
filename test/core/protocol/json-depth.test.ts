import fc from 'fast-check'
import { expect, test } from 'vitest'
import { nestsDeeperThan, readJson } from '../../../src/core/protocol/json.ts'
import { textNestsDeeperThan } from '../../../src/core/protocol/json-depth.ts'

test('the depth of a text is that of its value, whatever its strings hold', () => {
  const stringUnit = fc.constantFrom('"', '\\', '[', ']', '{', '}', 'a')
  const agree = fc.property(fc.jsonValue({ stringUnit, depthSize: 'large' }), fc.nat(4), (value, limit) => {
    expect(textNestsDeeperThan(JSON.stringify(value), limit)).toBe(nestsDeeperThan(value, limit))
  })
  fc.assert(agree, { seed: 1, numRuns: 500 })
})

test('foreign JSON gives its value, or a fault that quotes nothing', () => {
  expect(readJson('[[1]]', 2)).toEqual({ value: [[1]] })
  expect(readJson('[[[[[', 2)).toEqual({ fault: 'nests more than 2 levels deep, which is the limit' })
  expect(readJson('{made-up-key')).toEqual({ fault: 'is not JSON', cause: expect.any(SyntaxError) })
})
