import { posix } from 'node:path'
import { isWithin } from '../../protocol/intents.ts'
import type { Arg, Folders, Scope } from './analysis.ts'
import { locate, type PathUse } from './paths.ts'
import { orHere, type Parsed, parseOptions, reads, type Use } from './program.ts'
import { literal } from './words.ts'

const GLOBAL = `-Pp -Cc= --no-pager --no-optional-locks --literal-pathspecs --version --git-dir= --work-tree= --namespace=
  --config-env= --attr-source=`
const DIFF = `-puswbzRaW -UMCB? -SG= --output> --patch --no-patch --stat? --numstat --shortstat --dirstat? --summary --raw
  --name-only --name-status --cached --staged --check --color? --no-color --word-diff? --color-words? --unified?
  --diff-filter= --find-renames? --no-renames --ignore-all-space --ignore-space-change --ignore-blank-lines --exit-code
  --quiet --no-ext-diff --no-textconv --merge-base --relative? --minimal --patience --histogram --no-index --no-prefix
  --function-context --compact-summary --binary`
const LOG = `${DIFF} -#iEFmg -n= --max-count= --skip= --oneline --graph --decorate? --no-decorate --all --branches? --tags?
  --remotes? --pretty? --format? --abbrev? --abbrev-commit --date= --since= --until= --after= --before= --author=
  --committer= --grep= --follow --reverse --merges --no-merges --first-parent --left-right --topo-order --date-order
  --parents --count --not`
const REFS = '--list --contains? --merged? --no-merged? --points-at= --sort= --format= --color? --no-color'

/** The subcommands that can be read-only, and their safe options. */
const GRAMMARS = new Map(
  Object.entries({
    status: '-sbvz -u? --short --branch --long --porcelain? --untracked-files? --ignored? --show-stash',
    diff: DIFF,
    log: LOG,
    show: LOG,
    'rev-list': LOG,
    shortlog: '-#sne --summary --numbered --email --all --no-merges --since= --until=',
    blame: '-wlsepfn -MC? -L= --porcelain --line-porcelain --date=',
    grep: `-#inlLcwvEFPGIhHoqpW -eABCm= -f< --cached --untracked --line-number --ignore-case --count --name-only --color?
      --files-with-matches --word-regexp --extended-regexp --fixed-strings --heading --break`,
    'ls-files':
      '-cdmoiszut --cached --deleted --modified --others --ignored --stage --exclude-standard --error-unmatch',
    'ls-tree': '-rdtlz --name-only --long --full-tree',
    'cat-file': '-ptse',
    'rev-parse': `-q --show-toplevel --show-prefix --git-dir --git-common-dir --is-inside-work-tree --abbrev-ref? --short?
      --verify --quiet --symbolic-full-name`,
    'merge-base': '-a --all --is-ancestor --fork-point',
    'check-ignore': '-vq --verbose --quiet',
    'show-ref': '--heads --tags --verify',
    describe: '--tags --always --all --long --abbrev? --exact-match --match=',
    branch: `-arvl --all --remotes --verbose --show-current ${REFS}`,
    tag: `-l -n? ${REFS}`,
    remote: '-v --verbose',
    stash: '',
    worktree: '--porcelain',
    reflog: '-# -n= --oneline --date= --all',
  }),
)

/** What a git command reads, and whether that is all it does. */
export function git(args: readonly Arg[], scope: Scope): Use {
  const global = parseOptions(args, GLOBAL, true)
  const plainArgs = global.operands
  const folders = global.values('-C').reduce<Folders>((from, path) => locate(path, from), scope.folders)
  const settings = global.values('-c', '--config-env')
  const opaque = settings.some((setting) => setting === undefined || /^alias\./i.test(setting))
  if (plainArgs.length === 0) return { readOnly: args.length === 1 && global.has('--version') }
  const name = plainArgs[0]?.value ?? ''
  const grammar = GRAMMARS.get(name)
  if (name === 'rm' || name === 'mv' || name === 'restore')
    return { opaque, plainArgs, paths: changed(plainArgs, folders) }
  if (grammar === undefined || folders === 'unknown') return { opaque, plainArgs, guess: true }

  const parsed = parseOptions(plainArgs.slice(1), grammar)
  const { cwd } = scope.analysis.context
  // From any folder of a repository, git reads all of it.
  const trees = folders.map((folder) => literal(isWithin(posix.normalize(folder), cwd) ? cwd : folder))
  const paths = [...reads([literal('.')]), ...reads(trees), ...parsed.paths, ...files(name, parsed, trees)]
  const redirected = global.has('-p', '--git-dir', '--work-tree', '--namespace', '--attr-source') || settings.length > 0
  const plain = global.understood && !redirected && parsed.understood && !folders.some((at) => isInBare(at, scope))
  return {
    readOnly: plain && onlyLists(name, plainArgs[1]?.value, parsed),
    opaque,
    plainArgs,
    guess: !parsed.understood,
    paths: paths.flatMap((use) => {
      const places = locate(use.path, folders)
      return places === 'unknown' ? use : places.map((path) => ({ ...use, path }))
    }),
  }
}

function changed([, ...args]: readonly Arg[], folders: Folders): PathUse[] {
  const named = args.filter(({ value }) => value !== undefined && !value.startsWith('-'))
  return named.flatMap(({ value }) => {
    const places = locate(value, folders)
    return places === 'unknown' ? [] : places.map((path): PathUse => ({ action: 'write', path }))
  })
}

function onlyLists(name: string, verb: string | undefined, { operands, has }: Parsed): boolean {
  if (name === 'branch' || name === 'tag') return operands.length === 0 || has('-l', '--list')
  if (name === 'stash' || name === 'worktree') return operands.length === 1 && verb === 'list'
  if (name === 'remote') return operands.length === 0 || verb === 'get-url'
  return name !== 'reflog' || operands.length === 0 || verb === 'show'
}

function files(name: string, { operands, has }: Parsed, trees: readonly Arg[]): PathUse[] {
  if (name === 'grep') {
    const rest = has('-e', '-f') ? operands : operands.slice(1)
    const depth = has('--no-index', '--untracked', '--no-exclude-standard') ? 'all' : 'tracked'
    // An operand may be a revision or a pattern, so it does not narrow the search.
    return [...reads(orHere([]), depth), ...reads(rest, depth)]
  }
  if (!['diff', 'log', 'show', 'blame', 'cat-file'].includes(name)) return []
  return operands.flatMap((operand) => {
    const path = /^(?::\d)?[^:]*:(.*)/s.exec(operand.value ?? '')?.[1]
    if (path === undefined) return reads([operand], name === 'diff' && has('--no-index') ? 'all' : undefined)
    return reads([operand, literal(path), ...trees.map(({ value }) => literal(`${value}/${path}`))])
  })
}

/** A bare repository is made of ordinary files, and its config can name programs that even `git log` runs. */
function isInBare(folder: string, { analysis: { context } }: Scope): boolean {
  for (let at = folder; at !== '/' && !context.exists(`${at}/.git`); at = posix.dirname(at)) {
    if (context.exists(`${at}/HEAD`)) return true
  }
  return false
}
