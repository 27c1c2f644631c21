import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { basename } from 'node:path'
import { fileURLToPath } from 'node:url'
import { eventsOf } from 'reprise-harness'
import { scriptedModel } from 'reprise-harness/testing'
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest'
import { describeWith } from '../../test/support/programs.ts'
import { scratch } from '../../test/support/world.ts'
import { postgresStore } from '../dist/index.js'
import { INITDB, startServers } from './servers.mjs'

const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url))

export let servers: Awaited<ReturnType<typeof startServers>>

/** A suite on a real Postgres and, unless told otherwise, a real Temporal. */
export function describeFleet(name: string, suite: () => void, { withTemporal = true } = {}): void {
  const withServers = () => {
    beforeAll(async () => {
      servers = await startServers({ withTemporal })
    })
    afterAll(() => servers?.stop())
    suite()
  }
  describeWith([INITDB, '--version'], name, () =>
    withTemporal ? describeWith(['temporal', '--version'], 'on Temporal', withServers) : withServers(),
  )
}

export async function newStore(url?: string) {
  const store = await postgresStore(url ?? (await servers.database()))
  onTestFinished(() => store.close())
  return store
}

export const until = <T>(check: () => T, timeout = 90_000) => vi.waitFor(check, { timeout, interval: 100 })
export const calling = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })

/** A home, a repository, a scripted model and the built command. `script` gets a task's prompt and its results so far. */
export async function place(script: (prompt: string, results: string[]) => unknown) {
  const w = await scratch()
  const model = await scriptedModel(({ json: { messages } }) => {
    const prompt = messages.map(({ content }) => /^Task: (.*)/.exec(String(content))?.[1]).find(Boolean)
    return script(
      prompt,
      messages.flatMap(({ role, content }) => (role === 'tool' ? [content] : [])),
    )
  })
  onTestFinished(() => model.close())
  model.config.providers.scripted.price = { input: 1, output: 1 }
  // Commands tell a test how far they are by files there.
  w.write('../home/config.yml', JSON.stringify({ ...model.config, sandbox: { writable: [w.root] } }))
  w.write('a.txt', 'one\n')
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=T', '-c', 'user.email=t@example.org', ...args], {
      cwd: w.cwd,
      encoding: 'utf8',
    })
  for (const args of ['init -q', 'add .', 'commit -qm One']) git(...args.split(' '))
  const env: Record<string, string> = { PATH: process.env.PATH, HOME: w.root, REPRISE_HOME: w.home }

  function start(...args: string[]) {
    const child = spawn(process.execPath, [CLI, ...args], { cwd: w.root, env, stdio: ['ignore', 'pipe', 'pipe'] })
    const run = { child, stdout: '', stderr: '', code: undefined, done: undefined }
    for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (run[name] += text))
    run.done = once(child, 'close').then(([code]) => Object.assign(run, { code }))
    onTestFinished(() => void child.kill('SIGKILL'))
    return run
  }
  const cli = (...args: string[]) => start(...args).done
  async function ok(...args: string[]) {
    const { code, stdout, stderr } = await cli(...args)
    expect(code, stderr).toBe(0)
    return stdout.trim()
  }
  const file = (tasks: object[]) =>
    w.write(
      '../tasks.jsonl',
      tasks
        .map((task) => JSON.stringify({ repository: 'workspace', ...task, prompt: `Task: ${task.prompt}` }))
        .join('\n'),
    )
  const results = async () => (await ok('results', '--json')).split('\n').map((line) => JSON.parse(line))
  return { ...w, model, git, env, start, cli, ok, file, results }
}

/** The same, on a database and a queue of its own. */
export async function fleet(script: Parameters<typeof place>[0]) {
  const [w, url] = [await place(script), await servers.database()]
  const store = await newStore(url)
  Object.assign(w.env, {
    REPRISE_FLEET_STORE: url,
    REPRISE_FLEET_VOLUME: `${w.root}/volume`,
    REPRISE_FLEET_QUEUE: basename(w.root),
    TEMPORAL_ADDRESS: servers.address,
  })
  const states = async () =>
    (await store.db.query('SELECT state FROM reprise.tasks ORDER BY batch, place')).map(({ state }) => state)
  return {
    ...w,
    url,
    store,
    states,
    reach: (...wanted: string[]) => until(async () => expect(await states()).toEqual(wanted)),
    submit: (tasks: object[], ...flags: string[]) => w.ok('submit', w.file(tasks), ...flags),
    async worker(...flags: string[]) {
      const worker = w.start('worker', ...flags)
      await until(() => expect(worker.stderr).toContain('Ready'))
      return worker
    },
    async events(id: string, type?: string) {
      const all = []
      for await (const event of eventsOf(store, id)) if (!type || event.type === type) all.push(event)
      return all
    },
  }
}
