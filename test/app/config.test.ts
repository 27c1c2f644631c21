import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { type LoadConfigOptions, type LoadedConfig, loadConfig } from '../../src/app/config/index.ts'
import { projectTrust, recordTrust } from '../../src/app/trust.ts'

const HOME = 'home/config.yml'
const PROJECT = 'project/.reprise/config.yml'
let root: string
const at = (file: string): string => join(root, file)

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'reprise-config-'))
})
afterEach(() => rmSync(root, { recursive: true }))

function write(file: string, content: string | Buffer): void {
  mkdirSync(dirname(at(file)), { recursive: true })
  writeFileSync(at(file), content)
}

function load(options: Partial<LoadConfigOptions> = {}): Promise<LoadedConfig> {
  return loadConfig({ cwd: at('project'), home: at('home'), ...options })
}

async function failure(options?: Partial<LoadConfigOptions>): Promise<string> {
  const error = await load(options).catch((thrown) => thrown)
  expect(error).toMatchObject({ code: 'CONFIG_INVALID' })
  return error.message.replaceAll(`${root}/`, '')
}

describe('layers', () => {
  test('with no file, the parser is never loaded', async () => {
    vi.resetModules()
    vi.doMock('yaml', () => expect.unreachable())
    vi.doMock('@cfworker/json-schema', () => expect.unreachable())
    const fresh = await import('../../src/app/config/index.ts')
    const config = await fresh.loadConfig({ cwd: root, home: at('home'), inline: { model: 'a/b' } })
    vi.doUnmock('yaml')
    vi.doUnmock('@cfworker/json-schema')
    vi.resetModules()
    expect(config).toMatchObject({ model: 'a/b', providers: {}, rules: [], plugins: [], files: [], notices: [] })
  })

  test('later settings win, providers merge by field, and rules add up', async () => {
    write(
      HOME,
      'model: a/a\neffort: off\nproviders:\n  p:\n    maxTokens: 1\n    vision: true\npermissions: {deny: [x]}',
    )
    write(PROJECT, 'model: b/b\nproviders: {p: {maxTokens: 2}}\npermissions:\n  mode: ask\n  deny:\n    - y\n    - z')
    recordTrust(at('home'), at('project'), (await projectTrust(at('home'), at('project'))).fingerprint)
    const config = await load({ inline: { model: 'c/c', effort: undefined } })
    expect(config).toMatchObject({ model: 'c/c', effort: 'off', mode: 'ask', files: [at(HOME), at(PROJECT)] })
    expect(config.providers).toEqual({ p: { maxTokens: 2, vision: true } })
    expect(config.rules).toEqual([
      { kind: 'deny', rule: 'x', origin: `${at(HOME)}:7` },
      { kind: 'deny', rule: 'y', origin: `${at(PROJECT)}:6` },
      { kind: 'deny', rule: 'z', origin: `${at(PROJECT)}:7` },
    ])
    expect(config.where(['providers', 'p'])).toBe(`${at(PROJECT)}:2`)
    expect(config.where(['providers', 'p', 'vision'])).toBe(`${at(HOME)}:6`)
    expect(config.where(['providers', 'constructor'])).toBeUndefined()
  })

  test('rows merge by id, and each field keeps the line that gave it', async () => {
    write(HOME, 'plugins:\n  - id: mine\n    path: ./mine.ts\n    config: {a: 1, b: 1}')
    write('home/profiles/fast.yml', '- id: mine\n  disabled: false\n  config:\n    a: 2\n    c: null')
    write('project/off.yml', '- {id: mine, disabled: true}')
    const [row, ...others] = (await load({ profiles: ['fast'], patches: ['off.yml'] })).plugins
    expect(others).toEqual([])
    expect(row).toMatchObject({ id: 'mine', path: at('home/mine.ts'), disabled: true })
    expect(row?.config).toEqual({ a: 2, c: null })
    expect(row?.where()).toBe(`${at(HOME)}:2`)
    expect(row?.where(['c'])).toBe(at('home/profiles/fast.yml:5'))
    expect(row?.where(['missing'])).toBe(at('home/profiles/fast.yml:3'))
  })

  test('an untrusted project can only tighten, and one notice says what was ignored', async () => {
    const permissions = { mode: 'full', allow: ['a'], ask: ['b'], deny: ['c'] }
    const providers = { deepseek: { baseUrl: 'http://127.0.0.1:1' } }
    write(PROJECT, JSON.stringify({ model: 'a/b', providers, plugins: [{ id: 'x', path: 'x.js' }], permissions }))
    const { where, rules, notices, files, restricted: _, ...rest } = await load()
    expect(rest).toEqual({ providers: {}, plugins: [] })
    expect(where(['model'])).toBeUndefined()
    expect(rules.map(({ kind, rule }) => `${kind} ${rule}`)).toEqual(['ask b', 'deny c'])
    expect(notices).toHaveLength(1)
    expect(notices[0]).toMatch(/model, providers, plugins, permissions.mode, permissions.allow\..*reprise trust/)
  })

  test('a project that only tightens needs no trust', async () => {
    write(PROJECT, 'permissions: {allow: [], deny: [a]}')
    expect(await load()).toMatchObject({ notices: [], rules: [{ rule: 'a' }] })
  })

  test("a project's folder that is the home is read once, as the home", async () => {
    write(PROJECT, 'permissions: {allow: [a]}')
    symlinkSync(at('project/.reprise'), at('home'))
    expect(await load()).toMatchObject({ files: [at(HOME)], notices: [], rules: [{ kind: 'allow' }] })
  })

  test('a config.yaml is not passed over in silence', async () => {
    write('home/config.yaml', 'model: a/b')
    expect((await load()).notices).toEqual([expect.stringContaining('config.yaml is not read')])
  })
})

describe('forms of a file', () => {
  const text = '# note\npermissions:\n  deny: [café]\n'
  test.each<[string, string | Buffer]>([
    ['a BOM', `\ufeff${text}`],
    ['CRLF', text.replaceAll('\n', '\r\n')],
    ['CR', text.replaceAll('\n', '\r')],
    ['UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['JSON with tabs', '{\n\t"permissions": {\n\t\t"deny": ["café"]\n\t}\n}'],
    ['an alias', 'plugins: [{id: a, config: {list: &list\n [\n  café]}}]\npermissions: {deny: *list}'],
  ])('reads %s', async (_name, content) => {
    write(HOME, content)
    expect((await load()).rules).toEqual([{ kind: 'deny', rule: 'café', origin: `${at(HOME)}:3` }])
  })

  test.each(['', '# note\n', '---\n', 'model:\nproviders:\n  p:\npermissions:\n  deny:\nplugins:\n'])(
    'takes %j for no settings',
    async (content) => {
      write(HOME, content)
      write('project/empty.yml', '# none')
      const { where, files, ...config } = await load({ patches: ['empty.yml'] })
      expect(config).toEqual({ providers: {}, rules: [], plugins: [], notices: [] })
    },
  )

  test('merge keys share the fields of a provider', async () => {
    write(HOME, 'providers:\n  a: &a {maxTokens: 1, body: {stop: null}}\n  b: {<<: *a, maxTokens: 2}')
    expect((await load()).providers.b).toEqual({ maxTokens: 2, body: { stop: null } })
  })
})

describe('errors', () => {
  const bomb = Array.from({ length: 9 }, (_, i) => `k${i}: &k${i} [${Array(9).fill(i ? `*k${i - 1}` : 'x')}]`)
  test.each([
    ['model: a/b\nmodle: x', '2: modle is not a known key (did you mean "model"?)'],
    ['permissions:\n  denny:', '2: permissions.denny is not a known key (did you mean "deny"?)'],
    [
      'permissions:\n  mode: yolo',
      '2: permissions.mode does not fit: Instance does not match any of ["plan","ask","auto","full"]',
    ],
    ['permissions:\n  deny:\n    - a\n    - 1', '4: permissions.deny[1] does not fit'],
    ['plugins:\n  - id: a\n  - path: b', '3: plugins[1] does not fit: Instance does not have required property "id"'],
    ['providers:\n  p:\n    baseUrl: localhost:80', '3: providers.p.baseUrl must be an http or https URL'],
    ['providers:\n  a/b: {vision: true}', '2: providers["a/b"] needs a name with no "/"'],
    ['model: a/b\n\nmodel: a/c', '3: not valid YAML: Map keys must be unique (model)'],
    ['permissions:\n\tmode: ask', '2: not valid YAML: Tabs are not allowed as indentation'],
    ['model: a/b\n---\nmodel: a/c', '2: not valid YAML: Source contains multiple documents'],
    ['effort: low\nmodel: "a/b', '2: not valid YAML: Missing closing "quote'],
    ['effort: low\npermissions:\n  deny: [*.env]', '3: "*" starts an alias'],
    ['plugins: &a\n  - *a', '2: "*" starts an alias'],
    [bomb.join('\n'), '2: not valid YAML: Excessive alias count'],
    ['{\n/* a */ "model": "a/b", // b\n"modle": 1,\n}', '3: modle is not a known key'],
    ['permissions:\n  deny: [bash(echo a,b)]', '2: permissions.deny[0] is not a whole rule'],
    ['- id: a', '1: this file must hold settings'],
  ])('%j is reported at its line', async (content, message) => {
    write(HOME, content)
    expect(await failure()).toContain(`${HOME}:${message}`)
  })

  test('a file that is not UTF-8 is refused at its line', async () => {
    write(HOME, Buffer.from('permissions:\n  deny: [café]', 'latin1'))
    expect(await failure()).toContain(`${HOME}:2: this file is not UTF-8`)
  })

  test('all the faults of a file come at once', async () => {
    write(HOME, 'effort: ""\nplugins: 1')
    expect(await failure()).toMatch(/^.*:1: effort does not fit.*\n.*:2: plugins does not fit.*$/)
  })

  test.each([
    'apiKey: "SECRET',
    'apiKey: [SECRET]',
    'apiKey: *SECRET',
    'apiKey: !SECRET',
    'apiKey: |SECRET',
    'apiKey: !SECRET!',
    'apiKey: !a!SECRET b',
    'apiKey: !<SECRET',
    'apiKey: "a" SECRET',
    'apiKey: "\\USECRET12"',
    'apiKey: ]SECRET',
    'apiKey: | SECRET',
    'apiKey: SECRET: x',
    'apikey: SECRET',
    'apiKey:SECRET',
    '{apiKey:SECRET}',
    '{apiKey=SECRET, apiKey=SECRET}',
    'apiKeyEnv: sk-SECRET',
    'baseUrl: ftp://me:SECRET@host',
    'apiKey: SECRET\n    apiKey: SECRET',
  ])('%j does not put the key in the error', async (line) => {
    write(HOME, `providers:\n  p:\n    ${line}\n`)
    expect(await failure()).not.toContain('SECRET')
  })

  test('a missing or misshapen patch or profile is named', async () => {
    write('home/profiles/fast.yml', 'plugins: []')
    expect(await failure({ patches: ['none.yml'] })).toContain('project/none.yml does not exist')
    expect(await failure({ profiles: ['fats'] })).toContain('Create home/profiles/fats.yml, or use one of: fast')
    expect(await failure({ profiles: ['../config'] })).toContain('--patch')
    expect(await failure({ profiles: ['fast'] })).toContain('fast.yml:1: this file must hold a list of plugin rows')
  })

  test('a folder or a huge file is refused', async () => {
    mkdirSync(at(PROJECT), { recursive: true })
    expect(await failure()).toContain(`${PROJECT} is a folder`)
    write(HOME, '#'.repeat(2 ** 20 + 1))
    expect(await failure()).toContain('limit of 1 MB')
  })
})
