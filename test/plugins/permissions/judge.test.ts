import fc from 'fast-check'
import { expect, test } from 'vitest'
import { MODES } from '../../../src/core/protocol/settings.ts'
import { grantFor } from '../../../src/plugins/permissions/grants.ts'
import { judge } from '../../../src/plugins/permissions/judge.ts'
import { compileRules } from '../../../src/plugins/permissions/policy.ts'
import { parseRule } from '../../../src/plugins/permissions/rules.ts'
import { fuzzRuns } from '../../support/fuzz.ts'

const places = {
  roots: ['/w', '/more'],
  userHome: '/u',
  home: '/u/.reprise',
  blobs: '/u/.reprise/s/blobs',
  ignoreCase: false,
}
const path =
  (action) =>
  (file, more = {}) => ({ action, resource: file.startsWith('/') ? file : `/w/${file}`, ...more })
const [read, write] = [path('read'), path('write')]
const bash = (resource, more = {}) => ({ action: 'bash', resource, ...more })

function verdict(intents, mode, rules = {}, name = 'tool') {
  const given = Object.entries(rules).flatMap(([kind, list]) => list.map((rule) => ({ kind, rule, origin: 'test' })))
  const realPath = (base) => base.replace('/w/link', '/elsewhere')
  return judge({ name, intents }, { mode, places, rules: compileRules(given, places, realPath) })
}

test.each([
  [
    'a read in the workspace',
    [read('a'), read('/more/b'), read('.git/HEAD'), read('.env.example')],
    'allow allow allow allow',
  ],
  ['a read-only command', [bash('ls', { readOnly: true })], 'allow allow allow allow'],
  ['a spill', [read('/u/.reprise/s/blobs/ab')], 'allow allow allow allow'],
  ['no effect', [], 'allow allow allow allow'],
  ['a write in the workspace', [write('a')], 'deny ask allow allow'],
  ['a write in the private temp folder', [write('/tmp/a', { scratch: true })], 'allow ask allow allow'],
  ['a command in the sandbox', [bash('make', { sandboxed: true })], 'allow ask allow allow'],
  ['a command with no sandbox', [bash('make')], 'deny ask ask allow'],
  ['a read outside', [read('/wx/a')], 'ask ask ask allow'],
  ['a fetch', [{ action: 'fetch', resource: 'example.org', readOnly: true }], 'ask ask ask allow'],
  ['a write outside', [write('/etc/a')], 'deny ask ask allow'],
  ['undeclared intents', undefined, 'deny ask ask allow'],
  ['leaving the sandbox', [{ action: 'unsandboxed', resource: 'make' }], 'deny ask ask ask'],
  ...['.env', 'app/.env.local', '.envrc', 'tls/site.pem', 'id_ed25519', '/u/.reprise/config.yml'].map((file) => [
    `reading ${file}`,
    [read(file)],
    'ask ask ask allow',
  ]),
  ['reading .env through a link', [read('notes', { via: '/w/.env' })], 'ask ask ask allow'],
  ...['.env', '.git/hooks/pre-commit', 'sub/.git', '.reprise/config.yml', '.mcp.json', '.claude/settings.json'].map(
    (file) => [`writing ${file}`, [write(file)], 'deny ask ask allow'],
  ),
])('%s, in plan, ask, auto and full', (_, intents, kinds) => {
  expect(MODES.map((mode) => verdict(intents, mode).kind).join(' ')).toBe(kinds)
})

test.each([
  ['read(keys/**)', read('keys/deep/.a'), true],
  ['read(keys/**)', read('keys'), true],
  ['read(keys)', read('keys/a'), true],
  ['Read(./keys/)', read('/more/keys/a'), true],
  ['read(keys/**)', read('keysmith'), false],
  ['read(keys/**)', write('keys/a'), false],
  ['read(keys/**)', read('/data/a', { via: '/w/keys/a' }), true],
  ['read(link/**)', read('/elsewhere/a'), true],
  ['read(*.txt)', read('sub/a.txt'), false],
  ['read(**/*.txt)', read('s\nub/a\n.txt'), true],
  ['read(*/secret)', read('a/secret/b'), true],
  ['read(~/notes/**)', read('/u/notes/a'), true],
  ['read(/**/a)', read('/x/y/a'), true],
  ['edit(a)', write('a'), true],
  ['write', write('/etc/a'), true],
  ['bash(git push *)', bash('git push'), true],
  ['bash(git push *)', bash('git pushy'), false],
  ['Bash(git push:*)', bash('git push -f'), true],
  ['bash(rm *)', bash('/bin/rm a', { aliases: ['rm a'] }), true],
  ['fetch(*.Example.org)', { action: 'fetch', resource: 'a.example.org' }, true],
  ['fetch(*.example.org)', { action: 'fetch', resource: 'example.org.evil' }, false],
  ['to*', read('a'), true],
])('the deny rule %s against %j', (rule, intent, denied) => {
  expect(verdict([intent], 'full', { deny: [rule] }).kind).toBe(denied ? 'deny' : 'allow')
})

test.each([
  [['write(src/**)'], [write('src/a'), read('src/a')], 'allow'],
  [['write(/out/**)'], [write('/out/a'), read('/out/a')], 'allow'],
  [['write(**)'], [write('/etc/a')], 'ask'],
  [['write', 'tool'], [write('/etc/a')], 'ask'],
  [['write(link/**)'], [write('/elsewhere/a', { via: '/w/link/a' })], 'ask'],
  [['write(**)', 'write', 'tool'], [write('.git/config')], 'ask'],
  [['write(.git/**)'], [write('.git/config')], 'allow'],
  [['read(**/.env*)'], [read('a/.env.local')], 'allow'],
  [['bash(cat *)'], [bash('cat .env'), read('.env', { operand: 'known' })], 'ask'],
  [['bash(source .env)'], [bash('source .env'), read('.env', { operand: 'known' })], 'allow'],
  [['bash(mkdir *)'], [bash('mkdir a'), write('a', { operand: 'known' })], 'allow'],
  [['bash(mkdir *)'], [bash('mkdir /a'), write('/a', { operand: 'known' })], 'ask'],
  [['bash(mkdir *)'], [bash('mkdir a'), write('b')], 'ask'],
  [['bash(mkdir *)'], [bash('mkdir a'), bash('touch b')], 'ask'],
  [['bash(npm test *)'], [bash('./npm test', { aliases: ['npm test'] })], 'ask'],
  [['bash(*)'], [bash('$x', { opaque: true })], 'ask'],
  [['to*'], undefined, 'allow'],
])('in ask mode, allowing %j makes %j an %s', (allow, intents, kind) => {
  expect(verdict(intents, 'ask', { allow }).kind).toBe(kind)
})

test.each([
  ['bash(rm *)', bash('$x', { opaque: true }), 'ask'],
  ['read(a)', bash('$x', { opaque: true }), 'allow'],
  ['bash(git push *)', bash('git $x', { certain: 'git' }), 'ask'],
  ['bash(git push *)', bash('/bin/git $x', { certain: 'git', aliases: ['git $x'] }), 'ask'],
  ['bash(git push *)', bash('git log $x', { certain: 'git log' }), 'allow'],
])('the deny rule %s cannot be ruled out for %j: %s', (rule, intent, kind) => {
  const { kind: given, fallback } = verdict([intent], 'full', { deny: [rule], allow: ['bash', 'write'] })
  expect([given, given === 'ask' && fallback]).toEqual([kind, kind === 'ask' ? undefined : false])
})

test.each(['', 'read(', 'read()', 'wirte(a)', 'two words', 'read(!a)', 'mcp__a__b(x)'])(
  '"%s" is refused as a rule',
  (rule) => {
    expect(parseRule(rule)).toHaveProperty('fault')
  },
)

test('a grant covers what was approved, and nothing beside it', () => {
  const name = fc.string({ unit: fc.constantFrom(...'ab *?[]{},()!~\\|+@:é'), minLength: 1, maxLength: 6 })
  fc.assert(
    fc.property(fc.constantFrom(write, bash), name, name, (intent, approved, other) => {
      const grant = grantFor(intent(approved), 'tool', places)
      fc.pre(grant !== undefined && approved !== other)
      expect(verdict([intent(approved)], 'ask', { allow: [grant] }).kind).toBe('allow')
      expect(verdict([intent(other)], 'ask', { allow: [grant] }).kind).toBe('ask')
      expect(verdict([intent(`${approved}b`)], 'ask', { allow: [grant] }).kind).toBe('ask')
    }),
    fuzzRuns(2000),
  )
  expect(verdict([bash('npm run lint -- --fix')], 'ask').grants).toEqual(['bash(npm run lint *)'])
  expect(verdict([bash('make'), bash('$x', { opaque: true })], 'ask').grants).toEqual([])
})
