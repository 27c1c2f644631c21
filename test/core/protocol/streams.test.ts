import { expect, test } from 'vitest'
import type { StreamEvent } from '../../../src/core/protocol/requests.ts'
import { type Batch, batched, batchesOf, type Rewriter, rewritten } from '../../../src/core/protocol/streams.ts'

test('rewriters in a row work from the inside out, and text that one holds back is progress to the next', async () => {
  const delta = (text: string): StreamEvent => ({ type: 'delta', index: 0, text })
  async function* source(): AsyncGenerator<StreamEvent> {
    yield* [delta('ab'), delta('held')]
  }
  const split: Rewriter = {
    push: (event) => (event.type === 'delta' && event.text !== 'held' ? [...event.text].map(delta) : []),
  }
  const mark: Rewriter = { push: (event) => [delta(event.type === 'delta' ? `${event.text}!` : event.type)] }
  const events: StreamEvent[] = []
  for await (const event of rewritten(rewritten(source(), split), mark)) events.push(event)
  expect(events).toEqual(['a!', 'b!', 'working'].map(delta))
})

async function* oneBatch(): AsyncGenerator<Batch> {
  yield [{ type: 'connected' }, { type: 'working' }]
}

test("a rewriter's failure comes after the events before it in its batch", async () => {
  const failing: Rewriter = { push: (event) => (event.type === 'working' ? expect.unreachable('too much') : [event]) }
  const stream = rewritten(batched(oneBatch(), new AbortController().signal), failing)
  const batches = batchesOf(stream)[Symbol.asyncIterator]()
  expect((await batches.next()).value).toEqual([{ type: 'connected' }])
  await expect(batches.next()).rejects.toThrow('too much')
})

test('a cancel ends a stream in the middle of a batch', async () => {
  const controller = new AbortController()
  const events = batched(oneBatch(), controller.signal)[Symbol.asyncIterator]()
  await events.next()
  controller.abort(new Error('stop'))
  await expect(events.next()).rejects.toThrow('stop')
})
