import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'

test('replay exits 0 for a session or its export, 1 with the divergence on stdout, and 2 for a bad mask', async () => {
  const { cli, model, root } = await cliWorld()
  model.push({ calls: [{ name: 'write', arguments: { file_path: 'b.txt', content: 'two' } }] }, { text: 'Done.' })
  await cli('run', 'Go.')
  const file = `${root}/run.jsonl`
  await cli('export', 'last', '-o', file)
  const [same, exported, denied, badMask] = await Promise.all([
    cli('replay'),
    cli('replay', file, '--live-tools'),
    cli('replay', 'last', '--deny', 'write(b.txt)', '--json'),
    cli('replay', '--mask', '(', '--live-tools'),
  ])
  expect(same).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining('2 requests, 1 verdict') })
  expect(exported).toMatchObject({ code: 0, stdout: expect.stringContaining('1 live result, 1 file') })
  expect([denied.code, badMask.code]).toEqual([1, 2])
  expect(JSON.parse(denied.stdout).divergence).toMatchObject({ kind: 'verdict', call: { name: 'write' } })
}, 30_000)
