import { expect, test } from 'vitest'
import type { Layout } from '../../src/machine/sandbox/layout.ts'
import { seatbeltArgs } from '../../src/machine/sandbox/seatbelt.ts'

const WORK = '/Users/a/"))(allow default)\n=\\'
const LAYOUT: Layout = new Map([
  [`${WORK}/.git/config`, 'read'],
  [WORK, 'write'],
  ['/Users/a/.ssh', 'hidden'],
  ['/', 'read'],
])

/** The profile's rules about paths, each with its parameter filled in. */
function pathRules(args: string[]): string[] {
  return args[1].split('\n').flatMap((line) => {
    const [, rule, name] = /^\((.*) \(\w+ \(param "(\w+)"\)\)\)$/.exec(line) ?? []
    return rule ? `${rule} ${args.find((arg) => arg.startsWith(`${name}=`)).slice(name.length + 1)}` : []
  })
}

test('no path becomes part of the profile', () => {
  const [, profile] = seatbeltArgs(LAYOUT, false)
  expect(profile).toContain('(deny default)')
  expect(profile).not.toMatch(/Users|allow default/)
})

test('inner rules come last, and the folders above them cannot be renamed', () => {
  expect(pathRules(seatbeltArgs(LAYOUT, false))).toEqual([
    'allow file-read* /',
    'deny file-write* /',
    'deny file-read* file-write* /Users/a/.ssh',
    'allow file-read-metadata /Users/a/.ssh',
    `allow file-read* file-write* ${WORK}`,
    `allow file-read* ${WORK}/.git/config`,
    `deny file-write* ${WORK}/.git/config`,
    `deny file-write-unlink ${WORK}/.git`,
    `deny file-write-unlink ${WORK}`,
  ])
})

test('only the loopback is open unless the network is allowed', () => {
  const remotes = (network: boolean) => seatbeltArgs(LAYOUT, network)[1].match(/remote ip "[^"]*"/g)
  expect([remotes(false), remotes(true)]).toEqual([['remote ip "localhost:*"'], ['remote ip "*:*"']])
})
