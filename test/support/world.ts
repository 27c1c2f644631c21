import fs from 'node:fs'
import http from 'node:http'
import os from 'node:os'
import path from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { SERVER_KINDS } from '../../src/core/protocol/requests.ts'
import { PRESETS } from '../../src/core/wire/presets.ts'
import { createHarness, eventsOf, fileStore, type HarnessOptions } from '../../src/index.ts'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import { listen } from './proxy.ts'

/** A home, a workspace and a scripted model of a test's own. They are removed when it ends. */
export async function scratch() {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'reprise-test-')))
  const home = path.join(root, 'home')
  const cwd = path.join(root, 'workspace')
  for (const folder of [home, cwd]) fs.mkdirSync(folder)
  const model = await scriptedModel()
  onTestFinished(async () => {
    await model.close()
    fs.rmSync(root, { recursive: true, force: true, maxRetries: 5 })
  })
  // A local server that the developer happens to run is not the test's to find.
  const { host } = await listen(http.createServer((_, response) => response.writeHead(404).end()))
  const noServers = Object.fromEntries(SERVER_KINDS.map((kind) => [PRESETS[kind].baseUrlEnv, host]))
  const at = (file: string) => path.resolve(cwd, file)
  return {
    root,
    home,
    cwd,
    model,
    noServers,
    store: fileStore(home),
    path: at,
    exists: (file: string) => fs.existsSync(at(file)),
    read: (file: string, encoding: BufferEncoding = 'utf8') => fs.readFileSync(at(file), encoding),
    write(file: string, content: string | Uint8Array, mode?: number) {
      fs.mkdirSync(path.dirname(at(file)), { recursive: true })
      fs.writeFileSync(at(file), content, { mode })
      return at(file)
    },
  }
}

/** A scratch place with a harness on it, in `full` mode unless told otherwise. Its session starts on first use. */
export async function world(options: HarnessOptions = {}) {
  const place = await scratch()
  const { home, cwd, model } = place
  const store = options.store ?? place.store
  const warnings: string[] = []
  const live = []
  const build = async (given: HarnessOptions) => {
    const harness = await createHarness({
      home,
      cwd,
      onWarning: (text) => warnings.push(text),
      ...given,
      env: { PATH: process.env.PATH, HOME: place.root, LANG: 'C.UTF-8', ...place.noServers, ...given.env },
      config: {
        ...model.config,
        ...given.config,
        providers: { ...model.config.providers, ...given.config?.providers },
      },
    })
    harness.on('agent/live', ({ agent: _, ...event }) => live.push(event))
    return harness
  }
  let harness = await build({ mode: 'full', ...options })
  let opened: ReturnType<typeof harness.start> | undefined
  onTestFinished(() => harness.close())

  const session = () => {
    opened ??= harness.start()
    return opened
  }
  async function events(type?: string) {
    const open = await session()
    // Appended events are written at the next turn of the event loop.
    await new Promise(setImmediate)
    const all = []
    for await (const event of eventsOf(store, open.id)) if (!type || event.type === type) all.push(event)
    return all
  }
  async function run(prompt: string | undefined, replies = [{ text: 'Done.' }] as Parameters<typeof model.push>) {
    model.push(...replies)
    const result = await (await session()).run(prompt)
    expect(model.violations).toEqual([])
    return result
  }
  /** Makes these calls in one message, and gives their `tool/result` data in the same order. */
  async function calls(...made: [name: string, args: object][]) {
    await run('Go.', [{ calls: made.map(([name, args]) => ({ name, arguments: args })) }, { text: 'Done.' }])
    const log = await events()
    const ids = log.filter(({ type, data }) => type === 'tool/call' && !data.parent).map(({ data }) => data.callId)
    return ids
      .slice(-made.length)
      .map((id) => log.find(({ type, data }) => type === 'tool/result' && data.callId === id).data)
  }
  return {
    ...place,
    store,
    warnings,
    live,
    get harness() {
      return harness
    },
    session,
    events,
    run,
    calls,
    call: async (name: string, args: object) => (await calls([name, args]))[0],
    /** Closes the harness and resumes the session in a new one, with `changed` over the first options. */
    async reopen(changed: HarnessOptions = {}) {
      const { id } = await session()
      await harness.close()
      harness = await build({ ...options, ...changed })
      opened = harness.resume(id)
      return opened
    },
  }
}
