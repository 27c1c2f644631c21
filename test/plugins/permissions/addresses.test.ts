import { expect, test, vi } from 'vitest'
import { destinationOf, embeddedIPv4, normalHost, specialKind } from '../../../src/core/protocol/addresses.ts'
import { judge } from '../../../src/plugins/permissions/judge.ts'
import { compileRules, type GivenRule } from '../../../src/plugins/permissions/policy.ts'
import { parseRule } from '../../../src/plugins/permissions/rules.ts'

test.each([
  ['Example.ORG.', 'example.org'],
  ['0x7f.1', '127.0.0.1'],
  ['2130706433', '127.0.0.1'],
  ['[0:0::1]', '::1'],
  ['*.Bücher.test', '*.xn--bcher-kva.test'],
])('the host %s is spelt %s', (host, normal) => expect(normalHost(host)).toBe(normal))

test.each([
  ['loopback', '127.9.9.9 ::1 ::ffff:127.0.0.1 localhost a.localhost 2002:7f00:1::'],
  ['private', '10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.0 fd00::1 64:ff9b::a00:1'],
  ['link-local', '169.254.1.1 fe80::1%eth0 ::ffff:a9fe:101'],
  ['unspecified', '0.0.0.0 ::'],
  ['multicast', '224.0.0.1 ff02::1'],
  ['reserved', '255.255.255.255 198.19.0.1 ::7f00:1 ::ffff:0:7f00:1 64:ff9b:1::1 2001::1 2001:db8::1'],
  [undefined, '172.32.0.0 100.128.0.0 11.0.0.1 2600::1 ::ffff:b00:1 64:ff9b::b00:1 cafe notlocalhost 10.0.0.1.test'],
])('addresses of the kind %s are told apart', (kind, hosts) => {
  for (const host of hosts.split(' ')) expect(specialKind(host), host).toBe(kind)
})

test('an IPv6 address gives the IPv4 one that it stands for', () => {
  expect(['::ffff:b00:1', '2002:b00:1::', '2600::1'].map(embeddedIPv4)).toEqual(['11.0.0.1', '11.0.0.1', undefined])
})

test('one special address among those of a name refuses it, unless a rule names it', async () => {
  const addresses = ['11.0.0.1', '10.0.0.1']
  expect(await destinationOf('a.test', false, async () => addresses)).toEqual({ refused: '10.0.0.1', kind: 'private' })
  expect(await destinationOf('a.test', true, async () => addresses)).toEqual({ addresses })
  expect(await destinationOf('a.test', false, async () => ['11.0.0.1'])).toEqual({ addresses: ['11.0.0.1'] })
  expect(await destinationOf('a.test', false, async () => ['what'])).toMatchObject({ kind: 'malformed' })
})

test('a literal address is not resolved', async () => {
  const resolve = vi.fn()
  expect(await destinationOf('2600::1', false, resolve)).toEqual({ addresses: ['2600::1'] })
  expect(resolve).not.toHaveBeenCalled()
})

test('in full mode, only a rule that names a special address allows it', () => {
  const places = { roots: ['/w'], userHome: '/u', home: '/h' }
  const verdict = (rule: string, origin?: string) => {
    const given: GivenRule[] = [{ kind: 'allow', rule, origin }]
    const call = { name: 'web_fetch', intents: [{ action: 'fetch', resource: '::1', readOnly: true }] }
    return judge(call, { mode: 'full', places, rules: compileRules(given, places, (path) => path) }).kind
  }
  expect(verdict('fetch([0::1])', '--allow')).toBe('allow')
  for (const rule of ['fetch(*)', 'fetch', 'web_fetch']) expect(verdict(rule, '--allow')).toBe('deny')
  expect(verdict('fetch(::1)')).toBe('deny')
})

test.each(['https://a.test', 'a.test/b', 'a.test:80', '[::1]:80'])(
  'fetch(%s) is refused, as it could never match',
  (host) => {
    expect(parseRule(`fetch(${host})`)).toHaveProperty('fault')
  },
)
