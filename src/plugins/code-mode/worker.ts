// The thread that runs one program. It shares no module with the harness's start-up path.
import { on } from 'node:events'
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import type { QuickJSHandle } from 'quickjs-emscripten-core'
import { compile, linesIn, PROGRAM_FILE, startEngine } from './engine.ts'
import { PRELUDE } from './prelude.ts'
import { type Breach, type Ending, type Job, LIMITS, type Report } from './protocol.ts'

const OVERLOOKED_WIDTH = 300

const port = parentPort as MessagePort
const used = { logs: 0, calls: 0, arguments: 0, ms: 0 }
let openCalls = 0

function report(message: Report): void {
  port.postMessage(message)
}

/** Exiting ends only this thread, and nothing in the program can catch it. */
function end(ending: Ending): never {
  report({ type: 'end', ending })
  process.exit()
}

function breach(limit: Breach): never {
  end({ kind: 'breach', limit })
}

function clipped(text: string, limit: number): string {
  if (text.length <= limit) return text
  return `${text.slice(0, limit).toWellFormed()}\n[Cut: ${text.length - limit} more characters.]`
}

function log(line: string): void {
  const room = LIMITS.logs - used.logs
  if (room < 0) return
  used.logs += line.length + 1
  const cut = `\n[Logs are cut at ${LIMITS.logs} characters.]`
  report({ type: 'log', text: `${line.length < room ? line : line.slice(0, room).toWellFormed() + cut}\n` })
}

function call(id: number, name: string, json: string): void {
  used.arguments += name.length + json.length
  if (++used.calls > LIMITS.calls) breach('calls')
  if (used.arguments > LIMITS.arguments) breach('arguments')
  openCalls++
  report({ type: 'call', id, name, json })
}

/** Acts on a message from the prelude. */
function receive([type, text, detail, id]: unknown[]): void {
  if (type === 'log') log(String(text))
  else if (type === 'call') call(Number(id), String(detail), String(text))
  else if (type === 'overlooked') report({ type, text: String(text).slice(0, OVERLOOKED_WIDTH).toWellFormed() })
  else if (type === 'stuck') end({ kind: type })
  else if (type === 'returned')
    end({ kind: type, text: text === null ? undefined : clipped(String(text), LIMITS.returned) })
  else if (type === 'threw')
    end({ kind: type, text: clipped(String(text), LIMITS.error), lines: linesIn(String(detail)) })
}

function compiled(code: string): string {
  try {
    return compile(code)
  } catch (error) {
    const { message, loc } = error as Error & { loc?: { line: number } }
    end({ kind: 'invalid', text: `SyntaxError: ${message.replace(/ \(\d+:\d+\)$/, '')}`, lines: loc ? [loc.line] : [] })
  }
}

/** Counts `work` as the program's own compute. */
function timed<T>(work: () => T): T {
  report({ type: 'busy', spentMs: used.ms })
  const start = performance.now()
  const result = work()
  used.ms += performance.now() - start
  report({ type: 'idle' })
  return result
}

async function main({ code, toolNames }: Job): Promise<void> {
  const { vm, memory } = await startEngine()
  // A program can catch a failed allocation, so this is asked wherever control comes back here.
  const checkMemory = (): void => void (memory.isExhausted && breach('memory'))
  vm.runtime.setInterruptHandler(checkMemory)

  const send = vm.newFunction('send', (json) => {
    const text = vm.getString(json)
    checkMemory()
    receive(JSON.parse(text))
  })
  const prelude = vm.evalCode(PRELUDE, 'prelude.js').unwrap()
  const guest = vm.callFunction(prelude, vm.undefined, send, vm.newString(JSON.stringify(toolNames))).unwrap()

  function enter(method: 'start' | 'answer' | 'finish', ...args: QuickJSHandle[]): void {
    checkMemory()
    vm.callMethod(guest, method, args).unwrap().dispose()
    vm.runtime.executePendingJobs().unwrap()
    checkMemory()
  }

  function load(): QuickJSHandle {
    const program = vm.evalCode(compiled(code), PROGRAM_FILE, { type: 'global', strict: true })
    if (!program.error) return program.value
    const { name, message, stack } = vm.dump(program.error)
    end({ kind: 'invalid', text: `${name}: ${message}`, lines: linesIn(String(stack)) })
  }

  try {
    const answers = on(port, 'message')
    timed(() => enter('start', load()))
    // Calls that were not awaited are seen through, so that a forgotten `await` does not cut a write short.
    while (openCalls > 0) {
      const [json] = (await answers.next()).value
      openCalls--
      timed(() => vm.newString(json).consume((answer) => enter('answer', answer)))
    }
    timed(() => enter('finish'))
    end({ kind: 'stuck' })
  } catch (error) {
    checkMemory()
    if (error instanceof RangeError) breach('stack')
    end({ kind: 'threw', text: clipped(String(error), LIMITS.error), lines: [] })
  }
}

void main(workerData)
