import { expect, test } from 'vitest'
import type { Layout } from '../../src/machine/sandbox/layout.ts'
import { seatbeltArgs, seatbeltEnv } from '../../src/machine/sandbox/seatbelt.ts'
import { scratch } from '../support/world.ts'

const WORK = '/Users/a/"))(allow default)\n=\\'
const LAYOUT: Layout = new Map([
  [`${WORK}/.git/config`, { access: 'read' }],
  [WORK, { access: 'write' }],
  ['/Users/a/.ssh', { access: 'hidden' }],
  ['/', { access: 'read' }],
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

test("the home is a folder of the sandbox's, in which links lead to the toolchains", async () => {
  const w = await scratch()
  const [home, own] = [w.path('user'), w.path('own')]
  w.write('user/.rustup/toolchains/stable/version', '7')
  const base: Layout = new Map([
    [home, { access: 'write', from: own }],
    [`${home}/.rustup/toolchains/stable`, { access: 'read' }],
  ])
  const env = { HOME: home, XDG_CACHE_HOME: `${home}/.cache`, PATH: `${home}/bin` }
  expect(seatbeltEnv(base, env)).toEqual({ ...env, HOME: own, XDG_CACHE_HOME: `${own}/.cache` })
  expect(w.read('own/.rustup/toolchains/stable/version')).toBe('7')
  expect(pathRules(seatbeltArgs(base, false))).toEqual(
    expect.arrayContaining([`allow file-read* file-write* ${own}`, `deny file-read* file-write* ${home}`]),
  )
})
