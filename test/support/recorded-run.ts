import fs from 'node:fs'
import { onTestFinished } from 'vitest'
import { createHarness } from '../../src/index.ts'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import { plugin } from './plugins.ts'
import { scratch } from './world.ts'

const effect = (n: number) => ({ name: 'effect', arguments: { n } })

/**
 * A real log of two turns with parallel calls, approvals, a retry, steering and a plugin's events, and the means to
 * resume any version of it. `effects` lists the calls whose body has run since the last `open`.
 */
export async function recordedRun() {
  const place = await scratch()
  const model = await scriptedModel(() => ({ text: 'Finished.' }))
  onTestFinished(() => model.close())
  const effects: string[] = []
  const tools = plugin('effects', (ctx) => {
    ctx.tools.register({
      name: 'effect',
      description: 'Has an effect.',
      parameters: { type: 'object' },
      intents: ({ n }) => [{ action: 'write', resource: `file-${n % 2}` }],
      execute({ n }, { callId, agent }) {
        effects.push(callId)
        agent.record('did', n)
        if (n === 2) agent.steer('Mind the gap 😀')
        return `did ${n}`
      },
    })
    ctx.on('tools/pre-execute', ({ arguments: { n } }) => (n >= 4 ? { kind: 'ask' } : undefined))
    ctx.on('approval/request', ({ call }) => ({ answer: call.arguments.n === 5 ? 'reject' : 'once' }))
  })
  const config = { ...model.config, plugins: [{ id: 'retry', config: { baseDelayMs: 1 } }] }
  const harness = await createHarness({
    home: place.home,
    cwd: place.cwd,
    env: {},
    mode: 'full',
    config,
    plugins: [tools],
  })
  onTestFinished(() => harness.close())

  model.push(
    { reasoning: 'Plan.', text: 'Three at once.', calls: [effect(1), effect(2), effect(3)] },
    { status: 503 },
    { reasoning: 'More.', calls: [effect(4), effect(5)] },
    { text: 'The first answer.' },
    { calls: [effect(6)] },
    { text: 'The second answer.' },
  )
  const session = await harness.start()
  await session.run('The first prompt.')
  await session.run('The second prompt.')
  await session.close()
  const file = await harness.store.locate(session.id)
  const log = fs.readFileSync(file)
  const lineEnds = [...log.entries()].flatMap(([at, byte]) => (byte === 10 ? [at + 1] : []))
  return { ...place, id: session.id, harness, model, effects, file, log, lineEnds }
}
