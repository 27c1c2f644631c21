import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { startProgram } from '../../src/index.ts'
import { inNewSession, sleepers } from '../support/processes.ts'

async function shell(script: string) {
  const program = await startProgram({ argv: ['/bin/sh', '-c', script], cwd: '/', env: { PATH: '/usr/bin:/bin' } })
  onTestFinished(program.close)
  return program
}

test('a program answers over its streams, and says how it ended', async () => {
  const program = await shell('read word; echo "got $word"; printf "\\033[31mbye" >&2; exit 3')
  program.stdin.write('this\n')
  expect(String((await once(program.stdout, 'data'))[0])).toBe('got this\n')
  expect(await program.ending).toBe('exited with code 3')
  await program.close()
  expect(program.stderr()).toBe('bye')
})

test('closing a program ends what it started, even in another session', async () => {
  const { command, started, alive } = sleepers()
  const program = await shell(`${inNewSession(command)}; ${command}`)
  await started(2)
  await program.close()
  expect(alive()).toEqual([])
})

test('a program whose folder is gone fails with that cause', async () => {
  const starting = startProgram({ argv: ['/bin/true'], cwd: '/no/such/folder', env: {} })
  await expect(starting).rejects.toMatchObject({ code: 'FOLDER_MISSING' })
})
