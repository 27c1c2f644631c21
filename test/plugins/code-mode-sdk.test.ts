import { spawnSync } from 'node:child_process'
import { resolve } from 'node:path'
import { expect, test } from 'vitest'
import type { Offer } from '../../src/api.ts'
import { declarations, sdkSection } from '../../src/plugins/code-mode/sdk.ts'
import { world } from '../support/world.ts'

const awkward = {
  name: 'odd-name',
  description: 'Matches **/*.ts */ export {}\n```',
  parameters: {
    type: 'object',
    properties: {
      'a b': { enum: ['x', 1, null], description: 'Either */ one' },
      tree: { $ref: '#/$defs/a~1node' },
      loop: { $ref: '#/$defs/loop' },
      self: { $ref: '#' },
      lost: { $ref: 'other.json' },
      list: { type: 'array', items: { anyOf: [{ type: 'string' }, { type: ['integer', 'null'] }] } },
      pair: { prefixItems: [{ type: 'string' }, { type: ['number', 'null'] }], items: false, minItems: 1 },
      both: {
        allOf: [{ properties: { a: { const: 1 } } }, { properties: { b: { type: 'boolean' } }, required: ['b'] }],
      },
      map: { type: 'object', additionalProperties: { type: 'number' } },
      open: { type: 'object', properties: { a: { type: 'string' } }, additionalProperties: { type: 'number' } },
    },
    required: ['a b'],
    $defs: {
      'a/node': { type: 'object', properties: { children: { type: 'array', items: { $ref: '#/$defs/a~1node' } } } },
      loop: { anyOf: [{ $ref: '#/$defs/loop' }, { type: 'string' }] },
    },
  },
  execute: () => '',
}

async function offerIn(tools: Offer['presentation']) {
  const offers: Offer[] = []
  function apply(ctx): void {
    ctx.tools.register(awkward)
    ctx.tools.register({ ...awkward, name: 'new' })
    ctx.tools.register({ ...awkward, name: 'later', deferred: true })
    ctx.prompt.section({ id: 'spy', text: (given) => void offers.push(given) })
  }
  const w = await world({ tools, plugins: [{ name: 'awkward', apply }] })
  await w.run('Go.')
  return { w, offer: offers[0], request: JSON.stringify(w.model.requests[0]) }
}

test('the SDK compiles, and tells right calls from wrong ones', async () => {
  const { w, offer } = await offerIn('code')
  const file = w.write(
    'program.ts',
    `${declarations(offer)}
    async function program() {
      const status: number | null = (await tools.bash({ command: 'true' })).exitCode
      await tools.new({ 'a b': 1, tree: { children: [{}] }, list: ['a', null], pair: ['a'], both: { a: 1, b: true } })
      // @ts-expect-error
      await tools['odd-name']({ 'a b': 'y' })
      // @ts-expect-error
      await tools.new({ 'a b': 1, tree: { children: [{ children: 1 }] } })
      // @ts-expect-error
      await tools.new({ 'a b': 1, map: { a: 'x' } })
      // @ts-expect-error
      await tools.later({ 'a b': 1 })
      // @ts-expect-error
      await tools.run_code({ code: '' })
    }`,
  )
  const tsc = [resolve('node_modules/typescript/bin/tsc'), '--strict', '--noEmit', '--lib', 'es2020', file]
  expect(spawnSync(process.execPath, tsc, { cwd: w.cwd, encoding: 'utf8' })).toMatchObject({ stdout: '', status: 0 })
})

test('the SDK is the same each time, absent in native, and repeats no description in both', async () => {
  const [code, again, both] = [await offerIn('code'), await offerIn('code'), await offerIn('both')]
  expect(sdkSection(again.offer)).toBe(sdkSection(code.offer))
  expect(code.request).toContain('declare const tools')
  expect(sdkSection(code.offer)).toMatch(/Matches.*Either/s)
  expect(sdkSection(both.offer)).not.toMatch(/Matches|Either/)
  expect((await offerIn('native')).request).not.toMatch(/declare const tools|run_code/)
})
