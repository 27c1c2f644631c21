import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { expect, test } from 'vitest'
import { localFiles } from '../../src/machine/files.ts'
import { scratch, world } from '../support/world.ts'

/** A session whose machine has a workspace of its own, and answers nothing at once. */
async function elsewhere(options: Parameters<typeof world>[0] = {}) {
  const far = await scratch()
  const driver = {
    ...localFiles,
    cwd: far.cwd,
    home: far.home,
    realPath: async (path) => localFiles.realPath(path),
    stat: async (path, given) => localFiles.stat(path, given),
    list: async (path) => localFiles.list(path),
    async spawn({ text, env, onOutput, onStderr = onOutput }) {
      const all = { PATH: process.env.PATH, HOME: far.home, ...env }
      const child = spawn('bash', ['-c', text], { cwd: far.cwd, env: all, stdio: ['ignore', 'pipe', 'pipe'] })
      child.stdout.on('data', onOutput)
      child.stderr.on('data', onStderr)
      const exit = once(child, 'close').then(([code, signal]) => ({ code, signal }))
      return { exit, terminate: async () => (child.kill() ? exit.then(() => 'killed') : 'killed') }
    },
  }
  const plugin = { name: 'far', apply: (ctx) => ctx.machine.register(driver) }
  const w = await world({ mode: 'auto', plugins: [plugin], ...options })
  const told = async () =>
    (await w.events('user/message')).map(({ data }) => `${data.source}: ${data.content}`).join('\n')
  return { w, far, told }
}

test("instructions and references come from the session's machine", async () => {
  const { w, far, told } = await elsewhere()
  for (const [place, word] of [
    [w, 'near'],
    [far, 'far'],
  ] as const) {
    place.write('AGENTS.md', `${word} rules`)
    place.write('a.txt', `${word} text`)
  }
  fs.writeFileSync(`${w.home}/AGENTS.md`, 'my own rules')
  await w.run('See @a.txt')
  const text = await told()
  expect(text).toContain(`The workspace is ${far.cwd}, on another machine.`)
  expect(text).toContain('file:AGENTS.md: Instructions from AGENTS.md:\n\nfar rules')
  expect(text).toContain('file:a.txt: Attached file a.txt:\n\n1\tfar text')
  expect(text).toContain('my own rules')
  expect(text).not.toContain('near ')
})

test("a rule's path starts at that machine's workspace, and follows its symlinks", async () => {
  const { w, far, told } = await elsewhere({ rules: { deny: ['read(keys/**)'] } })
  far.write('vault/a', 'made-up words')
  fs.symlinkSync('vault', far.path('keys'))
  await w.run('See @vault/a')
  const denied = { code: 'DENIED', content: expect.stringContaining('the deny rule read(keys/**)') }
  expect(await w.call('read', { file_path: 'vault/a' })).toMatchObject(denied)
  expect(await w.call('bash', { command: 'grep -r words .' })).toMatchObject(denied)
  expect(await told()).not.toContain('made-up')
})

test("an edit there needs a rule, which covers that machine's workspace and not this one's path", async () => {
  const { w, far } = await elsewhere({ rules: { allow: ['write(*.txt)'] } })
  expect(await w.call('write', { file_path: 'new.md', content: 'x' })).toMatchObject({ isError: true })
  expect(far.exists('new.md')).toBe(false)
  expect(await w.call('write', { file_path: 'new.txt', content: 'x' })).toMatchObject({ isError: false })
  expect(far.read('new.txt')).toBe('x')
  expect(await w.call('write', { file_path: w.path('new.txt'), content: 'x' })).toMatchObject({ isError: true })
  expect(w.exists('new.txt')).toBe(false)
})
