import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { buildSync } from 'esbuild'
import { describe, expect, it, onTestFinished } from 'vitest'
import { note, readAll, SAMPLE, savedLog, scratch } from './store-samples.ts'

const ROOT = resolve(import.meta.dirname, '../../..')
const ignore = (): void => {}

/** Runs `script` in a process of its own that holds session `a`, and waits for the first thing that it says. */
async function writerProcess(home: string, script: string, limit = ':'): Promise<[ChildProcess, unknown]> {
  const folder = scratch()
  const outfile = join(folder, 'writer.mjs')
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'))
  const contents = `
    import { spawn } from 'node:child_process'
    import { fileStore } from './src/core/session/file-store.ts'
    const store = fileStore(process.argv[2])
    let seq = 0
    const writer = await store.open('a', () => seq++)
    const add = (data) => writer.append({ seq: seq++, time: 0, type: 'plugin:test/note', data, ignorable: true })
    const say = (value) => console.log(JSON.stringify(value))
    const failureOf = (action) => (async () => action())().then(() => null, ({ code, message }) => ({ code, message }))
    ${script}`
  buildSync({ stdin: { contents, resolveDir: ROOT }, outfile, bundle: true, platform: 'node', format: 'esm' })
  const child = spawn('sh', ['-c', `${limit}; exec "$@"`, 'sh', process.execPath, outfile, home], {
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  for await (const line of createInterface(child.stdout)) return [child, JSON.parse(line)]
  throw new Error('the writer said nothing')
}

async function ended(child: ChildProcess): Promise<number | null> {
  if (child.exitCode === null && child.signalCode === null) await once(child, 'exit')
  return child.exitCode
}

describe('a writer in another process', () => {
  it('holds the lock until it is killed, and its children do not inherit it', async () => {
    const { home, store } = await savedLog()
    const [child, orphan] = await writerProcess(home, `say(spawn('sleep', ['60'], { stdio: 'ignore' }).pid)`)
    onTestFinished(() => void process.kill(orphan as number))
    await expect(store.open('a', ignore)).rejects.toMatchObject({
      code: 'SESSION_LOCKED',
      message: `process ${child.pid} is writing to a. Wait, or run "reprise fork a". The workbench holds a session until you press Release.`,
    })
    child.kill('SIGKILL')
    await ended(child)
    await (await store.open('a', ignore)).close()
  })

  it.runIf(process.platform === 'linux')('is not taken for a later process that has its number', async () => {
    const { home, store } = await savedLog()
    const [child] = await writerProcess(home, `say('ready'); setInterval(() => {}, 1000)`)
    expect(await store.writing(['a'])).toEqual(['a'])
    child.kill('SIGKILL')
    await ended(child)
    const pidFile = readdirSync(home, { recursive: true }).find((name) => name.endsWith('writer.pid'))
    writeFileSync(join(home, pidFile), `${process.pid}\n`)
    for await (const _ of store.read('a')) expect(await store.writing(['a'])).toEqual([])
  })

  it('never looks like damage to a reader, and may be killed while it writes', async () => {
    const { home, store } = await savedLog()
    const [child] = await writerProcess(
      home,
      `say('ready'); setInterval(() => add('x'.repeat((seq * 7919) % 40000)), 1)`,
    )
    let seen = 0
    while (seen < 150) {
      const { length } = await readAll(store, 'a')
      expect(length).toBeGreaterThanOrEqual(seen)
      seen = length
    }
    child.kill('SIGKILL')
    await ended(child)
    let seq = 0
    const writer = await store.open('a', () => seq++)
    writer.append(note(seq, 'after'))
    await writer.close()
    expect((await readAll(store, 'a')).at(-1)).toEqual(note(seq, 'after'))
  })

  it.each([
    ['in a sync', ''],
    ['between syncs', 'await new Promise((resolve) => setTimeout(resolve, 10))'],
  ])('stops for good when the disk refuses a write %s, and the log opens later', async (_, wait) => {
    const { home, store } = await savedLog()
    const script = `
      add('fits')
      await writer.sync()
      add('x'.repeat(100000))
      ${wait}
      const sync = () => writer.sync()
      say([await failureOf(sync), await failureOf(() => add(1)), await failureOf(sync), await failureOf(() => writer.close())])`
    const [child, failures] = await writerProcess(home, script, 'ulimit -f 16')
    const failure = { code: 'LOG_WRITE_FAILED', message: expect.stringMatching(/log\.jsonl.*EFBIG.*ulimit.*-r a/) }
    expect(failures).toEqual([failure, failure, failure, null])
    expect(await ended(child)).toBe(0)
    const writer = await store.open('a', ignore)
    writer.append(note(SAMPLE.length + 1, 'later'))
    await writer.close()
    expect((await readAll(store, 'a')).slice(SAMPLE.length).map(({ data }) => data)).toEqual(['fits', 'later'])
  })

  it('leaves no part of a blob that the disk refused', async () => {
    const { home, path } = await savedLog()
    const script = `say(await failureOf(async () => (await store.blobs('a')).put(Buffer.alloc(100000))))`
    const [, failure] = await writerProcess(home, script, 'ulimit -f 16')
    expect(failure).toMatchObject({ code: 'BLOB_WRITE_FAILED' })
    expect(readdirSync(join(path, '../blobs'))).toEqual([])
  })
})
