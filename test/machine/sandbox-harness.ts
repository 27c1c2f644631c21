// A harness with nothing but a sandbox, to run as any user and to kill. It answers each message with a command's result.
import type { Policy } from '../../src/machine/sandbox/layout.ts'
import { probe } from '../../src/machine/sandbox/probe.ts'
import { Sandbox } from '../../src/machine/sandbox/sandbox.ts'

export interface Order {
  id: number
  command: string
  policy: Policy
  /** Terminates the command once it has printed this. */
  endAt?: string
}

const ready = probe(process.env.PATH, [], false).then((found) => {
  if ('cause' in found) throw new Error(found.cause)
  return new Sandbox(found)
})

process.on('message', async ({ id, command, policy, endAt }: Order) => {
  let [output, termination] = ['', undefined]
  const program = { argv: ['/bin/bash', '-c', command] as const, env: process.env }
  const { running, outcome } = await (await ready).start(program, policy, (chunk) => {
    output += chunk
    if (endAt && output.includes(endAt)) termination ??= running.terminate()
  })
  const { exit, undone } = await outcome
  process.send({ id, output, ...exit, undone, termination: await termination })
})
process.on('disconnect', async () => (await ready).close())
