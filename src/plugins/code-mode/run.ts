import { Worker } from 'node:worker_threads'
import type { ToolContext } from '../../api.ts'
import type { Ending, Job, Report } from './messages.ts'
import { outcomeOf } from './outcome.ts'
import { subCalls } from './sub-calls.ts'

/** Ample, so that QuickJS meets its own stack limit first, where it can still name the line. */
const THREAD_STACK_MB = 64

/** Runs a program on a thread of its own, which is gone when this settles. Gives what the model reads. */
export async function runProgram(job: Job, computeMs: number, context: ToolContext): Promise<string> {
  const { signal } = context
  const seen = { logs: '', overlooked: [] as string[] }
  if (signal.aborted) return outcomeOf({ kind: 'cancelled' }, { ...seen, code: job.code, computeMs })

  const thread = startThread(job)
  const over = new AbortController()
  const ending = new Promise<Ending>((resolve, reject) => {
    const end = (how: Ending): void => {
      over.abort()
      resolve(how)
    }
    const call = subCalls(context, over.signal, (answer) => thread.postMessage(JSON.stringify(answer)), reject)
    const clock = computeClock(computeMs, over.signal, () => end({ kind: 'breach', limit: 'time' }))
    const cancel = (): void => end({ kind: 'cancelled' })
    signal.addEventListener('abort', cancel, { signal: over.signal })
    thread.on('error', reject)
    thread.on('exit', (status) => reject(new Error(`The program's thread ended early, with status ${status}.`)))
    thread.on('message', (report: Report) => {
      if (over.signal.aborted) return
      switch (report.type) {
        case 'busy':
          return clock.start(report.spentMs)
        case 'idle':
          return clock.stop()
        case 'log':
          seen.logs += report.text
          return context.progress(context.agent.redact(report.text))
        case 'call':
          return call(report)
        case 'overlooked':
          return void seen.overlooked.push(report.text)
        case 'end':
          return end(report.ending)
      }
    })
  })
  try {
    return outcomeOf(await ending, { ...seen, code: job.code, computeMs })
  } finally {
    over.abort()
    await thread.terminate()
  }
}

function startThread(job: Job): Worker {
  const here = import.meta.url
  const options = {
    workerData: job,
    env: {},
    execArgv: [],
    // Our own streams may carry a protocol, so the engine's last words must not reach them.
    stdout: true,
    stderr: true,
    resourceLimits: { stackSizeMb: THREAD_STACK_MB },
  }
  if (!here.endsWith('.ts')) return new Worker(new URL('../code-worker.js', here), options)
  // Unbundled, the thread needs a TypeScript loader of its own.
  const from = JSON.stringify(here)
  const boot = `require('node:module').createRequire(${from})('jiti').createJiti(${from}).import('./worker.ts')`
  return new Worker(boot, { ...options, eval: true })
}

/** The thread counts its own time, but cannot act on it from inside a native loop: the alarm is set here. */
function computeClock(
  limitMs: number,
  over: AbortSignal,
  expire: () => void,
): { start(spentMs: number): void; stop(): void } {
  let alarm: NodeJS.Timeout | undefined
  let grace: NodeJS.Immediate | undefined
  function stop(): void {
    clearTimeout(alarm)
    clearImmediate(grace)
  }
  function ring(): void {
    // If this thread was held up, word that the program stopped in time may be waiting. It is read first.
    grace = setImmediate(expire)
  }
  function start(spentMs: number): void {
    if (spentMs >= limitMs) expire()
    else alarm = setTimeout(ring, limitMs - spentMs)
  }
  over.addEventListener('abort', stop)
  return { start, stop }
}
