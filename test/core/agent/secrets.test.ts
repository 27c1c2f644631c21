import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { tmpdir } from 'node:os'
import { resolve } from 'node:path'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { masksIn } from '../../../src/core/protocol/masks.ts'
import { replay, verify } from '../../../src/index.ts'
import { world } from '../../support/world.ts'

type World = Awaited<ReturnType<typeof world>>

const A = 'Zq81mVx0LpT47wKc93Hd'
const B = 'Hn52cRw7YbE04jUs68Gt'
const C = 'Vd37kPz9QaM15xFo24Ly'

const bash = async (w: World, command: string) => (await w.call('bash', { command })).content
const sent = (w: World) => JSON.stringify(w.model.requests)
const starred = (text: string) => masksIn(text).reduce((rest, mask) => rest.replace(mask.text, '*'), text)
const maskIn = (text: string) => masksIn(text)[0].text
const unnumbered = (text: string) => text.replace(/^\d+\t/gm, '')

function commit(w: World, files: Record<string, string | undefined>) {
  for (const [file, text] of Object.entries(files)) text === undefined ? fs.rmSync(w.path(file)) : w.write(file, text)
  const script = 'git init -q && git add -Af && git -c user.name=T -c user.email=t@example.test commit -qm Work'
  execFileSync('sh', ['-c', script], { cwd: w.cwd, env: { PATH: process.env.PATH, HOME: w.root } })
}

/** Waits until the clock has moved on, so that what was written is older than the session. */
async function aged() {
  const now = Date.now()
  await vi.waitUntil(() => Date.now() > now + 1, { interval: 2 })
}

describe('the guarantee', () => {
  const run = (characters: string) => fc.string({ unit: fc.constantFrom(...characters), minLength: 2, maxLength: 3 })
  const part = fc
    .tuple(run('abcdefghjkmnpqrstuvwxyz'), run('23456789'), run('ABCDEFGHJKLMNPQRSTUVWXYZ'))
    .map((runs) => runs.join(''))
  const secret = fc
    .tuple(part, part, fc.constantFrom('', '', '-', '/', '+', '@', '&', '%', ' ', '\\', 'é', '$'), part, part)
    .map((parts) => parts.join(''))
  const inUrl = encodeURIComponent
  const sources: Record<string, (value: string) => [file: string, text: string]> = {
    env: (value) => ['.env', `\ufeffPORT=3000\r\nexport API_TOKEN='${value}'\r\n`],
    nested: (value) => ['services/api/.env.production', `DATABASE_URL=postgres://app:${inUrl(value)}@db/app\n`],
    added: (value) => ['../added/.env', `PASSWORD='${value}'\n`],
    project: (value) => ['.npmrc', `//registry.example.com/:_authToken=${value}\n`],
    home: (value) => ['../.pip/pip.conf', `[global]\nindex-url = https://me:${inUrl(value)}@example.com/\n`],
    remote: (value) => ['lib/.git/config', `[remote "origin"]\n\turl = https://me:${inUrl(value)}@example.com/a.git\n`],
    denied: (value) => ['private/notes.txt', `${value}\n`],
    variable: () => ['unrelated.txt', ''],
  }
  const spellings: ((value: string) => string)[] = [
    (value) => value,
    (value) => JSON.stringify({ value }),
    (value) => `https://example.com/?v=${inUrl(value)}&w=1`,
    (value) => `${value.slice(0, 9)}\x1b[31m${value.slice(9)}\x1b[0m`,
  ]
  const routes: Record<string, [name: string, args: object]> = {
    read: ['read', { file_path: 'out.txt' }],
    grep: ['grep', { pattern: 'seen', path: 'out.txt' }],
    stderr: ['bash', { command: 'cat out.txt >&2; exit 1' }],
    long: ['bash', { command: 'seq 2200 | head -c 9980; cat out.txt; seq 9000' }],
    mismatch: ['edit', { file_path: 'out.txt', old_string: 'se en', new_string: '' }],
    program: [
      'run_code',
      { code: "return (await tools.read({ file_path: 'out.txt' })).lines[0].split('').reverse().join('')" },
    ],
  }
  const cases = fc.sample(
    fc.record({
      value: secret,
      source: fc.constantFrom(...Object.keys(sources)),
      spell: fc.constantFrom(...spellings),
      // Some put the value across the cut of grep's lines, or of read's.
      indent: fc.constantFrom(0, 0, 375, 1975),
      mode: fc.constantFrom('auto', 'full'),
      late: fc.boolean(),
    }),
    { seed: 18, numRuns: Number(process.env.FUZZ_RUNS ?? 16) },
  )

  test.each(cases)('no request holds $value from $source, and a rewrite keeps it', async (given) => {
    const { value, source, spell, indent, mode, late } = given
    const w = await world({
      mode,
      rules: { deny: ['read(private/**)'] },
      env: source === 'variable' ? { SERVICE_TOKEN: value } : {},
      tools: 'both',
    })
    fs.mkdirSync(w.path('../added'))
    ;(await w.session()).configure({ addDirs: [w.path('../added')] })
    if (late) await bash(w, 'echo ready')
    w.write(...sources[source](value))
    w.write('out.txt', `${'seen '.padEnd(indent, '.')}${spell(value)} end\n`)
    const original = `retries=1\r\nvalue=${spell(value)}\r\n`
    w.write('client.txt', original)

    const results = await w.calls(...Object.values(routes))
    expect(results.map(({ code }) => code)).toEqual([undefined, undefined, undefined, undefined, 'NO_MATCH', undefined])
    expect(masksIn(results[2].content), results[2].content.slice(-500)).toHaveLength(1)
    const shown = unnumbered((await w.call('read', { file_path: 'client.txt' })).content)
    await w.call('write', { file_path: 'client.txt', content: `${shown.replace('retries=1', 'retries=2')}\n` })
    const line = shown.split('\n')[1]
    await w.call('edit', { file_path: 'client.txt', old_string: line, new_string: `${line} # kept` })
    expect(w.read('client.txt')).toBe(original.replace('retries=1', 'retries=2').replace(/\r\n$/, ' # kept\r\n'))

    const spilt = await (await w.session()).blobs.get(results[3].details.spill)
    const everything = sent(w) + JSON.stringify([await w.events(), w.live]) + Buffer.from(spilt)
    const pieces = [value.slice(0, 8), value.slice(-8)].flatMap((piece) => [piece, [...piece].reverse().join('')])
    expect(pieces.filter((piece) => everything.includes(piece))).toEqual([])
  })
})

describe('what is known stays fresh', () => {
  test('a file of secrets over 1 MB is searched, and its values are masked in base64 too', async () => {
    const w = await world()
    w.write('.env', `${`# ${'filler '.repeat(100)}\n`.repeat(1500)}TOKEN=${A}\n`)
    expect(starred(await bash(w, 'tail -1 .env; tail -1 .env | base64'))).toBe('TOKEN=*\nVE9LRU49*K\n')
  })

  test('one that is too large to mask has results withheld, until it has gone by the next prompt', async () => {
    const w = await world()
    const large = `API_TOKEN=${A}\n${'# filler\n'.repeat(1_800_000)}`
    w.write('talk.key', `PK\0\0\0${large}`)
    expect(await bash(w, 'echo hi')).toBe('hi\n')
    w.write('.env', large)
    await w.run('See @.env')
    const results = await w.calls(
      ['read', { file_path: '.env', limit: 1 }],
      ['grep', { pattern: 'API', path: '.env' }],
      ['bash', { command: 'head -1 .env | cut -d= -f2; rm .env' }],
    )
    for (const { content } of results) expect(content).toMatch(/^\[This is withheld\. \.env .* over 16 MB/)
    expect(w.warnings).toEqual([expect.stringContaining("or resume with --deny 'read(.env)'.")])
    expect(sent(w) + JSON.stringify(await w.events())).not.toContain(A)
    expect(await bash(w, 'echo hi')).toBe('hi\n')
  })

  test("a version in git's history that is too large to learn is masked by its form, with a warning", async () => {
    const w = await world()
    commit(w, { '.env': `API_TOKEN=${A}\n${'# filler\n'.repeat(1_800_000)}` })
    fs.rmSync(w.path('.env'))
    expect(starred(await bash(w, 'git show HEAD:.env | head -1'))).toBe('API_TOKEN=*\n')
    expect(w.warnings).toEqual([expect.stringContaining("git's history")])
  })

  test('a key that a command makes and prints is masked, and so is one that it prints and removes', async () => {
    const w = await world()
    w.write('seed', A)
    expect(starred(await bash(w, 'mkdir -p a/b; echo "TOKEN=$(cat seed)" | tee a/b/.env'))).toBe('TOKEN=*\n')
    w.write('.env', `TOKEN=${B}\n`)
    expect(starred(await bash(w, 'cat .env; rm .env a/b/.env; cat seed'))).toBe('TOKEN=*\n*')
  })

  test('a job that prints a denied file while an editor saves it by rename shows no version of it', async () => {
    const w = await world({ rules: { deny: ['read(notes.txt)'] } })
    w.write('notes.txt', `${A}\n`)
    w.write('tail.sh', 'until [ -e stop ]; do cat notes.txt | tee -a printed; sleep 0.02; done')
    await w.call('bash', { command: 'sh tail.sh', run_in_background: true })
    for (const value of [A, B, C]) {
      fs.renameSync(w.write('draft', `${value}\n`), w.path('notes.txt'))
      // An editor is another process. Here the harness shares ours, and can look only once the event loop has turned.
      for (const _ of [1, 2]) await new Promise(setImmediate)
      await vi.waitUntil(() => w.exists('printed') && w.read('printed').includes(value), 5000)
    }
    // What the job has printed may still be on its way.
    w.write('stop', '')
    const { content } = await w.call('job', { action: 'output', id: 1, wait_ms: 10_000 })
    expect(new Set(masksIn(content).map(({ tag }) => tag)).size).toBe(3)
    expect(sent(w)).not.toMatch(new RegExp([A, B, C].join('|')))
  })

  test("git's earlier versions are masked, also of files that are gone", async () => {
    const w = await world({ rules: { deny: ['read(**/*.private)'] } })
    commit(w, {
      'a/x.private': `${A}\nthe merger closes on Friday\npin 4711\n`,
      '.env': `TOKEN=${B}\n`,
      'open.txt': 'one\n',
    })
    commit(w, { 'a/x.private': undefined, '.env': 'TOKEN=\n', 'open.txt': 'two\n' })
    expect(await bash(w, 'git log -p')).toContain('-one\n+two')
    expect(sent(w)).not.toContain('pin 4711')
    w.write('show.sh', 'git show HEAD~:a/x.private HEAD~:.env | grep -v pin')
    expect(starred(await bash(w, 'sh show.sh'))).toBe('*\n*\nTOKEN=*\n')
    commit(w, { 'b.private': `${C}\n` })
    commit(w, { 'b.private': undefined })
    expect(starred(await bash(w, 'git grep -h . HEAD~ | grep ^V'))).toBe('*\n')
  })

  test('a search of the history that is cut short leaves a warning, masks what shows by its form, and is made again', async () => {
    const bin = fs.mkdtempSync(`${tmpdir()}/slow-git-`)
    onTestFinished(() => fs.rmSync(bin, { recursive: true }))
    const git = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim()
    // It ends as it would at the time limit.
    const wrapper = `#!/bin/sh\ncase "$*" in *--objects*) [ -e ${bin}/quick ] || kill $$ ;; esac\nexec ${git} "$@"\n`
    fs.writeFileSync(`${bin}/git`, wrapper, { mode: 0o755 })
    const w = await world({ env: { PATH: `${bin}:${process.env.PATH}` } })
    commit(w, { '.env': `TOKEN=${A}\nDB=postgres://app:${B}@db/app\n`, 'a.key': `${C}\n` })
    commit(w, { '.env': undefined, 'a.key': undefined })
    expect(starred(await bash(w, 'git log -p -- .env'))).toContain('-TOKEN=*\n-DB=postgres://app:*@db/app\n')
    expect(JSON.stringify([w.warnings, w.live])).toContain("git's history did not finish")
    fs.writeFileSync(`${bin}/quick`, '')
    expect(starred(await bash(w, 'git show HEAD~:a.key'))).toBe('*\n')
  })

  test('a denied file that is too large to learn is not shown by git either', async () => {
    const w = await world({ rules: { deny: ['read(data/**)'] } })
    commit(w, { 'data/people.csv': Array.from({ length: 60_000 }, (_, n) => `person ${n},born 1970\n`).join('') })
    await bash(w, 'git log -p')
    w.write('find.sh', 'git grep 59999 HEAD')
    expect(await bash(w, 'sh find.sh')).toBe('HEAD:data/people.csv:[denied]\n')
    expect(sent(w)).not.toContain('born 1970')
  })

  test("a subagent's results are masked, and it can edit with the mask that its parent gives it", async () => {
    const w = await world()
    w.write('.env', `TOKEN=${A}\n`)
    const mask = maskIn(await bash(w, 'cat .env'))
    const edit = { file_path: '.env', old_string: `TOKEN=${mask}`, new_string: `API_TOKEN=${mask}` }
    await w.run('Go.', [
      { calls: [{ name: 'subagent', arguments: { prompt: `Rename the variable that holds ${mask}.` } }] },
      {
        calls: [
          { name: 'edit', arguments: edit },
          { name: 'bash', arguments: { command: 'cat .env' } },
        ],
      },
      { text: 'Renamed.' },
      { text: 'Done.' },
    ])
    expect(w.read('.env')).toBe(`API_TOKEN=${A}\n`)
    expect(sent(w)).toContain(`API_TOKEN=${mask}`)
    expect(sent(w)).not.toContain(A)
  })

  test('a UTF-16 file that a command prints byte by byte is masked', async () => {
    const w = await world()
    fs.writeFileSync(w.path('.env'), `\ufeffTOKEN=${A}\r\n`, 'utf16le')
    expect(starred(await bash(w, 'cat .env')).replaceAll('\\0', '')).toContain('TOKEN=*')
  })

  test('a file that a prompt attaches is masked', async () => {
    const w = await world()
    w.write('a/b/.env', `TOKEN=${A}\n`)
    w.write('app.log', `sent ${A}\n`)
    await w.run('Explain @app.log')
    expect(sent(w)).toContain('sent [secret:TOKEN:')
  })
})

describe('what is no secret', () => {
  test('what the user or the model wrote, before and after a resume', async () => {
    const w = await world()
    w.write('.env', `ONE_TOKEN=${A}\nTWO_TOKEN=${C}\n`)
    await w.run(`My token is ${A}.`)
    await bash(w, `echo NEW_TOKEN=${B} >> .env`)
    const expected = `ONE_TOKEN=${A}\nTWO_TOKEN=*\nNEW_TOKEN=${B}\n`
    expect(starred(await bash(w, 'cat .env'))).toBe(expected)
    await w.reopen()
    expect(starred(await bash(w, 'cat .env'))).toBe(expected)
  })

  test('what an example gives, unless the example was made in the session', async () => {
    const w = await world()
    w.write('.env.example', `ONE_TOKEN=${A}\n`)
    w.write('.env', `ONE_TOKEN=${A}\nTWO_TOKEN=${B}\n`)
    await aged()
    expect(starred(await bash(w, 'cp .env .env.example; cat .env.example'))).toBe(`ONE_TOKEN=${A}\nTWO_TOKEN=*\n`)
  })

  test('a line that a denied file shares with one that may be read, unless that is a new copy', async () => {
    const w = await world({ rules: { deny: ['read(private/**)'] } })
    const shared = 'logger = logging.getLogger(__name__)\n'
    commit(w, { 'private/a.py': `${shared}rate = margin * hidden_fee\n`, 'b.py': shared })
    await aged()
    expect(await bash(w, 'cat b.py')).toBe(shared)
    w.write('copy.sh', 'git show HEAD:private/a.py > c.py; cat c.py')
    expect(starred(await bash(w, 'sh copy.sh'))).toBe(`${shared}*\n`)
  })

  test('a word that the project already had, unless it looks random', async () => {
    const w = await world({ env: { SMTPPASS: 'newsletter' } })
    w.write('.env', `DB_PASSWORD=bookshop\nAPI_TOKEN=${A}\n`)
    w.write('README.md', `node-bookshop sends a newsletter with ${A}\n`)
    await aged()
    expect(starred(await bash(w, 'cat README.md'))).toBe('node-bookshop sends a newsletter with *\n')
  })

  test('but a weak password is one, whatever copies and guesses there are', async () => {
    const w = await world({ mode: 'full' })
    const line = 'DB_PASSWORD=sunshine99\n'
    for (const file of ['.env', 'old-copy.txt']) w.write(file, line)
    for (const file of ['app.log', 'ignored.txt']) w.write(file, 'tried sunshine99\n')
    w.write('secrets.yml', 'password: sunshine99\n')
    w.write('.gitignore', 'ignored.txt\n')
    await aged()
    await w.call('write', { file_path: 'guesses.txt', content: 'letmein77\nsunshine99\n' })
    expect(w.read('guesses.txt')).toBe('letmein77\nsunshine99\n')
    expect(starred(await bash(w, 'cut -d= -f2 .env > copy.txt; cat .env copy.txt'))).toBe('DB_PASSWORD=*\n*\n')
    await w.reopen()
    expect(starred(await bash(w, 'cat .env'))).toBe('DB_PASSWORD=*\n')
  })

  test("the log's own structure, so that checkpoints name the real file", async () => {
    const w = await world({ env: { MY_TOKEN: A } })
    await bash(w, 'echo x > "$MY_TOKEN.txt"')
    expect((await w.events('plugin:checkpoints/changed'))[0].data.files[0].path).toBe(`${A}.txt`)
  })
})

describe('a mask in a call', () => {
  test('does not reach an MCP server, which gets its real environment', async () => {
    const server = 'node_modules/@modelcontextprotocol/server-everything/dist/index.js'
    const env = { SERVICE_TOKEN: A, FOLDER: '/srv/shared/notes' }
    const mcpServers = { all: { command: process.execPath, args: [resolve(server)], env, deferred: false } }
    const w = await world({ config: { mcpServers } })
    const { content } = await w.call('mcp__all__get-env', {})
    expect(JSON.parse(starred(content))).toMatchObject({ ...env, SERVICE_TOKEN: '*' })
    expect(await w.call('mcp__all__echo', { message: maskIn(content) })).toMatchObject({ code: 'MASKED_SECRET' })
  })

  test('is refused wherever the value is not already, and its look-alike is text', async () => {
    const w = await world()
    w.write('.env', `TOKEN=${A}\n`)
    w.write('other.txt', 'x\n')
    const mask = maskIn(await bash(w, 'cat .env'))
    const refused = await w.calls(
      ['write', { file_path: 'new.txt', content: mask }],
      ['edit', { file_path: 'other.txt', old_string: 'x', new_string: mask }],
      ['bash', { command: `echo '${mask}' > new.txt` }],
      ['web_fetch', { url: `${w.model.url}/${mask}` }],
    )
    expect(refused.map(({ code }) => code)).toEqual(Array(4).fill('MASKED_SECRET'))
    expect([w.exists('new.txt'), w.read('other.txt')]).toEqual([false, 'x\n'])
    await w.call('write', { file_path: 'doc.md', content: '[secret:TOKEN:0123456789abcdef] [key]' })
    expect(w.read('doc.md')).toBe('[secret:TOKEN:0123456789abcdef] [key]')
  })

  test("works after a resume, for a provider's key too, and the log verifies", async () => {
    const w = await world({ env: { OPENAI_API_KEY: A } })
    w.write('servers.json', `{"env":{"KEY":"${A}"},"n":1}`)
    const shown = unnumbered((await w.call('read', { file_path: 'servers.json' })).content)
    const { id } = await w.reopen()
    await w.call('write', { file_path: 'servers.json', content: shown.replace('"n":1', '"n":2') })
    expect(w.read('servers.json')).toBe(`{"env":{"KEY":"${A}"},"n":2}`)
    expect(JSON.stringify(await w.events())).not.toContain(A)
    expect(await verify(w.store, id)).toMatchObject({ ok: true, requests: 4 })
  })

  test('is restored in a replay with live tools too', async () => {
    const env = { OPENAI_API_KEY: A, MY_TOKEN: B }
    const w = await world({ env })
    commit(w, { 'a.txt': `${A} ${B} 1` })
    const shown = unnumbered((await w.call('read', { file_path: 'a.txt' })).content)
    await w.call('write', { file_path: 'a.txt', content: shown.replace(/1$/, '2') })
    const { id } = await w.session()
    await w.harness.close()
    const options = { home: w.home, cwd: w.cwd, config: w.model.config, env: { ...env, PATH: process.env.PATH } }
    expect(await replay(id, { ...options, liveTools: true })).toMatchObject({ matches: true, checked: { results: 2 } })
  })

  test('is refused after a resume when the file has another value by then', async () => {
    const w = await world()
    w.write('.env', `TOKEN=${A}\n`)
    const mask = maskIn(await bash(w, 'cat .env'))
    w.write('.env', `TOKEN=${B}\n`)
    await w.reopen()
    const edit = { file_path: '.env', old_string: 'TOKEN=', new_string: `OLD=${mask}\nTOKEN=` }
    expect(await w.call('edit', edit)).toMatchObject({ code: 'MASKED_SECRET' })
  })
})
