import { spawnSync } from 'node:child_process'
import { describe, test } from 'vitest'

/** A program that a suite needs, and the arguments with which it must succeed. */
export type Trial = readonly [program: string, ...args: string[]]

export const BUBBLEWRAP: Trial = [
  'bwrap',
  '--unshare-pid',
  '--unshare-net',
  '--ro-bind',
  '/',
  '/',
  '--proc',
  '/proc',
  'true',
]
export const FISH: Trial = ['fish', '--version']
export const PS: Trial = ['ps', '-p', `${process.pid}`]
export const SSHD: Trial = ['/usr/sbin/sshd', '-V']
export const TMUX: Trial = ['tmux', '-V']
export const ZSH: Trial = ['zsh', '--version']

/** A suite that needs a program. Where that does not work, it is skipped under a name that says so; under CI=true it fails. */
export function describeWith([program, ...args]: Trial, name: string, suite: () => void): void {
  const { status, error, stderr } = spawnSync(program, args, { encoding: 'utf8' })
  if (status === 0) describe(name, suite)
  else if (process.env.CI !== 'true') describe.skip(`${name} (needs ${program})`, suite)
  else {
    test(name, () => {
      throw new Error(`This suite needs ${program}, which does not work here: ${error?.message ?? stderr}`)
    })
  }
}
