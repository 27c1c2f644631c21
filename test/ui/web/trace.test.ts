import { describe, expect, it } from 'vitest'
import { outlineOf, piecesOf } from '../../../web/inspector/body-lines.ts'
import { compare } from '../../../web/inspector/compare.ts'
import { marksOf, moved } from '../../../web/timeline/scale.ts'
import { traceOf } from '../../../web/timeline/trace.ts'

const trace = (...events) => traceOf(events.map(([time, type, data = {}], seq) => ({ seq, time, type, data })))
const call = (callId, more = {}) => ({ callId, name: 'read', arguments: {}, ...more })

describe('a trace', () => {
  it('tells back-off, the wait for a token and streaming apart, and folds chunks', () => {
    const { lanes, lines } = trace(
      [0, 'turn/start', { turn: 1 }],
      [0, 'request/sent', { n: 1 }],
      [10, 'request/failed', { code: 'RATE_LIMIT' }],
      [500, 'request/sent', { n: 2 }],
      [700, 'assistant/chunk'],
      [750, 'assistant/chunk'],
      [800, 'assistant/message'],
    )
    expect(lanes.Model[0]).toMatchObject([
      { kind: 'request', end: 10, failure: 'RATE_LIMIT' },
      { kind: 'backoff', start: 10, end: 500 },
      { kind: 'request', start: 500, active: 700, end: 800 },
    ])
    expect(lines.flatMap(({ chunks }) => chunks?.length ?? [])).toEqual([2])
  })

  it("puts a sub-call below its parent, reuses free rows, and counts a question as a person's time", () => {
    const { lanes } = trace(
      [0, 'tool/call', call('a')],
      [0, 'tool/call', call('b')],
      [1, 'tool/result', call('a')],
      [2, 'tool/call', call('c', { parent: 'b' })],
      [3, 'tool/call', call('d')],
      [4, 'tool/call', call('e', { name: 'ask_user', card: { kind: 'question' } })],
    )
    expect(lanes.Tools.map((row) => row.map(({ seq }) => seq))).toEqual([[0, 4], [1], [3]])
    expect(lanes.Person[0]).toMatchObject([{ kind: 'question' }])
  })

  it('compresses the time between turns and across a crash', () => {
    const { clock } = trace(
      [0, 'turn/start', { turn: 1 }],
      [100, 'turn/end', { reason: 'completed' }],
      [60_100, 'turn/start', { turn: 2 }],
      [60_200, 'request/sent', { n: 1 }],
      [960_000, 'session/settings'],
      [960_200, 'request/failed', { code: 'INTERRUPTED' }],
    )
    expect(clock.gaps).toMatchObject([
      { cause: 'idle', ms: 60_000 },
      { cause: 'interrupted', ms: 900_000 },
    ])
    expect(clock.now).toBe(800)
  })

  it('is drawn in a number of marks that its width bounds, none of them lost', () => {
    const row = Array.from({ length: 50_000 }, (_, n) => ({ start: n, end: n + 1 }))
    const marks = marksOf(row, { from: 0, to: 50_000 }, 1000, 0)
    expect(marks.length).toBeLessThan(100)
    expect(marks.reduce((sum, { count }) => sum + count, 0)).toBe(50_000)
  })

  it('zooms about the pointer, and pans no further than its ends', () => {
    const all = { from: 0, to: 1000 }
    expect(moved(all, all, { factor: 0.5, pivot: 0.2 })).toEqual({ from: 100, to: 600 })
    expect(moved({ from: 100, to: 600 }, all, { shift: 9 })).toEqual({ from: 500, to: 1000 })
  })
})

describe('a request', () => {
  const part = (kind, seq, text, source = 'user') => ({ kind, seq, text, source })

  it('is compared with the one before, part by part', () => {
    const [system, reply] = [part('system', 1, 'Be brief'), part('text', 4, 'Seen')]
    const before = [system, part('message', 2, 'Old'), part('result', 3, 'Long', 'tool:read'), reply]
    const after = [system, part('result', 8, 'Cut', 'plugin:compaction'), reply, part('message', 9, 'New')]
    expect(compare(before, after).map(({ fate, was }) => [fate, was?.text].join(' ').trim())).toEqual([
      'prefix',
      'removed',
      'rewritten Long',
      'resent',
      'appended',
    ])
  })

  it('is shown in pieces that split no character, or as an outline', () => {
    const text = `a${'😀'.repeat(3000)}`
    expect(piecesOf(text).join('')).toBe(text)
    expect(piecesOf(text).map((piece) => piece.length)).toEqual([1999, 2000, 2000, 2])
    expect(outlineOf('{"a":["x\\ny"]}').map(({ name, text }) => name ?? text)).toEqual(['a', '[0]', 'x', 'y'])
  })
})
