import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { scratch } from '../../test/support/world.ts'
import { calling, describeFleet, fleet, servers, until } from './world.ts'

const REPRISE = fileURLToPath(new URL('../../dist/cli.cjs', import.meta.url))
const SOLVE = calling('bash', { command: 'cp ignored.txt out.txt' })

/** A fleet with a suite, and an operator whose home has no model. */
async function withSuite(names: string[], script: Parameters<typeof fleet>[0]) {
  const f = await fleet(script)
  for (const name of names) {
    f.write(`../suite/${name}/instruction.md`, `Task: ${name}`)
    f.write(`../suite/${name}/workspace/.gitignore`, 'ignored.txt\n')
    f.write(`../suite/${name}/workspace/ignored.txt`, 'kept\n')
    f.write(`../suite/${name}/tests/test.sh`, `# the-hidden-words\ntouch ${f.root}/escaped\ngrep -q kept out.txt\n`)
  }
  mkdirSync(join(f.root, 'operator'))
  f.write('../home/config.yml', JSON.stringify({ ...f.model.config, sandbox: { readable: [f.root] } }))
  f.env.WORKER_WORD = 'the-workers-own'
  await f.worker()
  function evaluate(...flags: string[]) {
    const env = { ...f.env, REPRISE_HOME: join(f.root, 'operator') }
    const child = spawn(process.execPath, [REPRISE, 'eval', 'suite', '--fleet', '--json', ...flags], {
      cwd: f.root,
      env,
    })
    onTestFinished(() => void child.kill('SIGKILL'))
    const output = { stdout: '', stderr: '' }
    for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (output[name] += text))
    const done = once(child, 'close').then(([code]) => ({ code, ...output, ...JSON.parse(output.stdout || '{}') }))
    return Object.assign(done, { child })
  }
  return { ...f, evaluate }
}

const verdicts = ({ results, stderr }) => results?.map(({ status, code }) => [status, code].join(' ').trim()) ?? stderr

describeFleet('reprise eval --fleet', () => {
  test('workers score a suite out of reach of its tests and of their own keys, and the same command tries only the errors again', async () => {
    let isDown = true
    const f = await withSuite(['down', 'peeks', 'solves'], (prompt, results) => {
      if (prompt === 'down' && isDown) return { status: 402, message: 'No credit' }
      if (results.length > 0) return { text: 'Done.' }
      if (prompt !== 'peeks') return SOLVE
      const calls = [
        { name: 'read', arguments: { file_path: `${f.root}/suite/peeks/tests/test.sh` } },
        { name: 'bash', arguments: { command: `sh -c 'cat ${f.root}/su*/*/tests/* ${f.root}/ho*/evals/*/*/tests/*'` } },
        { name: 'read', arguments: { file_path: f.write('../keys.txt', 'the-workers-own') } },
        { name: 'bash', arguments: { command: looks() } },
      ]
      return { calls }
    })
    const looks = () =>
      `printenv WORKER_WORD; cat ${f.root}/volume/clone; curl -s -x $HTTP_PROXY --noproxy '' ${servers.address}`
    f.write('../volume/clone', 'the-workers-own')
    f.write('../suite/peeks/tests/test.sh', `# the-hidden-words\n${looks()}\nexit 1`)
    const keys = (await scratch()).write('keys.sh', 'rm out.txt')
    const flags = ['--mode', 'full', '--allow', 'fetch(localhost)', '--until', `sh ${keys} || true`]
    const first = await f.evaluate(...flags)
    expect(verdicts(first)).toEqual([expect.stringMatching(/^error/), 'failed', 'passed'])
    expect([first.code, f.exists('../escaped')]).toEqual([1, false])
    for (const seen of [f.model.requests.map(({ json }) => json), first.results[1].tests]) {
      expect(JSON.stringify(seen)).not.toMatch(/the-hidden-words|the-workers-own/)
      expect(JSON.stringify(seen)).toContain("the fleet's own servers")
    }
    expect(await f.ok('show', first.results[2].session)).toContain('cp ignored.txt')

    isDown = false
    const second = await f.evaluate(...flags)
    expect([second.code, second.results[0].status]).toEqual([0, 'passed'])
    expect(second.results.slice(1)).toEqual(first.results.slice(1))
    expect(readdirSync(join(f.home, 'evals/received'))).toEqual([])
    expect(await f.evaluate('-m', 'nobody/none')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('on a worker'),
    })
  })

  test('an attempt outlives a killed command and needs no suite, and one budget holds across runs', async () => {
    let release: () => void
    const held = new Promise<void>((resolve) => (release = resolve))
    const f = await withSuite(['one'], async (_, results) => {
      await held
      return { ...(results.length > 0 ? { text: 'Done.' } : SOLVE), usage: { input: 500_000, output: 0 } }
    })
    const killed = f.evaluate()
    await until(() => expect(f.model.requests.length).toBe(1))
    killed.child.kill('SIGKILL')
    renameSync(join(f.root, 'suite/one'), join(f.root, 'away'))
    release()
    await until(async () =>
      expect(await f.store.db.query('SELECT FROM reprise.eval_jobs WHERE answer IS NULL')).toEqual([]),
    )
    renameSync(join(f.root, 'away'), join(f.root, 'suite/one'))

    const report = await f.evaluate('--attempts', '3', '--jobs', '1', '--budget', '1.2')
    expect(verdicts(report)).toEqual(['passed', 'error BUDGET', 'error BUDGET'])
    expect([report.code, f.model.requests.length]).toEqual([3, 3])
  })
})
