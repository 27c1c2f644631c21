// What a command line shows that it needs beyond the workspace. That is asked about first, so that nothing stops half way.
import { dirname, join, resolve } from 'node:path'
import { type Intent, isWithin } from '../../core/protocol/intents.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import { type GitOptions, git, gitConfig } from '../git.ts'
import { gitDirOf, linkedWorkTrees } from '../git-dirs.ts'
import { lineage, textAt } from '../inspect.ts'
import { addedWorkTree, gitCommands, mayNeedUser, movesTree, needsOf, revisionsOf } from './git-needs.ts'
import { within } from './layout.ts'

/** A path to read or write, or why the command cannot run in the sandbox. */
export type Need = Intent | { why: string }

export interface Setting {
  git: GitOptions
  workspace: readonly string[]
  /** The repository that holds the workspace, or else the workspace. */
  project: string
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

export async function needsOfCommand(intents: readonly Intent[], setting: Setting): Promise<Need[]> {
  const { workspace, project } = setting
  const commands = gitCommands(intents)
  const writes = (resource: string): Intent => ({ action: 'write', resource, operand: 'known' })
  const writesRepository = !within(project, workspace) && (commands.some(movesTree) || installsAbove(intents, setting))
  const found = await Promise.all([keysFor(commands, setting), hiddenFilesFor(commands, setting)])
  return [
    ...(writesRepository ? [writes(project)] : []),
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
  if (!commands.some(mayNeedUser)) return []
  const config = new Map(await gitConfig(options))
  const branch = /refs\/heads\/(.*)/.exec(textAt(join(gitDirOf(project) ?? project, 'HEAD')) ?? '')?.[1] ?? ''
  return commands.filter(mayNeedUser).flatMap((command) => needsOf(command, config, project, branch) ?? [])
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
