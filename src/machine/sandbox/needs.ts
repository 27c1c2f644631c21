// What a command line shows that it needs beyond the workspace. That is asked about first, so that nothing stops half way.
import { dirname, join, resolve } from 'node:path'
import { type Intent, isWithin } from '../../core/protocol/intents.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import { type GitOptions, git, gitConfig } from '../git.ts'
import { currentBranch, gitDirOf, linkedWorkTrees } from '../git-dirs.ts'
import { lineage, textAt } from '../inspect.ts'
import { within } from './layout.ts'

/** A path to read or write, or why the command cannot run in the sandbox. */
type Need = Intent | { why: string }

interface Setting {
  git: GitOptions
  workspace: readonly string[]
  /** The repository that holds the workspace, or else the workspace. */
  project: string
  /** It is a worktree of ours, whose git dir is the user's too. */
  sharesGit?: boolean
  /** What the sandbox hides. It may take a search. */
  hidden(): Promise<readonly string[]>
}

const INSTALLS = /^((npm|pnpm|bun|yarn) (i|install|ci|add|remove|rm|uninstall|update|up|dedupe|link)\b|yarn$)/
/** The commands that write at the top of a monorepo from any of its packages, and the file that marks that top. */
const MONOREPOS: readonly [command: RegExp, file: string, mark: RegExp][] = [
  [INSTALLS, 'package.json', /"workspaces"/],
  [INSTALLS, 'pnpm-workspace.yaml', /^packages/m],
  [/^cargo /, 'Cargo.toml', /^\[workspace/m],
  [/^uv (sync|add|remove|lock|run)\b/, 'pyproject.toml', /^\[tool\.uv\.workspace/m],
]
/** More would not fit a command line. */
const MAX_PATHS = 2000

const MOVES =
  /^(switch|checkout|rebase|merge|pull|cherry-pick|revert|am|bisect|sparse-checkout|stash|reset .*--(hard|merge|keep))( |$)/
const STAYS = /^(switch -[cC]|checkout -[bB]) \S+$|^checkout (.* )?(--|\.)( |$)|^stash (list|show|drop|clear)/
const STASHES = /^stash(?! (list|show|create)\b)( |$)/
const COMMITS = /^(commit|merge|rebase|cherry-pick|revert|am|pull)( |$)/
const CONNECTS = /^(push|fetch|pull|clone|ls-remote)( |$)/
const OVER_SSH = /^(ssh:|git\+ssh:|[^/:]+:(?!\/\/))/

export async function needsOfCommand(intents: readonly Intent[], setting: Setting): Promise<Need[]> {
  const { workspace, project } = setting
  const commands = gitCommands(intents)
  const writes = (resource: string): Intent => ({ action: 'write', resource, operand: 'known' })
  const writesRepository = !within(project, workspace) && (commands.some(movesTree) || installsAbove(intents, setting))
  const found = await Promise.all([keysFor(commands, setting), hiddenFilesFor(commands, setting)])
  return [
    ...(writesRepository ? [writes(project)] : []),
    ...(setting.sharesGit && commands.some((each) => STASHES.test(each))
      ? [{ why: "uses the stash, which is that of the user's own folder too" }]
      : []),
    ...commands
      .flatMap((command) => addedWorkTree(command) ?? [])
      .map((path) => writes(resolve(setting.git.cwd, path))),
    ...otherTreesFor(commands, setting),
    ...found.flat(),
  ]
}

function installsAbove(intents: readonly Intent[], { git: { cwd }, project }: Setting): boolean {
  const commands = intents.filter(({ action, readOnly }) => action === 'bash' && !readOnly)
  const above = lineage(dirname(cwd)).filter((folder) => isWithin(folder, project))
  return MONOREPOS.some(
    ([command, file, mark]) =>
      commands.some(({ resource, aliases = [] }) => [resource, ...aliases].some((each) => command.test(each))) &&
      above.some((folder) => mark.test(textAt(join(folder, file)) ?? '')),
  )
}

async function keysFor(commands: readonly string[], { git: options, project }: Setting): Promise<Need[]> {
  // Any other needs nothing, and is spared the wait for git's config.
  const doubtful = commands.filter((each) => COMMITS.test(each) || CONNECTS.test(each) || each.startsWith('tag '))
  if (doubtful.length === 0) return []
  const config = new Map(await gitConfig(options))
  const branch = currentBranch(project) ?? ''
  return doubtful.flatMap((command) => needsOf(command, config, project, branch) ?? [])
}

/** Git knows a work tree by any end of its path, and the sandbox does not hold its files. */
function otherTreesFor(commands: readonly string[], { workspace, project }: Setting): Need[] {
  const words = commands.flatMap(
    (command) => /^worktree (?:remove|move|repair) (.*)/.exec(command)?.[1]?.split(' ') ?? [],
  )
  const gitDir = words.length > 0 ? gitDirOf(project) : undefined
  const isNamed = (tree: string): boolean => words.some((word) => tree.endsWith(word.replace(/^[./~]+|\/+$/g, '')))
  const tree = gitDir && linkedWorkTrees(gitDir).find((each) => !within(each, workspace) && isNamed(each))
  return tree ? [{ why: `changes the work tree ${tree}` }] : []
}

/** Git cannot bring a hidden file to another commit's content, and would find that out half way. */
async function hiddenFilesFor(commands: readonly string[], setting: Setting): Promise<Need[]> {
  const revisions = [...new Set(commands.filter(movesTree).flatMap(revisionsOf))]
  if (revisions.length === 0) return []
  const paths = (await setting.hidden()).filter((path) => isWithin(path, setting.project)).slice(0, MAX_PATHS)
  if (paths.length === 0) return []
  const log = [
    '--literal-pathspecs',
    'log',
    '-1',
    '-m',
    '-z',
    '--format=',
    '--name-only',
    '--no-relative',
    '--no-show-signature',
  ]
  const changed = await Promise.all(
    revisions.map((revision) => git([...log, '--end-of-options', `HEAD...${revision}`, '--', ...paths], setting.git)),
  )
  const file = changed.find(Boolean)?.split('\0')[0]
  return file ? [{ why: `changes ${displayPath(setting.git.cwd, join(setting.project, file))}, which is hidden` }] : []
}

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

/** Why a git command on `branch` needs the user's keys, or else the repository on this machine that it reads or writes. */
function needsOf(command: string, config: ReadonlyMap<string, string>, root: string, branch: string): Need | undefined {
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
function addedWorkTree(command: string): string | undefined {
  const args = /^worktree add (.*)/.exec(command)?.[1]?.replace(/(^| )(-[bB]|--reason) \S+/g, '')
  return args?.split(' ').find((arg) => /^[^-]/.test(arg))
}

/** What git may take a command's words for, among them each commit that the work tree may pass through. */
function revisionsOf(command: string): string[] {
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
