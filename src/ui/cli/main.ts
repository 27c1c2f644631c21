import { CommanderError } from 'commander'
import { codeOf, messageOf, RepriseError, USAGE_CODES } from '../../core/protocol/errors.ts'
import { runProgram } from './run-program.ts'
import { complain } from './terminal.ts'

async function main(): Promise<number> {
  let status = 0
  try {
    const program = process.argv[2] === 'run' ? runProgram : (await import('./program.ts')).program
    await program((result) => {
      status = result
    }).parseAsync()
    return status
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2
    // The reader has seen enough, as with `reprise log last | head`.
    if (codeOf(error) === 'EPIPE') return 0
    // A failed write is reported below, once the stream has told of it.
    await new Promise(setImmediate)
    if (error === outputFault) return 1
    if (error instanceof RepriseError) complain(error.code, error.message)
    else
      complain('INTERNAL', `${(error instanceof Error && error.stack) || messageOf(error)}\nThis is a bug in Reprise.`)
    return USAGE_CODES.some((code) => code === codeOf(error)) ? 2 : 1
  }
}

function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve))
}

// A reader that goes away must not end a run halfway: the log is the record.
let outputFault: unknown
process.stderr.on('error', () => {})
process.stdout.on('error', (error) => {
  if (codeOf(error) !== 'EPIPE') outputFault ??= error
})

async function exit(status: number): Promise<never> {
  // Events may still wait to be printed.
  await new Promise(setImmediate)
  await flushed(process.stdout)
  await new Promise(setImmediate)
  if (outputFault) complain('OUTPUT_FAILED', `stdout could not be written: ${messageOf(outputFault)}.`)
  await flushed(process.stderr)
  // An abandoned tool may still hold the event loop.
  process.exit(status || (outputFault ? 1 : 0))
}

// If the event loop drains first, as when a plugin awaits what nothing will settle, that must not pass for success.
// The status is not set before then, since commander would take it for that of "reprise help".
process.once('beforeExit', () => {
  process.exitCode = 13
  process.once('exit', (status) => {
    if (status === 13) complain('STUCK', 'a plugin waits for something that can no longer happen. Fix or disable it.')
  })
})
void main().then(exit)
