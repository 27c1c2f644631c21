import { expect, test } from 'vitest'
import type { StreamEvent } from '../../src/protocol/requests.ts'
import { type Rewriter, rewritten } from '../../src/protocol/rewritten.ts'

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
