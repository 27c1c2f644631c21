import fc from 'fast-check'
import { expect, test } from 'vitest'
import { prefixes, toolNames } from '../../src/plugins/mcp/names.ts'
import { adaptInput } from '../../src/plugins/mcp/schemas.ts'

test('names are legal, distinct, and the same in any order', () => {
  const name = fc.string({ unit: fc.constantFrom('a', '_', '.', '-', 'é', 'long'.repeat(8)), maxLength: 4 })
  const all = (servers: string[], tools: string[]) =>
    [...prefixes(servers)]
      .flatMap(([server, prefix]) => [...toolNames(prefix, tools)].map(([tool, full]) => `${full} ${server} ${tool}`))
      .sort()
  fc.assert(
    fc.property(fc.uniqueArray(name), fc.uniqueArray(name), (servers, tools) => {
      const names = all(servers, tools).map((line) => line.split(' ')[0])
      expect(names.filter((full) => !/^mcp__[\w-]{1,59}$/.test(full))).toEqual([])
      expect(new Set(names).size).toBe(servers.length * tools.length)
      expect(all(servers.toReversed(), tools.toReversed())).toEqual(all(servers, tools))
    }),
    { seed: 1 },
  )
})

const string = { type: 'string' }
const needs = (...keys: string[]) => ({
  properties: Object.fromEntries(keys.map((key) => [key, string])),
  required: keys,
})

test.each([
  ['nothing', undefined, { properties: {}, additionalProperties: true }],
  ['anyOf', { anyOf: [needs('a', 'b'), needs('a'), { type: 'null' }] }, { ...needs('a', 'b'), required: ['a'] }],
  ['allOf', { allOf: [needs('a'), needs('b')] }, needs('a', 'b')],
  ['$ref', { $ref: '#/$defs/x', $defs: { x: needs('a') } }, { ...needs('a'), $defs: { x: needs('a') } }],
  [
    'a tagged oneOf',
    { oneOf: [1, 2].map((n) => ({ properties: { k: { const: n } } })) },
    { properties: { k: { anyOf: [{ const: 1 }, { const: 2 }] } } },
  ],
  [
    'malformed keywords',
    { properties: { a: { type: 'array', required: true }, b: { $ref: '#/gone', type: 'any', pattern: '(?P<x>)' } } },
    { properties: { a: { type: 'array', items: {} }, b: {} } },
  ],
])('%s becomes a plain object schema', (_, schema, adapted) => {
  expect(adaptInput(schema)).toEqual({ type: 'object', ...adapted })
})

test.each([{ type: 'array' }, { $ref: '#' }, { $ref: '#/gone' }, 'text'])('%j is hopeless', (schema) => {
  expect(() => adaptInput(schema)).toThrow(/not an object/)
})
