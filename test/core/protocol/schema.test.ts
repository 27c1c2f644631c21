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
  ['file_path is required; limit must be an integer', read, { limit: 0.5 }],
  ['file_path is required', read, { file_path: undefined }],
  ['limit must be at least 1', read, { file_path: 'a', limit: 0 }],
  ['limit must be an integer', read, { file_path: 'a', limit: Number.NaN }],
  ['limti is not a known key (did you mean "limit"?)', read, { file_path: 'a', limti: 1 }],
  ['file_path is required; path is not a known key (did you mean "file_path"?)', read, { path: 'a' }],
  ['colour is not a known key (use file_path or limit)', read, { file_path: 'a', colour: 1 }],
  ['__proto__ is not a known key', object({}), JSON.parse('{"__proto__":1}')],
  ['["a/b ~%é"] must be a string', { additionalProperties: text }, { 'a/b ~%é': 1 }],
  ['the value must be an object', read, undefined],
  ['the value must be "a", "b" or "c"', { type: 'string', enum: ['a', 'b', 'c'] }, 1],
  ['the value must be a string or null', { anyOf: [text, { type: 'null' }] }, 1],
  ['the value must be "auto" or a number', { anyOf: [{ type: 'number' }, { const: 'auto' }] }, 'x'],
  ['[1] must be a string', { anyOf: [text, { type: 'array', items: text }] }, ['a', 1]],
  ['radius must be a number', shapes, { kind: 'circle', radius: '1' }],
  ['kind must be "circle" or "text"', shapes, { kind: 'square' }],
  [
    'the value fits none of its allowed forms (a is required, or b is required)',
    { anyOf: [{ required: ['a'] }, { required: ['b'] }] },
    {},
  ],
  ['the value must fit exactly one of its allowed forms, but fits several', { oneOf: [text, { minLength: 1 }] }, 'a'],
  ['children[0].children[0].name must be a string', tree, { children: [{ children: [{ name: 1 }] }] }],
  ['anyOf must be a string', object({ anyOf: text }), { anyOf: 1 }],
  ['[1] is not allowed', { prefixItems: [text], items: false }, ['a', 'b']],
  ['[0] must be a string', { $schema: 'http://json-schema.org/draft-07/schema#', items: [text] }, [1]],
  ['b is required with a', { dependentRequired: { a: ['b'] } }, { a: 1 }],
  ['A is not a valid key: it must match /^[a-z]$/', { propertyNames: { pattern: '^[a-z]$' } }, { A: 1, b: 1 }],
  ['the value must have at least 1 item of the required kind', { contains: text }, [1, 2]],
  ['a must be a string', { allOf: [{ properties: { a: text } }], unevaluatedProperties: false }, { a: 1 }],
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
  expect(said({ items: text }, Array(500).fill(1))).toMatch(/\[9\] must be a string; and 490 more$/)
})

test('any JSON gets a specific answer, with each key named once', () => {
  const schemas = fc.constantFrom<JsonSchema>(read, shapes, tree, { additionalProperties: { anyOf: [shapes, text] } })
  const property = fc.property(schemas, fc.jsonValue(), (schema, value) => {
    const problems = checkSchema(schema, value)
    expect(new Set(problems.map(({ path }) => JSON.stringify(path))).size).toBe(problems.length)
    expect(describeProblems(problems)).not.toMatch(/its schema|undefined/)
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})

test.each([read, { propertyNames: { maxLength: 1 } }])('each of many bad keys is named once under %j', (schema) => {
  const value = { file_path: 'a', ...Object.fromEntries(Array.from({ length: 20_000 }, (_, n) => [`k${n}`, 1])) }
  const problems = checkSchema(schema, value).filter(({ path }) => path[0] !== 'file_path')
  expect(problems.map(({ path }) => path[0])).toEqual(Object.keys(value).slice(1))
})
