import { execSync } from 'node:child_process'
import { generateKeyPairSync } from 'node:crypto'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { masksIn } from '../../src/core/protocol/masks.ts'
import { type FileKind, kindOfName, secretsInBytes, secretsInFile } from '../../src/machine/secrets/contents.ts'
import { withoutDeniedFiles } from '../../src/machine/secrets/denied.ts'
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
    'PASSWORD_HASHER=argon2id',
    'TOKEN_SIGNING_ALG=RS256-PSS',
    'SECRET_KEY_FILENAME=signing-material',
    'TOKEN_EXPIRES_IN=15minutes',
    'TOKENIZER=sentencepiece',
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

  const inEnvironment = (line: string) => {
    const at = line.indexOf('=')
    return starred(maskerOf(secretsInSetting(line.slice(0, at), line.slice(at + 1))).mask(line))
  }

  const NAMED = [
    'PGPASSWORD=*',
    'DBPASS=*',
    'SMTPPWD_2=*',
    'EXTRA_HEADERS=accept: text/html\nx-api-key: *',
    'OTEL_EXPORTER_OTLP_HEADERS=api-key=*,tenant=engineering',
    'OTEL_EXPORTER_OTLP_HEADERS=tenant=engineering,dbpass=*',
    'CONFIG={"db":{"user":"reporting","password":"*"},"url":"https://example.com"}',
    'CONFIG={"inner":"{\\"password\\":\\"*\\"}"}',
    'CONFIG={user: reporting, password: *}',
    'JAVA_OPTS=-Xmx512m -Djavax.net.ssl.trustStorePassword=* -Dfile.encoding=UTF-8',
    "JAVA_OPTS=-Ddb.pass='*' -Duser.timezone=Europe/Paris",
    'ARGS=--user reporting --password * --verbose',
    'ODBC=Server=db.example.com;Pwd={*};Database=reporting',
    'JDBC=jdbc:sqlserver://db:1433;user=reporting;password=*;encrypt=true',
    'MYSQL=app:*@tcp(db:3306)/reporting',
    'QUERY=format=compact&dbpass=*&page=1',
  ]
  const UNNAMED = [
    'HONEYCOMB=*',
    'API_HASH=*',
    'OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=*,x-honeycomb-dataset=reporting',
    'HEADERS=x-team:*',
    'AUTH_HEADER=*',
    'PEERS=["*","*"]',
    'CONFIG={"team":"*"}',
    'RPC_URL=https://rpc.example.com/v2/*',
    'FEED=https://example.com/feed?code=*&page=1',
  ]
  test.each(NAMED)('in the environment, even a weak value in %j', (shape) => {
    expect(inEnvironment(shape.replaceAll('*', 'Wint3r!23'))).toBe(shape)
  })

  test.each([...NAMED, ...UNNAMED])('in the environment, a random value in %j', (shape) => {
    for (const value of [TOKEN, 'Db71kQw93Zx0', '4f1c9a7be2d04c58a3b6e17f90d2c845', 'k9Lp!2xQw7$Zr4mB'])
      expect(inEnvironment(shape.replaceAll('*', () => value))).toBe(shape)
  })

  test.each([
    'PWD=/tmp/t-Ab3dE9',
    'SSH_AUTH_SOCK=/a/b.1',
    'SSH_ASKPASS=ksshaskpass',
    'BYPASS=internal-services',
    'TMPDIR=/var/folders/k1/x9f3b7q52lz8d4m6c0w1r5t80000gn/T/',
    'CC=/nix/store/9x3b7q52lz8d4m6c0w1r5t8a1k2j3h4g-gcc-13.2.0/bin/g++',
    'PATH=/opt/secrets:/nix/store/9x3b7q52lz8d4m6c0w1r5t8a1k2j3h4g-jq/bin:/usr/bin',
    'GITHUB_SHA=9fceb02d0ae598e95dc970b74767f19372d61af8',
    'BUILT_FROM=9fceb02d0ae598e95dc970b74767f19372d61af8',
    'GITHUB_HEAD_REF=renovate/9x3b7q52lz8d4m6c0w1r',
    'RELEASE=1.4.0-rc.1+9x3b7q52lz8d4m6c',
    'HOSTNAME=3f9a1c7e5b2d',
    'CDN=d1x9f3b7q52lz8d4m6.cloudfront.net',
    'INVOCATION_ID=4f1c9a7be2d04c58a3b6e17f90d2c845',
    'TERM_SESSION_ID=w0t0p0:5B1E7C3A-9D24-4F68-A1B3-7C9E2D4F6A81',
    'WT_SESSION=5b1e7c3a-9d24-4f68-a1b3-7c9e2d4f6a81',
    'DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1000/bus,guid=4f1c9a7be2d04c58a3b6e17f90d2c845',
    'SESSION_MANAGER=local/desk:@/tmp/.ICE-unix/2114,unix/desk:/tmp/.ICE-unix/2114',
    'LS_COLORS=rs=0:di=01;34:*.pass=00:*.token=00:*.tar=01;31',
    'NO_PROXY=token-service:8200,localhost',
    'SOURCE=arn:aws:secretsmanager:us-east-1:123456789012:secret:reporting',
    'JAVA_OPTS=-XX:+UseG1GC -XX:MaxRAMPercentage=75.0 -XX:+HeapDumpOnOutOfMemoryError -Dpassword.file=/run/pw',
    'npm_config_user_agent=npm/10.8.2 node/v20.19.0 linux x64 workspaces/false',
  ])('in the environment, none in %j', (line) => expect(inEnvironment(line)).toBe(line))

  test.each<[string, (text: string) => Buffer]>([
    ['UTF-16LE', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['UTF-16BE', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
    ['UTF-16 with no mark', (text) => Buffer.from(text, 'utf16le')],
    ['Windows-1252', (text) => Buffer.from(text, 'latin1')],
    ['lines that end in CR', (text) => Buffer.from(text.replaceAll('\n', '\r'))],
  ])('a file saved in %s', (_, save) => {
    const bytes = save(`DB_PASSWORD=café-crème\n_authToken=${TOKEN}\n`)
    for (const [name, kind] of [
      ['.env', 'env'],
      ['.npmrc', 'settings'],
    ] as const) {
      const masker = maskerOf(secretsInBytes(name, kind, bytes))
      expect(starred(masker.mask(`café-crème ${TOKEN}`))).toBe('* *')
    }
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

describe('encoded output', () => {
  const value = `é${TOKEN}/Hn52cRw7YbE04jUs68Gt`
  const masker = maskerOf([{ name: 'A', value }])
  const file = (pad: number, secret: string) => `# ${'x'.repeat(pad)}\nTOKEN=${secret}\nPORT=3000\n`
  const wrapped = (text: string) =>
    Buffer.from(text)
      .toString('base64')
      .replace(/.{76}(?=.)/g, '$&\n')
  const hex = (text: string) => Buffer.from(text).toString('hex')
  const od = (options: string) => (input: string) =>
    execSync(`od -v ${options}`, { input, env: { ...process.env, LC_ALL: 'C' } }).toString()
  const rows = (layout: (digits: string, shown: string) => string) => (text: string) =>
    hex(text).replace(/.{1,32}/g, (digits, at) => {
      const shown = Buffer.from(digits, 'hex')
        .toString('latin1')
        .replace(/[^ -~]/g, '.')
      return `${(at / 2).toString(16).padStart(8, '0')}${layout(digits, shown)}\n`
    })
  const forms: Record<string, (text: string) => string> = {
    base64: wrapped,
    base64url: (text) => `state=x${Buffer.from(text).toString('base64url')}&a=1`,
    'base64 in JSON': (text) => JSON.stringify({ content: `${wrapped(text)}\n` }),
    'base64 in YAML': (text) => `data:\n  env: |\n${wrapped(text).replace(/^/gm, '    ')}\nkind: Secret\n`,
    'base64 in a search': (text) => wrapped(text).replace(/^/gm, 'deploy/Secrets2.txt:12:'),
    'base64 in a patch': (text) => wrapped(text).replace(/^/gm, '+'),
    'xxd -p': (text) => hex(text).replace(/.{60}/g, '$&\n'),
    'xxd -i': (text) => hex(text).replace(/.{24}/g, '$&\n  ').replace(/\w\w/g, '0x$&, '),
    xxd: rows((digits, shown) => `: ${digits.replace(/.{4}/g, '$& ').padEnd(41)}${shown}`),
    'hexdump -C': rows(
      (digits, shown) => `  ${digits.replace(/../g, '$& ').replace(/.{24}/, '$& ').padEnd(50)}|${shown}|`,
    ),
    'od -tx1': od('-An -tx1'),
    'od -x': od('-x'),
    'od -c': od('-c'),
  }

  test.each(Object.keys(forms))('%s shows nothing of a value wherever it starts, and leaves other text', (name) => {
    const form = forms[name]
    const other = `Ѣ${'Jb37kPz9QaM15xFo24Ly'.repeat(2)}w`
    const both = maskerOf([value, other].map((value) => ({ name: 'A', value })))
    for (const pad of [0, 1, 2, 7, 13, 31, 32, 33, 47]) {
      const [text, plain] = [form(file(pad, value)), form(file(pad, other))]
      const masked = both.mask(text)
      // Two values of one length look the same once they are masked.
      expect(starred(masked)).toBe(starred(both.mask(plain)))
      expect(masked.split('\n')).toHaveLength(text.split('\n').length)
      expect(both.mask(masked)).toBe(masked)
      expect(both.unmask(masked, text)).toEqual({ text, foreign: [] })
      expect(masker.mask(plain)).toBe(plain)
    }
  })

  test('the shortest value is masked by itself, as is the start of one that was cut', () => {
    const dump = `data:\n  password: ${btoa('hunt3r')}\n  user: ${btoa('reporting')}\n`
    expect(starred(maskerOf([{ name: 'A', value: 'hunt3r' }]).mask(dump))).toBe(dump.replace(btoa('hunt3r'), '*'))
    expect(starred(masker.mask(`${wrapped(value).slice(0, 24)}\n`))).toBe('*\n')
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
