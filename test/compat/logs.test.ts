// The logs under ./logs stand for what users have stored. If a test here fails, change the code, never the logs.
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { describe, expect, onTestFinished, test } from 'vitest'
import { BUILT_IN_CODECS } from '../../src/core/wire/codecs.ts'
import { audit, createHarness, eventsOf, importSession, repair, replay, stats, verify, why } from '../../src/index.ts'
import { scriptedModel } from '../../src/measure/testing/index.ts'
import { messagesViolation } from '../../src/measure/testing/messages.ts'
import { cliWorld } from '../support/cli.ts'
import { scratch } from '../support/world.ts'

const here = (...parts: string[]) => path.join(fileURLToPath(new URL('.', import.meta.url)), ...parts)
const SETS = fs.readdirSync(here('logs'))

/** A set's sessions, read without the product's reader. What follows the last newline is torn. */
function sessionsOf(set: string) {
  const folder = here('logs', set, 'sessions')
  const files = fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.jsonl'))
  return files.map((file) => {
    const lines = fs.readFileSync(path.join(folder, file), 'utf8').split('\n').slice(0, -1)
    const events = lines.map((line) => JSON.parse(line)).map(({ crc: _, ...event }) => event)
    return { id: events[0].data.id, events }
  })
}

const dataOf = (events, wanted: string) => events.filter(({ type }) => type === wanted).map(({ data }) => data)

function restored<Place extends { home: string }>(set: string, place: Place): Place {
  fs.cpSync(here('logs', set), place.home, { recursive: true })
  return place
}

/** A new scripted model would refuse the signatures that an earlier one gave, so this one knows those of the log. */
async function modelFor(protocol: string, events: unknown[]) {
  const log = JSON.stringify(events)
  const violation = ({ json }) => messagesViolation(json, ({ signature }) => log.includes(`"signature":"${signature}"`))
  const model = await scriptedModel([{ text: 'Still here.' }], protocol === 'anthropic' ? { violation } : {})
  onTestFinished(() => model.close())
  return model
}

/** A harness on a scripted model that speaks `protocol`, without the plugin that the logs were written with. */
async function harnessOn(
  { home, cwd, model }: Awaited<ReturnType<typeof scratch>>,
  protocol: string,
  onWarning = (_text: string) => {},
) {
  const baseUrl = protocol === 'anthropic' ? new URL(model.url).origin : model.url
  const providers = { scripted: { protocol, baseUrl, vision: true } }
  const harness = await createHarness({ home, cwd, env: {}, config: { ...model.config, providers }, onWarning })
  onTestFinished(() => harness.close())
  return harness
}

describe('the logs cover (to add a set: npm run record:logs -- NAME)', () => {
  const events = SETS.flatMap(sessionsOf).flatMap((session) => session.events)

  test('every core event type', () => {
    // `npm run check:api` keeps this list equal to the code's.
    const types = fs.readFileSync(here('api.txt'), 'utf8').match(/(?<=^event )\S+/gm)
    expect(types.filter((type) => dataOf(events, type).length === 0)).toEqual([])
  })

  test('every revision of every codec', () => {
    const logged = dataOf(events, 'request/header').map(({ spec }) => `${spec.protocol} ${spec.revision}`)
    const known = BUILT_IN_CODECS.map(({ protocol, revision }) => `${protocol} ${revision}`)
    expect(new Set(logged)).toEqual(new Set(known))
  })

  test('images from both sides, subagents, calls by programs, forks, repairs, imports and events of plugins', () => {
    const holding = (type: string, field: string) => dataOf(events, type).some((data) => data[field])
    expect([holding('user/message', 'images'), holding('tool/result', 'images')]).toEqual([true, true])
    expect([holding('session/start', 'parent'), holding('tool/call', 'parent')]).toEqual([true, true])
    const origins = new Set(dataOf(events, 'session/origin').map(({ kind }) => kind))
    expect(origins).toEqual(new Set(['fork', 'repair', 'import']))
    expect(dataOf(events, 'plugin:witness/seen')).not.toEqual([])
  })
})

describe.each(SETS)('what %s stored', (set) => {
  const sessions = sessionsOf(set)

  test.each(sessions.filter(({ id }) => id !== 'damaged'))(
    '$id opens, verifies and resumes',
    async ({ id, events }) => {
      const w = restored(set, await scratch())
      const read = []
      for await (const event of eventsOf(w.store, id)) read.push(event)
      expect(read).toEqual(events)
      const sent = dataOf(events, 'request/sent')
      const requests = sent.filter(({ lost }) => !lost).length
      expect(await verify(w.store, id)).toMatchObject({ ok: true, events: events.length, requests })
      expect((await stats(w.store, id)).requests).toHaveLength(sent.length)
      expect(await audit(w.store, id)).toHaveLength(
        dataOf(events, 'tool/call').length + dataOf(events, 'permit/decided').length,
      )
      expect((await why(w.store, id, 1)).parts.map(({ source }) => source)).toContain('file:AGENTS.md')

      const { protocol } = dataOf(events, 'request/header').at(-1).spec
      const model = await modelFor(protocol, events)
      const warnings: string[] = []
      const harness = await harnessOn({ ...w, model }, protocol, (text) => void warnings.push(text))
      const session = await harness.resume(id, { cwd: w.cwd })
      // A built-in plugin that has only stopped guarding must not pass for a lost check, which aborts the waiting calls.
      expect(warnings.join()).not.toMatch(/not loaded now \([^)]*\bbash\b/)
      expect(await session.run('Are you there?')).toMatchObject({ reason: 'completed', answer: 'Still here.' })
      expect(model.violations).toEqual([])
      const lastWords = dataOf(events, 'user/message').findLast(({ source }) => /^(user|tool:subagent)$/.test(source))
      expect(model.requests[0].body.toString()).toContain(JSON.stringify(lastWords.content).slice(1, -1))
      await session.close()
      expect(await verify(w.store, id)).toMatchObject({ ok: true, requests: requests + 1 })
    },
  )

  test.each(['openai-chat', 'openai-responses', 'anthropic'])(
    '%s replays, until something of the user differs',
    async (id) => {
      const { home, cwd } = restored(set, await scratch())
      const scripted = { protocol: id, baseUrl: 'http://127.0.0.1:9', vision: true, contextWindow: 30_000 }
      const options = { home, cwd, env: {}, config: { providers: { scripted } } }
      expect(await replay(id, options)).toMatchObject({ matches: true, checked: { requests: 17 } })

      const denied = await replay(id, { ...options, rules: { deny: ['write(*.txt)'] } })
      expect(denied.divergence).toMatchObject({ kind: 'verdict', call: { name: 'write' } })
      const mine = {
        name: 'mine',
        replay: 'pure',
        apply: (ctx) => ctx.prompt.section({ id: 'tone', text: 'Be brief.' }),
      }
      const added = await replay(id, { ...options, plugins: [mine] })
      expect(added.divergence?.message).toBe('request 1 has a new system section "tone" from plugin:mine')
      const off = { ...options.config, plugins: [{ id: 'web-fetch', disabled: true }] }
      expect((await replay(id, { ...options, config: off })).divergence?.part?.name).toBe('web_fetch')
    },
  )

  test('a command that a crash left open is not run again', async () => {
    const w = restored(set, await cliWorld())
    w.model.push({ text: 'I will check.' })
    const { stdout } = await w.cli(
      'run',
      '-r',
      'crashed',
      '-C',
      w.cwd,
      '-m',
      'deepseek/deepseek-flash',
      '--mode',
      'full',
    )
    expect(stdout).toBe('I will check.\n')
    expect(dataOf(await w.events('crashed'), 'tool/result').map(({ code }) => code)).toEqual(['OUTCOME_UNKNOWN'])
    expect(w.exists('crashed.txt')).toBe(false)
  })

  test('damage is still found, and repaired', async () => {
    const { store, cwd } = restored(set, await scratch())
    expect(await verify(store, 'damaged')).toMatchObject({ ok: false, error: { code: 'LOG_DAMAGED' } })
    const { id, lostEvents } = await repair(store, 'damaged', cwd)
    expect([lostEvents, (await verify(store, id)).ok]).toEqual([1, true])
  })

  test('the snapshots of changed files can still be read', async () => {
    const w = restored(set, await cliWorld())
    expect((await w.cli('diff', 'anthropic', '--turn', '1')).stdout).toMatch(/anthropic\.txt\n@@.*\n\+two\n/)
  })

  test('an exported bundle imports and verifies', async () => {
    const { store, cwd } = await scratch()
    const { id } = await importSession(store, here('logs', set, 'shared.bundle'), { cwd })
    expect(await verify(store, id)).toMatchObject({ ok: true, requests: 2 })
  })
})
