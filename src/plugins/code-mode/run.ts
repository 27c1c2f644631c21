import { Worker } from 'node:worker_threads'
import { asLogged, type ToolContext, type ToolResult } from '../../api.ts'
import { outcomeOf } from './outcome.ts'
import { type Answer, type Ending, type Job, LIMITS, type Report } from './protocol.ts'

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

type Call = Extract<Report, { type: 'call' }>

/** Gives a function that passes a program's calls to the pipeline in order, a few at a time, until it is `over`. */
function subCalls(
  context: ToolContext,
  over: AbortSignal,
  answer: (answer: Answer) => void,
  fail: (error: unknown) => void,
): (call: Call) => void {
  const waiting: Call[] = []
  let inFlight = 0

  async function dispatch({ id, name, json }: Call): Promise<void> {
    inFlight++
    const result = await context.call(name, JSON.parse(json))
    inFlight--
    if (over.aborted) return
    // The program is the model's, and whatever part of a value it returned would no longer be recognised.
    answer(asLogged(answerOf(id, result), context.agent.redact))
    advance()
  }

  function advance(): void {
    const next = inFlight < LIMITS.callsInFlight && waiting.shift()
    if (next) dispatch(next).catch(fail)
  }

  return (call) => {
    waiting.push(call)
    advance()
  }
}

/** A failure that has a value and no code, like a command's non-zero exit, is the program's to inspect. */
function answerOf(id: number, { isError, code, value, content }: ToolResult): Answer {
  if (isError && (code !== undefined || value === undefined)) {
    return { id, error: { code: code ?? 'TOOL_FAILED', message: content } }
  }
  return { id, value: value === undefined ? content : value }
}
