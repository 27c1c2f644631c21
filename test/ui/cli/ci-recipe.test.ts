import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { CLI, cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'

const RECIPE = fileURLToPath(new URL('../../../examples/ci.sh', import.meta.url))
const FIX = callTo('write', { file_path: 'src/fixed', content: 'yes\n' })

/** A checkout whose check passes once `src/fixed` exists, with `reprise` on the path. */
async function job() {
  const w = await cliWorld()
  const command = w.write('../bin/reprise', `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`, 0o755)
  Object.assign(w.env, { PATH: `${path.dirname(command)}:${w.env.PATH}`, TMPDIR: w.root })
  return { ...w, run: () => w.start([RECIPE, 'Fix it.', 'test -f src/fixed', '../out'], { command: ['sh'] }).done }
}

test('the recipe works until the check passes, and keeps a record that verifies elsewhere', async () => {
  const w = await job()
  w.model.push({ text: 'It looks fine.' }, FIX, { text: 'Fixed.' })
  expect(await w.run()).toMatchObject({ code: 0, stdout: 'The check passes.\n' })
  expect(w.read('../out/answer.md')).toBe('Fixed.\n')
  expect(w.read('../out/changes.diff')).toContain('+yes')
  expect(w.read('../out/transcript.html')).toContain('Fix it.')
  await w.cli('import', '../out/session.bundle')
  expect(JSON.parse((await w.cli('verify', 'last', '--json')).stdout)).toMatchObject({ ok: true, requests: 3 })
})

test('a write outside the rules is refused, and the recipe exits 4', async () => {
  const w = await job()
  w.model.push(callTo('write', { file_path: 'test.js', content: '' }), FIX, { text: 'Fixed.' })
  expect((await w.run()).code).toBe(4)
  expect(w.exists('test.js')).toBe(false)
  expect(JSON.parse(w.read('../out/audit.json')).map(({ verdict }) => verdict)).toEqual(['deny', 'allow'])
})

test('at a limit the recipe exits 3, and still keeps the record', async () => {
  const w = await job()
  w.env.MAX_STEPS = '1'
  w.env.MAX_COST = '5'
  w.model.push(callTo('glob', { pattern: '*' }))
  expect((await w.run()).code).toBe(3)
  expect(w.read('../out/session.bundle')).toContain('"reason":"limit"')
})

test('without a key the recipe exits 2, and sends nothing', async () => {
  const w = await job()
  w.env.DEEPSEEK_API_KEY = undefined
  expect(await w.run()).toMatchObject({ code: 2, stderr: expect.stringContaining('DEEPSEEK_API_KEY') })
  expect(w.model.requests).toEqual([])
})
