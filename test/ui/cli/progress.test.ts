import { afterEach, expect, it, onTestFinished, vi } from 'vitest'
import type { SessionEvent } from '../../../src/core/protocol/events.ts'
import type { Usage } from '../../../src/core/protocol/messages.ts'
import type { SessionState } from '../../../src/core/protocol/state.ts'
import { EMPTY } from '../../../src/core/session/fold.ts'
import { Progress } from '../../../src/ui/cli/progress.ts'

afterEach(() => {
  vi.useRealTimers()
  vi.restoreAllMocks()
  vi.unstubAllEnvs()
})

function screen(isTTY: boolean): { progress: Progress; shown(): string } {
  const before = process.stderr.isTTY
  onTestFinished(() => void Object.assign(process.stderr, { isTTY: before }))
  Object.assign(process.stderr, { isTTY })
  vi.stubEnv('TERM', 'xterm')
  vi.useFakeTimers()
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  const shown = (): string => {
    write.mockClear()
    vi.advanceTimersByTime(100)
    return write.mock.calls.map(([text]) => text).join('')
  }
  return { progress: new Progress(false), shown }
}

const quiet = { type: 'notice', level: 'info', text: 'no content for 20 s', transient: true } as const

it('keeps a transient notice in the status line until content comes', () => {
  const { progress, shown } = screen(true)
  progress.live(quiet, EMPTY)
  expect(shown()).toMatch(/^[^\n]*no content for 20 s[^\n]*$/)
  progress.live({ type: 'progress', callId: 'a', text: 'x' }, EMPTY)
  expect(shown()).toContain('Running')
})

it('gives a transient notice a line without a terminal', () => {
  const { progress, shown } = screen(false)
  progress.live(quiet, EMPTY)
  expect(shown()).toBe('no content for 20 s\n')
})

const usage = { input: 10, output: 1 }

it.each<[(Usage | undefined)[], number | undefined, RegExp]>([
  [[usage, usage], 0.00002, /out · \$0\.000040 · /],
  [[usage], undefined, /out · cost unknown · /],
  [[usage, undefined], 1.5, /at least \$1\.50/],
  [[undefined], 1, /1 step · [\d.]+ s$/],
])('sums up the cost of %j at %s a reply', async (usages, cost, line) => {
  const { progress } = screen(false)
  for (const usage of usages) {
    const data = { provider: 'p', model: 'm', blocks: [], stop: 'end', usage }
    progress.event({ seq: 0, time: 0, type: 'assistant/message', data } as SessionEvent, {} as SessionState)
  }
  expect(await progress.summary('id', { cost: async () => cost })).toMatch(line)
})
