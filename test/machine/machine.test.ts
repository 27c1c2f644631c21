import { expect, test } from 'vitest'
import type { MachineDriver, PluginContext } from '../../src/api.ts'
import { world } from '../support/world.ts'

/** A machine on which every path is a file that holds `text`. */
function holding(text: string): MachineDriver {
  return {
    cwd: '/there',
    home: '/there/home',
    realPath: (path) => path,
    stat: () => ({ kind: 'file', size: text.length, mode: 0o644, links: 1, version: '1' }),
    list: () => [],
    async *read() {
      yield Buffer.from(text)
    },
    write: () => Promise.reject(new Error('It is read-only.')),
    // The search for secrets runs a command before any text is given out. This one finds none.
    spawn: async () => ({ exit: Promise.resolve({ code: 0, signal: null }), terminate: async () => 'killed' }),
  }
}

test("one session's machine hides the one for all, and this computer is back once both are gone", async () => {
  const w = await world()
  w.write('a', 'here')
  const read = async () => (await w.call('read', { file_path: 'a' })).content
  let own: PluginContext
  await w.harness.load({
    name: 'all',
    apply(ctx) {
      ctx.machine.register(holding('all'))
      ctx.on('agent/context', ({ agent }) => {
        own = ctx.scope(agent)
      })
    },
  })
  expect(await read()).toBe('1\tall')
  own.machine.register(holding('own'))
  expect(await read()).toBe('1\town')
  await w.harness.unload('all')
  expect(await read()).toBe('1\there')
})

test('a second machine for the same sessions, or half of one, is refused', async () => {
  const w = await world()
  const load = (name: string, driver: MachineDriver) =>
    w.harness.load({ name, apply: (ctx) => ctx.machine.register(driver) })
  await expect(load('half', { ...holding(''), list: undefined })).rejects.toThrow(/needs the absolute paths.*list/)
  await load('first', holding(''))
  await expect(load('second', holding(''))).rejects.toThrow('"first" has registered a machine already')
})
