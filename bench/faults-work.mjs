// The work that bench/faults.mjs interrupts. Each effect appends its own number to a file, and is asked for only once.
import fs from 'node:fs'
import path from 'node:path'

export const WINDOW = 16_384

/** A plugin that has every third effect asked about, rejects every ninth, and notes each question that it hears. */
export const APPROVER = `import { appendFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
export const name = 'approver'
const numberOf = (call) => Number(/^echo (\\d+)/.exec(call.arguments.command)?.[1])
export function apply(ctx) {
  ctx.on('tools/pre-execute', (call) => (numberOf(call) % 3 === 0 ? { kind: 'ask' } : undefined))
  ctx.on('approval/request', async ({ call }) => {
    appendFileSync(process.env.REPRISE_HOME + '/asked', call.callId + '\\n')
    await setTimeout(10)
    return { answer: numberOf(call) % 9 === 0 ? 'reject' : 'once' }
  })
}
`

/** A model that goes on with mixed work in `cwd` until `finish` is called. */
export function mixedWork(cwd, roll) {
  fs.writeFileSync(path.join(cwd, 'notes'), 'A line of the notes, which is read many times over.\n'.repeat(60))
  const prompt = 'Do the long task.'
  let [effects, finished] = [0, false]
  const call = (name, args) => ({ name, arguments: args })
  const command = () => `echo ${++effects} >> effects`
  const effect = () => call('bash', { command: command() })
  const read = () => call('read', { file_path: 'notes', offset: 1 + roll(9) })
  const bash = () => `tools.bash({ command: '${command()}' })`
  const subagent = (more) => call('subagent', { prompt: 'A side task.', ...more })
  const steps = [
    () => [read(), effect(), read(), effect()],
    () => [read(), read(), read()],
    () => [call('run_code', { code: `await Promise.allSettled([${bash()}, ${bash()}]); await ${bash()}` })],
    () => [subagent()],
    () => [subagent({ prompt: 'Only look.', read_only: true }), subagent({ prompt: 'Only look.', read_only: true })],
    () => [call('bash', { command: 'sleep 600 & sleep 600', run_in_background: true }), effect()],
    () => [call('write', { file_path: `file-${++effects}`, content: 'Text.\n' }), effect()],
  ]

  function reply({ body, headers, json }) {
    if (headers['x-reprise-purpose']) return { text: 'A summary.' }
    if (finished) return { text: 'All done.' }
    if (body.includes(prompt)) return { text: 'Thinking aloud. '.repeat(100), calls: steps[roll(steps.length)]() }
    if (json.messages.some(({ role }) => role === 'tool')) return { text: 'A report.' }
    return { calls: body.includes('Only look.') ? [read()] : [effect(), effect()] }
  }
  const finish = () => {
    finished = true
  }
  return { prompt, reply, finish }
}
