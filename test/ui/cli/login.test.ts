import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import http from 'node:http'
import path from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { PRESETS } from '../../../src/core/wire/presets.ts'
import { CLI, cliWorld } from '../../support/cli.ts'
import { describeWith, TMUX } from '../../support/programs.ts'
import { listen } from '../../support/proxy.ts'

const KEY = 'sk-pasted-0123456789abcdef'

/** No key is set, and every preset leads to a server that answers `status`, or else to the scripted model. */
async function keyless(status?: number) {
  const w = await cliWorld()
  const asked: string[] = []
  const server = http.createServer(({ method, url, headers, socket }, response) => {
    const key = headers['x-api-key'] ?? headers.authorization?.slice('Bearer '.length)
    asked.push(`${method} ${url} ${key}`)
    if (!status) socket.destroy()
    else response.writeHead(status).end(JSON.stringify(status === 200 ? { data: [] } : { error: `not ${key}` }))
  })
  const url = status === undefined ? w.model.url : `http://${(await listen(server)).host}`
  for (const { baseUrlEnv } of Object.values(PRESETS)) w.env[baseUrlEnv] = url
  w.env.DEEPSEEK_API_KEY = undefined
  const file = path.join(w.home, 'credentials.json')
  const login = (...args: string[]) => w.start(['login', ...args], { input: `${KEY}\n` }).done
  return { ...w, asked, file, login, stored: () => JSON.parse(w.read(file)) }
}

describe('login', () => {
  test('checks each key for free, and keeps them in a private file until they are removed', async () => {
    const w = await keyless(200)
    for (const id of ['deepseek', 'anthropic', 'openrouter']) expect((await w.login(id)).code).toBe(0)
    expect(w.asked).toEqual([`GET /models ${KEY}`, `GET /v1/models ${KEY}`, `GET /key ${KEY}`])
    expect(fs.statSync(w.file).mode & 0o777).toBe(0o600)
    await w.cli('login', 'anthropic', '--remove')
    expect(w.stored()).toEqual({ deepseek: KEY, openrouter: KEY })
  })

  test('asks for one token where the free endpoint is missing, and a run then uses the key', async () => {
    const w = await keyless()
    w.model.push({ text: 'H' }, { text: 'Done.' })
    expect(await w.login('deepseek-official')).toMatchObject({ code: 0, stderr: '' })
    expect(w.model.requests[0].json).toMatchObject({ max_tokens: 1, stream: true })
    expect((await w.cli('run', 'Go.')).stdout).toBe('Done.\n')
    expect(w.model.requests[1].headers.authorization).toBe(`Bearer ${KEY}`)
  })

  test.each([
    [401, 1, 'AUTH', false],
    [402, 0, 'no credit', true],
    [500, 1, '--no-check', false],
    [0, 1, '--no-check', false],
  ])('an answer of %i exits %i and says "%s"', async (status, code, words, stored) => {
    const w = await keyless(status)
    const result = await w.login('deepseek')
    expect(result).toMatchObject({ code, stderr: expect.stringContaining(words) })
    expect(result.stdout + result.stderr).not.toContain(KEY)
    expect(w.exists(w.file)).toBe(stored)
  })

  test('--no-check contacts nobody, and an overriding variable is named', async () => {
    const w = await keyless(401)
    w.env.DEEPSEEK_API_KEY = 'sk-other-0123456789'
    expect((await w.login('deepseek-anthropic', '--no-check')).stderr).toMatch(/DEEPSEEK_API_KEY.*overrides/)
    expect([w.asked, w.stored()]).toEqual([[], { deepseek: KEY }])
  })

  test('a key among the arguments is neither taken nor repeated', async () => {
    const w = await keyless(200)
    for (const args of [[KEY], ['deepseek', KEY]]) {
      expect(await w.login(...args)).toMatchObject({ code: 2, stderr: expect.not.stringContaining(KEY) })
    }
    expect(w.exists(w.file)).toBe(false)
  })

  test.each([`DEEPSEEK_API_KEY=${KEY}`, `export DEEPSEEK_API_KEY="${KEY}"\r\n`, `'${KEY}'`])(
    'the key is taken out of %j',
    async (input) => {
      const w = await keyless(200)
      await w.start(['login', 'deepseek'], { input }).done
      expect(w.stored()).toEqual({ deepseek: KEY })
    },
  )

  test.each([
    ['nothing', Buffer.from(''), {}],
    ['a comment and a last comma', Buffer.from('{ // mine\n "openai": "a//b",\n}'), { openai: 'a//b' }],
    ['UTF-16', Buffer.from('\ufeff{"openai": "a"}\r\n', 'utf16le'), { openai: 'a' }],
  ])('a file that was saved by hand, with %s, keeps its keys', async (_, bytes, kept) => {
    const w = await keyless(200)
    w.write(w.file, bytes)
    await w.login('deepseek')
    expect(w.stored()).toEqual({ ...kept, deepseek: KEY })
  })

  test('a damaged file is named, kept and not quoted', async () => {
    const w = await keyless(200)
    w.write(w.file, '{"openai": sk-hush}')
    for (const { code, stderr } of [await w.login('deepseek'), await w.login('openai', '--remove')]) {
      expect([code, stderr.includes('credentials.json is damaged'), stderr.includes('hush')]).toEqual([2, true, false])
    }
    expect(w.read(w.file)).toBe('{"openai": sk-hush}')
  })
})

describeWith(TMUX, 'login on a terminal', () => {
  test('offers the providers, and does not echo the key', async () => {
    const w = await keyless(200)
    const tmux = (...args: string[]) =>
      execFileSync('tmux', ['-S', path.join(w.root, 'tmux'), ...args], { env: w.env, encoding: 'utf8' })
    const shows = (words: string) => expect.poll(() => tmux('capture-pane', '-p'), { timeout: 15_000 }).toContain(words)
    tmux('new-session', '-d', '-c', w.cwd, 'sh', '-c', '"$0" "$1" login; read _', process.execPath, CLI)
    onTestFinished(() => void tmux('kill-server'))
    await shows('by number or name')
    tmux('send-keys', '1', 'Enter')
    await shows('Paste the key for deepseek')
    tmux('send-keys', `${KEY}x`, 'BSpace', 'Enter')
    await shows('is valid')
    expect(tmux('capture-pane', '-p')).not.toContain('sk-')
    expect(w.stored()).toEqual({ deepseek: KEY })
  })
})

describe('doctor', () => {
  async function statuses(w: Awaited<ReturnType<typeof keyless>>, ...args: string[]) {
    const { code, stdout } = await w.cli('doctor', '--json', ...args)
    expect(stdout).not.toMatch(/sk-pasted|hush/)
    return { code, ...Object.fromEntries(JSON.parse(stdout).checks.map(({ name, status }) => [name, status])) }
  }

  test('asks only the chosen provider, or with none the local servers', async () => {
    const w = await keyless(200)
    expect(await statuses(w)).toMatchObject({ code: 1, model: 'failed' })
    expect(w.asked.splice(0).sort()).toEqual(
      ['/api/tags', '/api/v0/models', '/v1/models', '/v1/models'].map((path) => `GET ${path} undefined`),
    )
    Object.assign(w.env, { DEEPSEEK_API_KEY: KEY, OPENAI_API_KEY: 'sk-other-0123456789' })
    expect(await statuses(w)).toMatchObject({ code: 0, config: 'ok', model: 'ok', key: 'ok', ripgrep: 'ok' })
    expect(w.asked).toEqual([`GET /models ${KEY}`])
  })

  test('fails on a refused key, unless it is offline', async () => {
    const w = await keyless(401)
    Object.assign(w.env, { DEEPSEEK_API_KEY: KEY, HTTPS_PROXY: `http://ann:hush@${new URL(w.model.url).host}` })
    expect(await statuses(w, '--offline')).toMatchObject({ code: 0, key: 'ok', proxy: 'ok' })
    expect(w.asked).toEqual([])
    expect(await statuses(w)).toMatchObject({ code: 1, key: 'failed' })
  })

  test('goes on past a broken config', async () => {
    const w = await keyless(200)
    w.write(path.join(w.home, 'config.yml'), 'model: [')
    w.write('.reprise/config.yml', 'model: deepseek/other')
    fs.chmodSync(w.home, 0o755)
    w.env.ALL_PROXY = 'socks5://ann:hush@proxy.test'
    const expected = { code: 1, node: 'ok', home: 'warning', config: 'failed', proxy: 'failed', trust: 'warning' }
    expect(await statuses(w)).toMatchObject(expected)
    expect((await w.cli('doctor')).stdout).toMatch(/^failed +config .*config\.yml/m)
  })
})

test('doctor does not ask to install a program that the workspace merely holds', async () => {
  const w = await cliWorld()
  const { checks } = JSON.parse((await w.cli('doctor', '--offline', '--json', '-C', '/')).stdout)
  for (const name of ['git', 'bash'])
    expect(checks).toContainEqual({
      name,
      status: 'warning',
      detail: expect.stringContaining('the workspace is /. Name'),
    })
})
