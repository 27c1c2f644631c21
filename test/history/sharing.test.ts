import { createHash } from 'node:crypto'
import { cpSync, readFileSync, statSync } from 'node:fs'
import { describe, expect, it, onTestFinished } from 'vitest'
import { fileStore } from '../../src/core/session/file-store.ts'
import { apply, EMPTY } from '../../src/core/session/fold.ts'
import { memoryStore } from '../../src/core/session/memory-store.ts'
import { owed } from '../../src/core/session/owed.ts'
import { BUNDLE_LIMITS, openBundle } from '../../src/history/bundle.ts'
import { diff } from '../../src/history/checkpoints/diff.ts'
import { fork } from '../../src/history/fork.ts'
import { planPrune, prune } from '../../src/history/prune.ts'
import { repair } from '../../src/history/repair.ts'
import { verify } from '../../src/history/requests.ts'
import { type ExportOptions, exportSession, saveExport } from '../../src/history/sharing/export.ts'
import { importSession } from '../../src/history/sharing/import.ts'
import { maskSecrets } from '../../src/history/sharing/redact.ts'
import { collect, prompt, readAll, save, start } from '../core/session/store-samples.ts'
import { cliWorld } from '../support/cli.ts'
import { world } from '../support/world.ts'

const TOKEN = `ghp_${'a1B2'.repeat(9)}`

/** A session in full mode that ran a subagent, and has a blob. */
async function recorded(text = 'done') {
  const w = await world({ rules: { allow: ['bash(ls *)'], deny: ['bash(rm *)'] } })
  await w.run(text, [{ calls: [{ name: 'subagent', arguments: { prompt: text } }] }, { text }, { text }])
  await w.call('write', { file_path: 'a.txt', content: text })
  await w.events()
  const store = fileStore(w.home)
  const id = (await store.list({ topLevel: true }))[0]?.id ?? ''
  const blob = createHash('sha256').update(text).digest('hex')
  const exported = async (options?: ExportOptions, from = id) =>
    (await collect(exportSession(store, from, options))).join('')
  const file = (content: string) => {
    w.write('bundle.jsonl', content)
    return w.path('bundle.jsonl')
  }
  return { w, store, id, blob, exported, file }
}

/** What someone who changes a bundle on purpose would do. */
function resealed(bundle: string): string {
  const body = bundle.slice(0, bundle.lastIndexOf('{"end"'))
  return `${body}${JSON.stringify({ end: true, sha256: createHash('sha256').update(body).digest('hex') })}\n`
}

describe('a bundle', () => {
  it('carries a session, its subagent and its blobs, and none of its rights', async () => {
    const { store, id, blob, exported, file } = await recorded()
    const path = file(await exported())
    expect(await readAll((await openBundle(path)).store, id)).toEqual(await readAll(store, id))
    const target = memoryStore()
    const imported = await importSession(target, path, { cwd: '/here' })
    expect(imported.id).not.toBe(id)
    expect(await target.listBlobs(imported.id)).toContain(blob)
    expect((await target.list({ cwd: '/here' })).map(({ parent }) => parent)).toEqual([undefined, imported.id])
    for (const each of [imported.id, ...imported.subagents]) {
      expect((await verify(target, each)).ok).toBe(true)
      const { settings } = (await readAll(target, each)).reduce(apply, EMPTY)
      expect(settings).toMatchObject({ cwd: '/here', mode: 'auto', rules: { allow: [], deny: ['bash(rm *)'] } })
    }
  })

  it('may have gained a byte order mark, CRLF and blank lines', async () => {
    const { store, id, exported, file } = await recorded()
    const path = file(`\ufeff\n${await exported()} \n\n`.replaceAll('\n', '\r\n'))
    expect(await readAll((await openBundle(path)).store, id)).toEqual(await readAll(store, id))
  })

  it('brings no work, wherever its log ends', async () => {
    const { store, id, exported, file } = await recorded()
    for (const { seq } of await readAll(store, id)) {
      const target = memoryStore()
      const bundle = await exported({}, await fork(store, id, { seq }))
      const imported = await importSession(target, file(bundle), { cwd: '/here' })
      const state = (await readAll(target, imported.id)).reduce(apply, EMPTY)
      expect(state.inbox).toEqual([])
      expect(['nothing', 'end-turn', 'end-step', 'close-calls', 'drop-request']).toContain(owed(state).kind)
    }
  })

  it("gives nobody its sender's rights when its import is killed", async () => {
    const { w, exported, file } = await recorded()
    const [home, left] = [w.path('importing'), w.path('left')]
    const target = fileStore(home)
    // The home is copied as a kill would leave it: with the sender's events, and none of those that disarm them.
    const create: typeof target.create = async (id, cwd) => {
      const writer = await target.create(id, cwd)
      const append = writer.append.bind(writer)
      writer.append = (event) => {
        if (event.type === 'session/origin' && event.data.kind === 'import') {
          void writer.sync()
          cpSync(home, left, { recursive: true })
        }
        append(event)
      }
      return writer
    }
    const { id } = await importSession({ ...target, create }, file(await exported()), { cwd: '/here' })
    const store = fileStore(left)
    expect(readFileSync(await store.locate(id), 'utf8')).toContain('"mode":"full"')
    await expect(store.open(id, () => {})).rejects.toThrow(`reprise prune ${id}`)
    await expect(fork(store, id)).rejects.toThrow('has not finished')
    await expect(repair(store, id, '/here')).rejects.toThrow('has not finished')
    await prune(store, await planPrune(store, { ids: [id] }))
    expect(await store.find(id)).toEqual([])
  })

  it('is refused at any fault, and nothing is stored', async () => {
    const { exported, file } = await recorded()
    const good = await exported()
    const faults: [string, RegExp][] = [
      ['', /is empty/],
      [good.slice(0, good.lastIndexOf('{"end"')), /truncated/],
      [good + good, /after the end/],
      [good.replace('"done"', '"dune"'), /hash does not match/],
      [resealed(good.replaceAll('"done"', '"dune"')), /cannot be rebuilt/],
      [resealed(good.replace('"base64":"', '"base64":"AAAA')), /blob does not match/],
      [resealed(good.replace('"session":"', '"session":"../')), /id is unusable/],
      [resealed(good.replace('"mode":"full"', '"mode":7')), /session\/settings/],
      [
        resealed(good.replace('"kind":"text","text"', '"kind":"text","txt"').replace('"stop":"end"', '"stop":1')),
        /assistant\//,
      ],
      [resealed(good.replace('"step/start"', '"step/end"')), /out of order/],
      [resealed(good.replace('"format":1', `"format":1,"x":${'['.repeat(999)}${']'.repeat(999)}`)), /nests/],
    ]
    const target = memoryStore()
    for (const [bundle, fault] of faults)
      await expect(importSession(target, file(bundle), { cwd: '/' })).rejects.toThrow(fault)
    expect(await target.find('')).toEqual([])
  })
})

describe('redaction', () => {
  it('leaves no secret in any format, and marks the bundle', async () => {
    const { exported, file } = await recorded(`use ${TOKEN} and PASSWORD="plain words" and opensesame`)
    for (const format of ['bundle', 'markdown', 'html', 'atif'] as const)
      expect(await exported({ format, redact: true, secrets: ['opensesame'] })).not.toMatch(
        /a1B2|plain words|sesame|base64/,
      )
    const path = file(await exported({ redact: true }))
    await expect(openBundle(path)).rejects.toMatchObject({ code: 'REDACTED' })
    expect((await importSession(memoryStore(), path, { cwd: '/' })).redacted).toBe(true)
  })

  it('leaves no hash that would confirm a guess at a file, and says which checkpoints are gone', async () => {
    const w = await world()
    const content = 'PASSWORD=hunter2\n'
    await w.calls(['write', { file_path: 'conf', content }], ['read', { file_path: 'conf' }])
    await w.events()
    const bundle = (await collect(exportSession(w.store, (await w.session()).id, { redact: true }))).join('')
    expect(bundle).not.toContain(createHash('sha256').update(content).digest('hex'))
    const { id } = await importSession(w.store, w.write('bundle.jsonl', bundle), { cwd: w.cwd })
    expect(await diff(w.store, id)).toEqual({ files: [], skipped: ['conf (redacted)'] })
  })

  it('does not keep a damaged log from being repaired', async () => {
    const { w, store, exported, file } = await recorded()
    const { id } = await importSession(store, file(await exported({ redact: true })), { cwd: w.cwd })
    expect((await repair(store, id, w.cwd)).id).toBe(id)
    const log = await store.locate(id)
    w.write(log, w.read(log).replace('"step/end"', '"step/and"'))
    const repaired = await repair(store, id, w.cwd)
    expect(repaired.lostEvents).toBe(1)
    expect((await readAll(store, repaired.id)).filter(({ type }) => type === 'assistant/message')).toHaveLength(4)
  })

  it.each([
    'postgres://me:hunter@2@db/app',
    'export DB_PASSWORD=hunter2',
    '{"apiKey": "a hunter2"}',
    '{\\"token\\":\\"hunter2\\"}',
    'curl -H "Authorization: Basic hunter2"',
    'login --password hunter2',
    '-sk-hunter2hunter2hunter2',
    '1\t-----BEGIN RSA PRIVATE KEY-----\n2\thunter2',
  ])('masks %j', (text) => expect(maskSecrets(text)).not.toContain('hunter'))

  it('leaves ordinary text alone', () => {
    const text = 'max_tokens: 5, a task-with-a-very-long-name, token === other, https://example.org:8080/a@b'
    expect(maskSecrets(text)).toBe(text)
  })
})

it('says that the folder of an export is missing', async () => {
  const { w, store, id } = await recorded()
  await expect(saveExport(w.path('no/run.jsonl'), exportSession(store, id), false)).rejects.toThrow(
    `cannot write ${w.path('no/run.jsonl')} (its folder does not exist).`,
  )
})

it.each(['bytes', 'lineBytes', 'sessions'])(
  'writes no bundle that an import would refuse for its %s',
  async (limit) => {
    const { w, store, id, exported } = await recorded()
    const real = { ...BUNDLE_LIMITS }
    onTestFinished(() => void Object.assign(BUNDLE_LIMITS, real))
    Object.assign(BUNDLE_LIMITS, { [limit]: 1 })
    await expect(saveExport(w.path('run.jsonl'), exportSession(store, id), false)).rejects.toMatchObject({
      code: 'EXPORT_FAILED',
      message: expect.stringContaining('too large to import'),
    })
    expect(w.exists('run.jsonl')).toBe(false)
    expect(await exported({ format: 'markdown' })).not.toBe('')
  },
)

it('keeps markup as text in a transcript', async () => {
  const markup = '</pre><script>alert(1)</script>\n````\n![a](b.png)'
  const { exported } = await recorded(markup)
  const page = await exported({ format: 'html' })
  expect(page).not.toContain('<script')
  expect(page).toContain('&lt;/pre&gt;&lt;script&gt;')
  expect(page).toContain("default-src 'none'")
  expect(await exported({ format: 'markdown' })).toContain(`\`\`\`\`\`text\n${markup}\n\`\`\`\`\`\n`)
})

it('prunes subagents with their parent, but not while it is in use or a fork needs them', async () => {
  const { store: live, id, exported, file, w } = await recorded()
  expect(await planPrune(live, { ids: [id] })).toEqual({ sessions: [], skipped: [{ id, reason: 'locked' }] })
  const store = memoryStore()
  const parent = await importSession(store, file(await exported()), { cwd: w.cwd })
  const forked = await fork(store, parent.id)
  await prune(store, await planPrune(store, { ids: [parent.id] }))
  expect(await store.find('')).toEqual([forked, ...parent.subagents].sort())
  expect((await verify(store, forked)).ok).toBe(true)
  await importSession(store, file(await exported()), { cwd: w.cwd })
  await prune(store, await planPrune(store, { cwd: w.cwd }))
  expect(await store.find('')).toEqual([])
})

it('exports, imports, searches and prunes from the command line', async () => {
  const { cli, home, cwd } = await cliWorld()
  await save(fileStore(home), [start('far', { cwd: '/elsewhere' }), prompt(1, 'Find the Needle (please)')])
  expect((await cli('export', 'far', '-o', 'a.jsonl', '--redact')).code).toBe(0)
  expect(statSync(`${cwd}/a.jsonl`).mode & 0o777).toBe(0o600)
  expect(await cli('export', 'far', '-o', 'a.jsonl')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--force'),
  })
  const id = (await cli('import', 'a.jsonl')).stdout.trim()
  expect(JSON.parse((await cli('sessions', '--search', 'needle (', '--json')).stdout)).toMatchObject([
    { id, snippet: 'Find the Needle (please)' },
  ])
  expect((await cli('prune', '--all')).code).toBe(2)
  expect((await cli('prune', '--older-than', '0d', '--all', '--dry-run')).stdout).toContain('Would delete 2 sessions')
  expect((await cli('prune', '--older-than', '0d')).stdout).toContain('Deleted 1 session')
  expect((await cli('sessions', '--all')).stdout).toMatch(/^far .* \/elsewhere .*\n$/)
}, 60_000)
