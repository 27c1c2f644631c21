// What the git commands of a command line need beyond the workspace, so that none stops half way for want of it.
import { resolve } from 'node:path'
import type { Intent } from '../../core/protocol/intents.ts'

const MOVES =
  /^(switch|checkout|rebase|merge|pull|cherry-pick|revert|am|bisect|sparse-checkout|stash|reset .*--(hard|merge|keep))( |$)/
const STAYS = /^(switch -[cC]|checkout -[bB]) \S+$|^checkout (.* )?(--|\.)( |$)|^stash (list|show|drop|clear)/
const COMMITS = /^(commit|merge|rebase|cherry-pick|revert|am|pull)( |$)/
const CONNECTS = /^(push|fetch|pull|clone|ls-remote)( |$)/
const OVER_SSH = /^(ssh:|git\+ssh:|[^/:]+:(?!\/\/))/

/** The git commands that may change something, each less `git` and its own options. */
export function gitCommands(intents: readonly Intent[] = []): string[] {
  return intents
    .filter(({ action, readOnly }) => action === 'bash' && !readOnly)
    .flatMap((intent) => subcommandOf(intent) ?? [])
}

/** Whether a git command may change files anywhere in the repository. */
export function movesTree(command: string): boolean {
  return MOVES.test(command) && !STAYS.test(command)
}

/** Whether all that a command line changes, git changes by moving the work tree. */
export function onlyMovesTree(intents: readonly Intent[] = []): boolean {
  const effects = intents.filter(({ action, readOnly, scratch }) => action !== 'read' && !readOnly && !scratch)
  return effects.length > 0 && effects.every((intent) => !intent.opaque && movesTree(subcommandOf(intent) ?? ''))
}

/** Whether `needsOf` could find anything, which takes git's config. */
export function mayNeedUser(command: string): boolean {
  return COMMITS.test(command) || CONNECTS.test(command) || command.startsWith('tag ')
}

/** Why a git command on `branch` needs the user's keys, or else the repository on this machine that it reads or writes. */
export function needsOf(
  command: string,
  config: ReadonlyMap<string, string>,
  root: string,
  branch: string,
): { why: string } | Intent | undefined {
  const [verb = '', ...args] = command.split(' ')
  const isOn = (key: string): boolean => /^(true|yes|on|1)$/i.test(config.get(key) ?? '')
  const has = (option: RegExp): boolean => args.some((arg) => option.test(arg))
  const signs =
    verb === 'tag'
      ? has(/^(-s|-u|--sign)$/) || (isOn('tag.gpgsign') && !has(/^(-d|--delete)$/))
      : COMMITS.test(verb) && (has(/^(-S|--gpg-sign)/) || (isOn('commit.gpgsign') && !has(/^--(abort|quit|ff-only)$/)))
  if (signs && !has(/^--no-(gpg-)?sign$/)) return { why: 'signs with your key' }
  if (!CONNECTS.test(verb)) return undefined

  const remotes = [...config.keys()].flatMap((key) => /^remote\.(.*)\.url$/.exec(key)?.[1] ?? [])
  const named = args.find(
    (arg) => remotes.includes(arg) || (/^[./]|^[^-].*:/.test(arg) && (verb === 'clone' || /^[./]|@|:\//.test(arg))),
  )
  const tracked = verb === 'clone' ? undefined : config.get(`branch.${branch}.remote`)
  const remote =
    named ?? tracked ?? (verb === 'clone' ? '' : remotes.includes('origin') ? 'origin' : (remotes[0] ?? ''))
  const url =
    (verb === 'push' && config.get(`remote.${remote}.pushurl`)) || (config.get(`remote.${remote}.url`) ?? named)
  if (!url) return undefined
  const folder = /^(file:\/\/|(?=[./]))(.*)/.exec(url)?.[2]
  if (folder)
    return verb === 'clone'
      ? undefined
      : { action: verb === 'push' ? 'write' : 'read', resource: resolve(root, folder), operand: 'known' }
  if (verb === 'push') return { why: 'pushes with your credentials' }
  return OVER_SSH.test(url) ? { why: 'connects with your SSH keys' } : undefined
}

/** The folder that `git worktree add` would make, as it is spelt. */
export function addedWorkTree(command: string): string | undefined {
  const args = /^worktree add (.*)/.exec(command)?.[1]?.replace(/(^| )(-[bB]|--reason) \S+/g, '')
  return args?.split(' ').find((arg) => /^[^-]/.test(arg))
}

/** What git may take a command's words for, among them each commit that the work tree may pass through. */
export function revisionsOf(command: string): string[] {
  const [verb = '', ...args] = command.split(' ')
  const named = args.flatMap((arg) => (arg === '-' ? '@{-1}' : arg.startsWith('-') ? [] : arg.split(/\.{2,3}/)))
  if (verb === 'stash') return /^stash (pop|apply|branch)/.test(command) ? ['stash', ...named] : []
  const implied = verb === 'pull' || (named.length === 0 && /^(rebase|merge)$/.test(verb)) ? ['@{upstream}'] : []
  return [
    ...implied,
    ...named.filter(Boolean).flatMap((name) => [verb === 'revert' ? `${name}^` : name, `origin/${name}`]),
  ]
}

function subcommandOf({ action, resource, aliases = [] }: Intent): string | undefined {
  const plain =
    action === 'bash' ? [resource, ...aliases].findLast((spelling) => /^git [a-z]/.test(spelling)) : undefined
  const unsigned = /-c commit\.gpgsign=false/i.test(resource) ? ' --no-gpg-sign' : ''
  return plain && plain.slice('git '.length) + unsigned
}
