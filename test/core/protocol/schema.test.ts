import fc from 'fast-check'
import { expect, test } from 'vitest'
import { deepFreeze, type JsonSchema } from '../../../src/core/protocol/json.ts'
import { checkSchema, describeProblems } from '../../../src/core/protocol/schema.ts'

const object = (properties: JsonSchema, ...required: string[]): JsonSchema => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
})
const text = { type: 'string' }
const read = object({ file_path: text, limit: { type: 'integer', minimum: 1 } }, 'file_path')
const shapes = {
  oneOf: [
    object({ kind: { const: 'circle' }, radius: { type: 'number' } }, 'kind', 'radius'),
    object({ kind: { const: 'text' }, body: text }, 'kind', 'body'),
  ],
}
const tree = {
  $ref: '#/$defs/node',
  $defs: { node: object({ name: text, children: { type: 'array', items: { $ref: '#/$defs/node' } } }) },
}
const said = (schema: JsonSchema, value: unknown): string =>
  describeProblems(checkSchema(deepFreeze(schema), deepFreeze(value)))

test.each<[string, JsonSchema, unknown]>([
  ['the value does not fit: Instance does not have required property "file_path"', read, { file_path: undefined }],
  ['limit does not fit: Instance type "string" is invalid. Expected "integer"', read, { file_path: 'a', limit: 'x' }],
  ['limti is not a known key (did you mean "limit"?)', read, { file_path: 'a', limti: 1 }],
  ['colour is not a known key (use one of: file_path, limit)', read, { file_path: 'a', colour: 1 }],
  ['__proto__ is not a known key', object({}), JSON.parse('{"__proto__":1}')],
  ['["a/b ~%é"] is not allowed', { properties: { 'a/b ~%é': false } }, { 'a/b ~%é': 1 }],
  ['the value does not fit: Instance does not match any of ["a","b"]', { enum: ['a', 'b'] }, 'secret'],
  ['children[0].nmae is not a known key', tree, { children: [{ nmae: 1 }] }],
  ['[1] is not allowed', { prefixItems: [text], items: false }, ['a', 'b']],
])('reports one problem per fault: %s', (message, schema, value) => {
  expect(said(schema, value)).toBe(message)
})

test('an undefined property is absent, known or not', () => {
  expect(checkSchema(read, { file_path: 'a', limit: undefined, other: undefined })).toEqual([])
})

test('a path holds indexes as numbers, and keys as strings', () => {
  const [problem] = checkSchema({ items: { additionalProperties: text } }, [{ 0: 1 }])
  expect(problem?.path).toEqual([0, '0'])
})

test('a value that is no JSON, or a broken schema, is a problem and not a crash', () => {
  expect(said({}, { size: 1n })).toContain('must be plain JSON')
  expect(said({ $ref: '#/nowhere' }, 1)).toContain('cannot be checked against its schema')
})

test('a long list of problems is cut short', () => {
  expect(said({ items: text }, Array(500).fill(1))).toMatch(/\[9\] does not fit[^;]*; and 490 more$/)
})

test('any JSON gets a specific answer', () => {
  const schemas = fc.constantFrom<JsonSchema>(read, shapes, tree, { additionalProperties: { anyOf: [shapes, text] } })
  const property = fc.property(schemas, fc.jsonValue(), (schema, value) => {
    const problems = checkSchema(schema, value)
    expect(describeProblems(problems)).not.toMatch(/its schema|undefined/)
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})

test('each of many bad keys is named once', () => {
  const value = { file_path: 'a', ...Object.fromEntries(Array.from({ length: 20_000 }, (_, n) => [`k${n}`, 1])) }
  const problems = checkSchema(read, value)
  expect(problems.map(({ path }) => path[0])).toEqual(Object.keys(value).slice(1))
})
