import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import type { Socket } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { RepriseError } from '../../../src/core/protocol/errors.ts'
import { memoryStore, type SessionStore } from '../../../src/index.ts'
import { callTo, plugin, toolPlugin } from '../../support/plugins.ts'
import { world } from '../../support/world.ts'

const REPLIES = [callTo('ping'), { text: 'Done.' }]

/** A store whose sync of the second request takes long enough for a request to arrive, and ends with `end`. */
function slowStore(end: () => unknown): SessionStore {
  const store = memoryStore()
  const create: SessionStore['create'] = async (id, cwd) => {
    const writer = await store.create(id, cwd)
    let isDue = false
    return {
      append(event) {
        isDue = event.type === 'request/sent' && event.data.n === 2
        writer.append(event)
      },
      async sync() {
        if (isDue) await new Promise((resolve) => setTimeout(resolve, 150)).then(end)
        await writer.sync()
      },
      close: () => writer.close(),
    }
  }
  return new Proxy(store, { get: (_, key) => (key === 'create' ? create : store[key].bind(store)) })
}

test('no byte of a request leaves before it is synced', async () => {
  const sockets: Socket[] = []
  const collect = ({ socket }) => sockets.push(socket)
  subscribe('net.server.socket', collect)
  onTestFinished(() => void unsubscribe('net.server.socket', collect))
  const received: number[] = []
  const note = () => received.push(sockets.reduce((sum, { bytesRead }) => sum + bytesRead, 0))
  const store = slowStore(note)
  const w = await world({ store, plugins: [toolPlugin('ping', {})] })
  w.harness.on('tools/result', note)
  expect((await w.run('Go.', REPLIES)).answer).toBe('Done.')
  expect(received[0]).toBeGreaterThan(0)
  expect(received).toEqual([received[0], received[0]])
})

test('a plugin that could send a request itself gets it only once it is synced', async () => {
  const order: string[] = []
  const sender = plugin('sender', (ctx) => void ctx.on('llm/stream', () => void order.push('stream')))
  const w = await world({ store: slowStore(() => order.push('synced')), plugins: [toolPlugin('ping', {}), sender] })
  await w.run('Go.', REPLIES)
  expect(order).toEqual(['stream', 'synced', 'stream'])
})

test('a request whose sync fails is never sent', async () => {
  const store = slowStore(() => Promise.reject(new RepriseError('LOG_WRITE_FAILED', 'the disk is full.')))
  const w = await world({ store, plugins: [toolPlugin('ping', {})] })
  await expect(w.run('Go.', REPLIES)).rejects.toMatchObject({ code: 'LOG_WRITE_FAILED' })
  expect(w.model.requests).toHaveLength(1)
})

test('a request that is cancelled during its sync is never sent', async () => {
  const store = slowStore(async () => void (await w.session()).cancel())
  const w = await world({ store, plugins: [toolPlugin('ping', {})] })
  expect((await w.run('Go.', REPLIES)).reason).toBe('cancelled')
  expect(w.model.requests).toHaveLength(1)
})
