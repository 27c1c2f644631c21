import { execFile } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { describe, expect, test } from 'vitest'
import { CLI, cliWorld } from '../../support/cli.ts'
import { callTo } from '../../support/plugins.ts'
import { BUBBLEWRAP, describeWith } from '../../support/programs.ts'

const RUN = ['run', '--mode', 'full']
const effect = (n: number) => callTo('bash', { command: `echo ${n} >> effects` })

/** The command, started by a shell script that has it as "$@". */
const through = (script: string): string[] => ['/bin/sh', '-c', script, 'sh', process.execPath, CLI]

describe.runIf(process.platform === 'linux')('kill -9', () => {
  test('at seeded instants in mixed work loses nothing, repeats nothing and leaves no process', async () => {
    const script = fileURLToPath(new URL('../../../bench/faults.mjs', import.meta.url))
    const { stdout } = await promisify(execFile)(process.execPath, [script, '8'])
    expect(JSON.parse(stdout).effects).toBeGreaterThan(0)
  }, 180_000)
})

describeWith(BUBBLEWRAP, 'a home', () => {
  const mounted = (...mounts: string[]): string[] => ['bwrap', '--dev-bind', '/', '/', ...mounts]

  test('whose disk fills up stops the run, which goes on once there is room and repeats nothing', async () => {
    const w = await cliWorld()
    const fill = callTo('bash', { command: `echo 2 >> effects; cat /dev/zero > '${w.home}/ballast'` })
    // The text cannot fit in what is left of the log's last page.
    w.model.push(effect(1), fill, { text: 'Long. '.repeat(20_000), ...effect(3) }, { text: 'Done.' })
    const script = `"$@" Go.; echo "exit $?"; cat effects; rm "$REPRISE_HOME/ballast"; "$@" -c && "$1" "$2" verify last >&2`
    const command = [...mounted('--size', `${2 ** 20}`, '--tmpfs', w.home), ...through(script)]
    const { code, stdout, stderr } = await w.start(RUN, { command }).done
    expect(stderr).toMatch(/_WRITE_FAILED: .*ENOSPC.*Free some disk space/)
    expect([code, stdout]).toEqual([0, 'exit 1\n1\n2\nDone.\n'])
    expect(w.read('effects')).toMatch(/^1\n2\n(3\n)?$/)
  })

  test('whose disk fills up prints with --json only what the log took', async () => {
    const w = await cliWorld()
    const fill = callTo('bash', { command: `cat /dev/zero > '${w.home}/ballast'` })
    w.model.push(fill, { text: 'Long. '.repeat(20_000) })
    const script = '"$@" --json Go. | wc -l; "$1" "$2" log last | wc -l'
    const command = [...mounted('--size', `${2 ** 20}`, '--tmpfs', w.home), ...through(script)]
    const [printed, logged] = (await w.start(RUN, { command }).done).stdout.split('\n').map(Number)
    expect(printed).toBeGreaterThan(0)
    expect(printed).toBeLessThanOrEqual(logged)
  })

  test('that is read-only can be read, and a run is refused before anything is sent', async () => {
    const w = await cliWorld()
    w.model.push({ text: 'Done.' })
    await w.cli(...RUN, 'Go.')
    const command = [...mounted('--ro-bind', w.home, w.home), process.execPath, CLI]
    for (const args of [['Again.'], ['-c', 'Again.']]) {
      const { code, stderr } = await w.start([...RUN, ...args], { command }).done
      expect([code, stderr]).toEqual([1, expect.stringMatching(/^HOME_UNUSABLE: .*EROFS.*set REPRISE_HOME/)])
    }
    expect(w.model.requests).toHaveLength(1)
    for (const args of [['sessions'], ['show', 'last'], ['verify', 'last'], ['export', 'last']])
      expect(await w.start(args, { command }).done).toMatchObject({ code: 0, stderr: '' })
  })
})

test('a workspace that vanishes fails the calls that need it, is not made again, and leaves a sound log', async () => {
  const w = await cliWorld()
  const remove = callTo('bash', { command: `rm -r '${w.cwd}'` })
  w.model.push(remove, effect(1), callTo('write', { file_path: 'a', content: 'x' }), { text: 'It is gone.' })
  const { code, stdout } = await w.cli(...RUN, '--json', 'Go.')
  const events = stdout.split(/(?<=\n)/).map((line) => JSON.parse(line))
  const codes = events.filter(({ type }) => type === 'tool/result').map(({ data }) => data.code)
  expect([code, codes, fs.existsSync(w.cwd)]).toEqual([0, [undefined, 'FOLDER_MISSING', 'FOLDER_MISSING'], false])

  const [{ id }] = await w.store.list()
  expect((await w.start(['verify', id], { cwd: w.root }).done).code).toBe(0)
  const resumed = await w.start(['run', '-r', id, 'Again.'], { cwd: w.root }).done
  expect([resumed.code, resumed.stderr]).toEqual([2, expect.stringContaining(w.cwd)])
})

test.each(['run Go.', 'sessions', 'show last', 'config', 'plugin list'])(
  '"%s" in a folder that is gone says so',
  async (args) => {
    const w = await cliWorld()
    const { code, stderr } = await w.start(args.split(' '), { command: through('rmdir "$PWD"; exec "$@"') }).done
    expect([code, stderr]).toEqual([2, expect.stringMatching(/^USAGE: the current folder is gone/m)])
  },
)

test.each([
  ['has no reader', 'exec "$@"', 0],
  ['is closed', 'exec "$@" >&- 2>&-', 0],
  ...(fs.existsSync('/dev/full') ? [['is full', 'exec "$@" >/dev/full', 1] as const] : []),
])('a run whose stdout %s finishes its work and its log', async (_, script, status) => {
  const w = await cliWorld()
  w.model.push(effect(1), effect(2), { text: 'Done.' })
  const { child, done } = w.start([...RUN, '--json', 'Go.'], { command: through(script) })
  child.stdout.destroy()
  const { code, stderr } = await done
  expect([code, stderr.includes('OUTPUT_FAILED'), w.read('effects')]).toEqual([status, status === 1, '1\n2\n'])
  expect((await w.events()).at(-1)).toMatchObject({ type: 'turn/end', data: { reason: 'completed' } })
})

test('a signal that comes as a dispatch is synced stops the effect', async () => {
  const w = await cliWorld()
  const plugin = path.join(w.root, 'interrupter.mjs')
  fs.writeFileSync(
    plugin,
    `import fs from 'node:fs'
    export const name = 'interrupter'
    export function apply(ctx) {
      // With the clock stopped every sync counts as quick, and so runs on the main thread.
      const now = Date.now()
      Date.now = () => now
      // Waiting for a file puts the dispatch in the poll phase, which is where a single immediate hears nothing.
      ctx.on('tools/pre-execute', async () => void (await fs.promises.stat('.')))
      ctx.tools.guard((call) => void (call.arguments.last && process.kill(process.pid, 'SIGINT')))
      const execute = ({ last }) => String(last && fs.writeFileSync('ran', ''))
      ctx.tools.register({ name: 'act', description: 'Acts.', parameters: { type: 'object' }, execute })
    }`,
  )
  // A checkpoint before the effect would let the signal in by chance.
  fs.writeFileSync(path.join(w.home, 'config.yml'), 'plugins: [{ id: checkpoints, disabled: true }]')
  w.model.push(callTo('act', {}), callTo('act', {}), callTo('act', { last: true }))
  const { code } = await w.cli(...RUN, '--plugin', plugin, 'Go.')
  expect([code, w.exists('ran')]).toEqual([130, false])
})

test.runIf(fs.existsSync('/dev/full')).each(['show', 'log', 'export'])(
  '%s names a full stdout, and no bug',
  async (name) => {
    const w = await cliWorld()
    w.model.push({ text: 'Done.' })
    await w.cli(...RUN, 'Go.')
    const { code, stderr } = await w.start([name, 'last'], { command: through('exec "$@" >/dev/full') }).done
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^OUTPUT_FAILED: [^\n]*ENOSPC[^\n]*\n$/)])
  },
)

test('a run whose log is deleted stops before its next effect', async () => {
  const w = await cliWorld()
  w.model.push(callTo('bash', { command: `rm -r '${w.home}/sessions'` }), effect(1), { text: 'Done.' })
  const { code, stderr } = await w.cli(...RUN, 'Go.')
  expect([code, w.exists('effects'), w.model.requests.length]).toEqual([1, false, 1])
  expect(stderr).toMatch(/LOG_WRITE_FAILED: .*was deleted/)
})

test('a missing temp folder is named by the demo and by the doctor', async () => {
  const w = await cliWorld()
  w.env.TMPDIR = `${w.cwd}/missing`
  expect((await w.cli('demo')).stderr).toMatch(/^TEMP_UNUSABLE: .*missing.*set TMPDIR/)
  expect((await w.cli('doctor', '--offline')).stdout).toMatch(/missing.*set TMPDIR/)
})
