import { expect, test } from 'vitest'
import { referredTo } from '../../../src/core/protocol/json.ts'

const root = { $defs: { 'a/b': 1, 'a b': 2, '100%': 3, '~1': 4, list: [5] } }

test.each([
  ['#', root],
  ['#/$defs/a~1b', 1],
  ['#/%24defs/a%20b', 2],
  ['#/$defs/100%', 3],
  ['#/$defs/~01', 4],
  ['#/$defs/list/0', 5],
  ['#/$defs/constructor', undefined],
  ['#/$defs/a b/deeper', undefined],
  ['#anchor', undefined],
  ['other.json#/$defs/a b', undefined],
])('the reference %s names %j', (ref, expected) => {
  expect(referredTo(root, ref)).toBe(expected)
})
