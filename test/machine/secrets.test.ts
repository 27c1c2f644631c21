import { generateKeyPairSync } from 'node:crypto'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { type FileKind, kindOfName, secretsInFile } from '../../src/machine/secrets/contents.ts'
import { withoutDeniedFiles } from '../../src/machine/secrets/denied.ts'
import { masksIn } from '../../src/machine/secrets/mask.ts'
import { Masker } from '../../src/machine/secrets/masker.ts'
import { Matcher } from '../../src/machine/secrets/matcher.ts'
import { type Secret, secretsInSetting } from '../../src/machine/secrets/values.ts'

const TOKEN = 'Zq81mVx0LpT47wKc93Hd'

function maskerOf(secrets: Secret[], key = 'k') {
  const masker = new Masker({ key: () => key, readable: () => new Set() })
  for (const secret of secrets) masker.add(secret)
  return masker
}
const ofFile = (name: string, text: string, kind = kindOfName(name) as FileKind) =>
  maskerOf(secretsInFile(name, kind, text))
const starred = (text: string) => masksIn(text).reduce((rest, mask) => rest.replace(mask.text, '*'), text)

describe('which values are secrets', () => {
  test.each([
    'PORT=3000',
    'NODE_ENV=development',
    'DB_USER=postgres',
    'PASSWORD=password',
    'DB_PASSWORD=changeme',
    'API_KEY=your-api-key-here',
    'API_URL=https://api.example.com/v2/organizations',
    'DATABASE_URL=postgres://postgres:postgres@localhost:5432/app_development',
    'TLS_KEY=./certs/server.key',
    'SECRET_STORE=/var/lib/app/secrets',
    'TOKEN_TTL=86400000',
    'TOKEN_HEADER=x-access-token',
    'SORT_KEY=created_at',
    'DJANGO_SETTINGS_MODULE=config.settings.local',
    'MODEL=claude-sonnet-4-5-20250929',
    'S3_BUCKET=acme-assets-2024-eu',
    'ALLOWED=localhost,127.0.0.1,app.example.com',
    'GREETING="Welcome to the application"',
    'GIT_SHA=9fceb02d0ae598e95dc970b74767f19372d61af8',
    'JWT_SECRET=$OTHER_SECRET',
    'DB_NAME=bookshop\nDB_PASSWORD=bookshop',
  ])('in .env, none in %j', (line) => expect(ofFile('.env', line).mask(line)).toBe(line))

  test.each([
    ['.env', `\ufeffA_TOKEN=${TOKEN}\r\nPORT=1\r\n`, TOKEN],
    ['.env.local', `export ANYTHING='${TOKEN}' # live`, TOKEN],
    ['prod.env', 'no assignment\nDB_PASSWORD="correct horse battery"', 'correct horse battery'],
    ['.env', 'PASSWORD=hunter2\nPASSWORD=other-one', 'hunter2'],
    ['.env', 'PASSWORD=tr0ub#4dor&3', 'tr0ub#4dor&3'],
    ['.env', `# OLD_TOKEN=${TOKEN}`, TOKEN],
    ['.env', `SECRET="first line of it\n${TOKEN}"`, 'first line of it'],
    ['.env', 'AWS_SECRET_ACCESS_KEY=/JalrXU7nFEMI/K7MDENG/bPxRfiCY3x9Q', '/JalrXU7nFEMI/K7MDENG/bPxRfiCY3x9Q'],
    ['.env', 'DATABASE_URL=postgres://app:p%40ss%2Fw0rd@db/app', 'p@ss/w0rd'],
    ['.env', 'PROXY=http://bob:p%40ssw0rd@proxy:3128', btoa('bob:p@ssw0rd')],
    ['.env', `HOOK_URL=https://chat.example.com/hooks/${TOKEN}`, TOKEN],
    ['.env', 'DB="Server=db;User Id=sa;Password=Wint3r!23;"', 'Wint3r!23'],
    ['.npmrc', `//registry.example.com/:_authToken=${TOKEN}`, TOKEN],
    ['.npmrc', `_auth=${btoa('deploy:s3cr3t-Pa55')}`, btoa('deploy:s3cr3t-Pa55')],
    ['.yarnrc.yml', 'npmScopes:\n  acme:\n    npmAuthToken: plain-words-here', 'plain-words-here'],
    ['pip.conf', `[global]\nindex-url = https://me:${TOKEN}@index.example.com/simple`, TOKEN],
    ['settings.xml', '<server><username>ci</username><password>Wint3r!23</password></server>', 'Wint3r!23'],
    ['gradle.properties', 'repoPassword=Wint3r!23', 'Wint3r!23'],
    ['.netrc', 'machine a.example.com login me password Wint3r!23', 'Wint3r!23'],
    ['master.key', '4f1c9a7be2d04c58a3b6e17f90d2c845\n', '4f1c9a7be2d04c58a3b6e17f90d2c845'],
  ])('%s: %j', (name, text, value) => expect(starred(ofFile(name, text).mask(`<${value}>`))).toBe('<*>'))

  test('in the environment, a name or a shape must say so', () => {
    const secrets = (name: string, value: string) => secretsInSetting(name, value).length > 0
    expect([secrets('PGPASSWORD', 'Wint3r!23'), secrets('X', `ghp_${TOKEN}${TOKEN}`)]).toEqual([true, true])
    expect([secrets('BUILD', TOKEN), secrets('PWD', '/tmp/t-Ab3dE9'), secrets('SSH_AUTH_SOCK', '/a/b.1')]).toEqual([
      false,
      false,
      false,
    ])
  })

  test('a private key is masked line by line, wherever it is from, and a certificate is not', () => {
    const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
    const pem = privateKey.export({ type: 'pkcs8', format: 'pem' }) as string
    const masked = '-----BEGIN PRIVATE KEY-----\n*\n*\n*\n-----END PRIVATE KEY-----\n'
    expect(starred(maskerOf([]).mask(pem))).toBe(masked)
    expect(starred(maskerOf([]).mask(JSON.stringify({ pem })))).toBe(JSON.stringify({ pem: masked }))
    expect(starred(ofFile('a.pem', pem).mask(pem.split('\n')[2]))).toBe('*')
    const open = publicKey.export({ type: 'spki', format: 'pem' }) as string
    expect(ofFile('a.pem', open).mask(open)).toBe(open)
  })

  test('of a denied source file, only the lines that are its own', () => {
    const text = 'import os\nimport numpy as np\n\nrate = margin * 1.37 + hidden_fee\n    return x\n}\n'
    expect(starred(ofFile('a.py', text, 'denied').mask(text))).toBe(text.replace(/rate.*/, '*'))
  })
})

describe('masks', () => {
  const value = 'Xk9"p\\a ss/é&7Qz2Lm'
  const masker = maskerOf([
    { name: 'A', value },
    { name: 'B', value: TOKEN },
  ])

  test.each([
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    new URLSearchParams({ v: value }).toString().slice(2),
    `${TOKEN.slice(0, 5)}\x1b[1;31m${TOKEN.slice(5, 9)}\x1b[0m${TOKEN.slice(9)}`,
  ])('cover the spelling %j, and give that back', (spelling) => {
    const masked = masker.mask(`(${spelling})`)
    expect(starred(masked)).toBe('(*)')
    expect(masker.unmask(masked, `x${spelling}x`)).toEqual({ text: `(${spelling})`, foreign: [] })
  })

  test('cover what a cut, or the edge of a piece of output, leaves of a value', () => {
    const texts = [`a ${TOKEN.slice(0, 7)} [line cut]`, `a ${TOKEN.slice(0, 10)}`, `${TOKEN.slice(10)} a`]
    expect(texts.map((text) => starred(masker.mask(text)))).toEqual(['a * [line cut]', 'a *', '* a'])
  })

  test('name their source, depend on the key, and are not masked again', () => {
    const secrets = [
      { name: 'SOME_TOKEN', value: TOKEN },
      { name: 'C', value: 'SOME_TOKEN' },
    ]
    const mask = maskerOf(secrets).mask(TOKEN)
    expect(mask).toMatch(/^\[secret:SOME_TOKEN:[\da-f]{16}\]$/)
    expect(maskerOf(secrets).mask(mask)).toBe(mask)
    expect(maskerOf(secrets, 'other').mask(TOKEN)).not.toBe(mask)
    expect(masksIn('[secret:SOME_TOKEN:0123456789abcdef]')).toEqual([])
  })
})

test('the matcher finds what a search for each text would', () => {
  const text = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b'), minLength, maxLength, size: 'max' })
  const property = fc.property(fc.array(text(6, 10), { maxLength: 60, size: 'max' }), text(0, 60), (all, within) => {
    const matcher = new Matcher<string>()
    for (const one of all) matcher.set(one, one)
    const wanted = (one: string) => !one.endsWith('bb')
    const longestFirst = all.filter(wanted).sort((a, b) => b.length - a.length)
    const expected = [...within].flatMap((_, start) => {
      const item = longestFirst.find((one) => within.startsWith(one, start))
      return item ? { start, end: start + item.length, item } : []
    })
    expect(matcher.find(within, wanted)).toEqual(expected)
  })
  fc.assert(property, { seed: 18, numRuns: 500 })
})

test("a patch loses the hunks of denied files, and keeps the others'", () => {
  const patch = (names: string) => `diff --git ${names}\nindex 1..2 100644\n--- a\n+++ b\n@@ -1 +1 @@\n-1234\n+5678\n`
  const text = `${patch('"a/keys/\\303\\251" "b/keys/\\303\\251"')}${patch('a/open b/open')}`
  const shown = withoutDeniedFiles(text, (path) => path === 'keys/é')
  expect(shown).toMatch(/\+\+\+ b\n\[The changes are left out.*\]\ndiff/)
  expect(shown.endsWith(patch('a/open b/open'))).toBe(true)
})
