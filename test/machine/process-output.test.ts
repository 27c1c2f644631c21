import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Capture, KEPT_BYTES } from '../../src/machine/process/capture.ts'
import { excerpt } from '../../src/machine/process/excerpt.ts'
import { LiveOutput } from '../../src/machine/process/live-output.ts'
import { firstBytes, lastBytes, plainText } from '../../src/machine/process/plain-text.ts'
import { ProcessScope } from '../../src/machine/process/scope.ts'

const KEY = 'sk-QQQQQQQQQQQQQQQQQQQQQQQQ'

async function excerptOf(output: string | Buffer, failure?: Error): Promise<{ text: string; spilt: string }> {
  const capture = new Capture()
  capture.write(Buffer.from(output))
  let spilt = ''
  async function put(bytes: Uint8Array): Promise<string> {
    if (failure) throw failure
    spilt = Buffer.from(bytes).toString()
    return 'abc'
  }
  const blobs = { put, get: async () => Buffer.from(spilt), locate: (hash: string) => `blob:${hash}` }
  const { text } = await excerpt(capture, { blobs, redactOutput: async (each) => each.replaceAll(KEY, '[key]') })
  return { text, spilt }
}

test('a capture keeps exactly the two ends, however the bytes arrive', () => {
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 40 })),
    fc.integer({ min: 1, max: 30 }),
    (chunks, limit) => {
      const capture = new Capture(limit)
      for (const chunk of chunks) capture.write(Buffer.from(chunk))
      const all = Buffer.concat(chunks)
      const missing = all.length - 2 * limit
      expect(capture.kept()).toEqual(
        missing > 0
          ? { head: all.subarray(0, limit), missing, tail: all.subarray(-limit) }
          : { head: all, missing: 0, tail: Buffer.alloc(0) },
      )
    },
  )
  fc.assert(property, { seed: 1 })
})

test('a cut keeps to its size and never splits a code point', () => {
  const property = fc.property(fc.string({ unit: 'binary' }), fc.nat(30), (text, size) => {
    const [first, last] = [firstBytes(text, size), lastBytes(text, size)]
    expect(text.startsWith(first) && text.endsWith(last)).toBe(true)
    for (const part of [first, last]) {
      expect(part.isWellFormed()).toBe(true)
      expect(Buffer.byteLength(part)).toBeLessThanOrEqual(size)
      expect(part === text || Buffer.byteLength(part) > size - 4).toBe(true)
    }
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})

test('colours, titles and links are stripped', () => {
  expect(plainText('\x1b[1;31mred\x1b(B\x1b[m \x1b]0;title\x07\x1b]8;;x\x1b\\link\x1b]8;;\x1b\\\x1b')).toBe('red link')
})

test('short output is whole, valid and not spilt', async () => {
  expect(await excerptOf(Buffer.from([97, 0, 98, 0xff, 99]))).toEqual({ text: 'a\\0b\ufffdc', spilt: '' })
})

test('long output shows both ends and names the whole', async () => {
  const output = `start${'😀'.repeat(50_000)}end`
  const { text, spilt } = await excerptOf(output)
  expect(text).toMatch(/^start😀+\n\[.*200 kB.*All of it.*blob:abc.*\]\n😀+end$/u)
  expect(Buffer.byteLength(text)).toBeLessThan(30_500)
  expect(spilt).toBe(output)
})

test('a capped spill says what is missing, and no cut exposes part of a key', async () => {
  const { text, spilt } = await excerptOf(
    `${KEY}${'-'.repeat(KEPT_BYTES - 40)}${KEY.repeat(100)}${'-'.repeat(KEPT_BYTES - 10)}`,
  )
  expect(text).toContain('first and last 8 MB')
  expect(spilt.includes('is missing here')).toBe(true)
  expect((text + spilt).includes('Q')).toBe(false)
})

test('binary output cannot grow past the cap', async () => {
  const { spilt } = await excerptOf(Buffer.alloc(KEPT_BYTES, 0xff))
  expect(Buffer.byteLength(spilt)).toBeLessThan(2 * KEPT_BYTES + 200)
})

test('cut output says a repeated line once, and the spill keeps each', async () => {
  const output = `start\n${'once more\n'.repeat(10_000)}end\n`
  const { text, spilt } = await excerptOf(output)
  expect(text).toMatch(
    /^start\nonce more\n\[The same line 998 more times\]\n.*\n\[Output cut.*\n.*\nonce more\n\[The same line 1998 more times\]\nend\n$/,
  )
  expect(spilt).toBe(output)
  expect((await excerptOf('once more\n'.repeat(100))).text).toBe('once more\n'.repeat(100))
})

test('a spill that cannot be saved does not cost the result', async () => {
  const { text } = await excerptOf(`${'x'.repeat(50_000)}end`, new Error('the disk is full'))
  expect(text).toMatch(/could not be saved: the disk is full\]\nx+end$/)
})

test('600 MB of output is captured in flat memory', async () => {
  const scope = new ProcessScope()
  const before = process.memoryUsage.rss()
  let peak = before
  const sampler = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss())
  }, 10)
  const running = await scope.start({ argv: ['head', '-c', '600000000', '/dev/zero'], cwd: '/', env: {} })
  await running.exit.finally(() => clearInterval(sampler))
  await scope.close()
  expect(running.output.total).toBe(600e6)
  expect(peak - before).toBeLessThan(200e6)
})

test('live output comes in bounded pieces of whole lines, and ends with the rest', () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const shown: string[] = []
  const live = new LiveOutput((text) => shown.push(text))
  const bytes = Buffer.from('one\n\x1b[32mtwo\n😀')
  for (const byte of bytes.subarray(0, -1)) live.write(Buffer.of(byte))
  vi.advanceTimersByTime(1000)
  live.write(bytes.subarray(-1))
  vi.advanceTimersByTime(1000)
  expect(shown).toEqual(['one\ntwo\n', '😀'])
  live.write(Buffer.from(`${'flood\n'.repeat(100_000)}last`))
  live.end()
  expect(shown[2]).toMatch(/^…\n(flood\n){1,1400}last$/)
  expect(vi.getTimerCount()).toBe(0)
})
