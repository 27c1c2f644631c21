import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { differences, record } from '../../scripts/api/report.mjs'
import { cliWorld } from '../support/cli.ts'
import { scratch } from '../support/world.ts'

const CHECK = fileURLToPath(new URL('../../scripts/api/check.mjs', import.meta.url))

/** One line of each kind that the check must find in the code. */
const PRESENT = [
  'export reprise-harness Session.steer',
  'export reprise-harness Harness.run().sessionId',
  'export reprise-harness Mode = plan',
  'export reprise-harness/testing ScriptedModel.violations',
  'value reprise-harness/kit sha256',
  'command reprise mcp add',
  'argument reprise why 2',
  'flag reprise run --mode VALUE = auto',
  'route POST /api/sessions/:id/fork',
  'tool edit.replace_all may be left out',
  'seam tools/pre-execute',
  'event turn/end',
]

test('the check fails, and names exactly what the report has and the code lacks', { timeout: 300_000 }, async () => {
  const w = await cliWorld()
  const gone = PRESENT.map((line) => `${line}-of-old`)
  const report = w.write('api.txt', [...PRESENT, ...gone].join('\n'))
  const { code, stderr } = await w.start([CHECK, '--report', report], { command: [process.execPath] }).done
  expect(code).toBe(1)
  expect(stderr.match(/(?<=^- ).*/gm)).toEqual(gone.toSorted())
})

test('an addition fails with the command that records it, and passes once it is recorded', async () => {
  const report = (await scratch()).write('api.txt', 'seam a\r\n')
  const present = new Set(['seam a', 'seam b'])
  expect(differences(report, present)).toEqual([expect.stringContaining('npm run record:api'), '+ seam b'])
  record(report, present)
  expect(differences(report, present)).toEqual([])
})

test('recording does not excuse a removal', async () => {
  const report = (await scratch()).write('api.txt', 'seam a\n')
  const present = new Set(['seam b'])
  record(report, present)
  expect(differences(report, present)).toEqual([expect.stringContaining('Put these back'), '- seam a'])
})
