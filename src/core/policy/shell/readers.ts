import type { Arg, Scope } from './analysis.ts'
import { locate, type PathUse } from './paths.ts'
import { named, orHere, type Parsed, type Program, parseOptions, reads, type Use, writes } from './program.ts'

// A grammar lists only what is safe. Options that run a program, take names from a file or follow symlinks down a tree
// are left out, and so make the command not read-only.
const GREP = `-#EFGPiyvwxcLloqsbHhnTZzaIUrV -emABCD= -f< --regexp= --file< --exclude-from< --include= --exclude=
  --exclude-dir= --max-count= --context= --after-context= --before-context= --binary-files= --label= --color? --colour?
  --extended-regexp --fixed-strings --perl-regexp --ignore-case --invert-match --word-regexp --line-regexp --count
  --files-with-matches --files-without-match --only-matching --quiet --silent --no-messages --with-filename
  --no-filename --line-number --null --text --recursive --line-buffered`
const RG = `-isSvwxcloqnNHIFPUuapb0.V -egtTmABCMjrdE= -f< --regexp= --file< --ignore-file< --glob= --iglob= --type=
  --type-not= --max-count= --context= --after-context= --before-context= --max-columns= --max-depth= --max-filesize=
  --replace= --color= --sort= --sortr= --threads= --files --hidden --no-ignore --no-ignore-vcs --unrestricted --json
  --ignore-case --smart-case --case-sensitive --invert-match --word-regexp --line-regexp --count --count-matches --text
  --files-with-matches --files-without-match --only-matching --quiet --line-number --no-line-number --with-filename
  --no-filename --heading --no-heading --fixed-strings --pcre2 --multiline --multiline-dotall --column --vimgrep --null
  --stats --trim --no-messages --no-config --type-list`
const LS = `-aAbBcCdfFgGhHiklmnNopqQrRsStuUvxX1 --all --almost-all --human-readable --recursive --reverse --directory
  --classify? --color? --sort= --time= --time-style= --ignore= --full-time --group-directories-first --inode --size`
const SORT = `-bdfgiMhnRrVcCmsuz -ktS= -o> --output> --key= --field-separator= --numeric-sort --reverse --unique --stable
  --human-numeric-sort --version-sort --general-numeric-sort --ignore-case --check? --zero-terminated`
const DIFF = `-#qscuenypirtTNaEZbwBd -UCWxIF= -X< --brief --unified? --context? --recursive --new-file --side-by-side
  --exclude= --color? --label= --width= --text --ignore-case --ignore-all-space --ignore-space-change
  --ignore-blank-lines --strip-trailing-cr --suppress-common-lines --no-dereference`
const JQ = `-cnrjsSReaCM --compact-output --null-input --raw-output --join-output --slurp --sort-keys --raw-input --tab
  --exit-status --ascii-output --color-output --monochrome-output --stream --seq --indent=`
const SED =
  '-nErsuz -e= -f< -i? --quiet --silent --regexp-extended --separate --null-data --expression= --file< --in-place?'

const SED_TEXT = String.raw`(?:[^/\\[\n]|\\[^\n]|\[\^?[^\]/\\[\n^][^\]/\\[\n]*\])*`
const SED_ADDRESS = String.raw`(?:\d+(?:~\d+)?|\$|/${SED_TEXT}/I?)`
const SED_RANGE = String.raw`(?:${SED_ADDRESS}(?:,(?:${SED_ADDRESS}|\+\d+))? ?)?!?`
const SED_COMMAND = String.raw`${SED_RANGE}(?:[pdq=]|s/${SED_TEXT}/(?:[^/\\\n]|\\[^\n])*/[gpiI\d]*)`
const SED_PLAIN = new RegExp(String.raw`^${SED_COMMAND}(?:[;\n] *${SED_COMMAND})*;?$`)

function reader(grammar: string, files: (parsed: Parsed) => PathUse[] = ({ operands }) => reads(operands)): Program {
  return (args) => {
    const parsed = parseOptions(args, `${grammar} --help --version`)
    return { readOnly: parsed.understood, guess: !parsed.understood, paths: [...parsed.paths, ...files(parsed)] }
  }
}

const noFiles = (): PathUse[] => []
const listed = ({ operands }: Parsed): PathUse[] => reads(orHere(operands))

/** The operands of a search, less its pattern. */
function searched({ operands, has }: Parsed): Arg[] {
  return has('-e', '-f', '--regexp', '--file', '--files') ? operands : operands.slice(1)
}

function grepFiles(parsed: Parsed): PathUse[] {
  const recursive = parsed.has('-r', '-R', '-d', '--recursive', '--dereference-recursive', '--directories')
  return recursive ? reads(orHere(searched(parsed)), 'all') : reads(searched(parsed))
}

function rgFiles(parsed: Parsed): PathUse[] {
  // A glob or a type that matches a hidden file brings it back.
  const globs = parsed.values('-g', '--glob', '--iglob')
  const selects = globs.some((glob) => !glob?.startsWith('!') && !/\.(?!env|local)\w+$|\.\{[\w,]+\}$/.test(glob ?? ''))
  const hidden = selects || parsed.has('--hidden', '-.') || parsed.values('-u', '--unrestricted').length > 1
  return reads(orHere(searched(parsed)), parsed.has('--files') ? undefined : hidden ? 'all' : 'visible')
}

function sed(args: readonly Arg[]): Use {
  const { operands, paths, understood, mixed, has, values } = parseOptions(args, SED)
  const given = has('-e', '-f', '--expression', '--file')
  const scripts = given ? values('-e', '--expression') : [operands[0]?.value]
  const files = given ? operands : operands.slice(1)
  const plain =
    !has('-f', '--file') && scripts.every((script) => script && script.length < 2000 && SED_PLAIN.test(script))
  const written = has('-i', '--in-place') ? writes(files) : []
  return {
    readOnly: understood && !mixed && plain && !has('-i', '--in-place'),
    paths: [...paths, ...reads(files), ...written],
  }
}

function jq(args: readonly Arg[]): Use {
  const pair = (at: number): boolean => /^--arg(json)?$/.test(args[at]?.value ?? '')
  const rest = args.filter((arg, at) => arg.splits || !(pair(at) || pair(at - 1) || pair(at - 2)))
  const { operands, understood } = parseOptions(rest, JQ)
  const readOnly = understood && !/\b(import|include|modulemeta)\b/.test(operands[0]?.value ?? '')
  return { readOnly, guess: !understood, paths: reads(operands.slice(1)) }
}

function tree(args: readonly Arg[], scope: Scope): Use {
  const use = reader('-adfiFpugshDCnrtJ -LIP= -o> --dirsfirst --noreport --gitignore --prune --du', listed)(args, scope)
  // Each letter of a bundle takes a word of its own here: `-Lo 1 out` writes.
  return args.some(({ value }) => /^-[^-LIP]*[LIP]./.test(value ?? '')) ? { ...use, readOnly: false } : use
}

function uniq(args: readonly Arg[]): Use {
  const { operands, understood, mixed } = parseOptions(args, '-cdDiuz -fsw= --count --repeated --unique --ignore-case')
  return { readOnly: understood && !mixed, paths: [...reads(operands.slice(0, 1)), ...writes(operands.slice(1))] }
}

function date(args: readonly Arg[]): Use {
  const grammar = '-uR -I? -d= -r< --utc --date= --reference< --iso-8601? --rfc-3339= --rfc-email'
  const { operands, paths, understood } = parseOptions(args, grammar)
  return { readOnly: understood && operands.every(({ value }) => value?.startsWith('+')), paths }
}

/** Even without -r, diff compares the files of two folders, and it follows the symlinks that it finds in them. */
function diff(args: readonly Arg[], scope: Scope): Use {
  const use = reader(DIFF, ({ operands }) => reads(operands, 'all'))(args, scope)
  const isFolder = (path: string | undefined): boolean => {
    const places = locate(path, scope.folders)
    return places === 'unknown' || places.some((place) => scope.analysis.context.exists(`${place}/.`))
  }
  return { ...use, readOnly: use.readOnly && !use.paths?.some(({ path }) => isFolder(path)) }
}

/** Programs that only read, given the right arguments. */
export const READERS: Record<string, Program> = {
  ...named('echo true false : pwd sleep', () => ({ readOnly: true })),
  ...named('grep egrep fgrep', reader(GREP, grepFiles)),
  ...named('head tail', reader('-#qvzfF -nc= --lines= --bytes= --quiet --verbose --follow?')),
  ...named('md5sum sha1sum sha256sum sha512sum cksum', reader('-btz --tag')),
  ...named('basename dirname', reader('-az -s=', noFiles)),
  ...named('whoami id uname nproc', reader('-agGnrumsvpio --all', noFiles)),
  ...named('which type', reader('-aptP', noFiles)),
  ...named('realpath readlink', reader('-efmnqsz')),
  rg: reader(RG, rgFiles),
  ls: reader(LS, listed),
  du: reader('-abchkmsSx0 -dBt= --max-depth= --exclude= --summarize --human-readable --apparent-size --total', listed),
  tree,
  cat: reader('-AbeEnstTuv --number --number-nonblank --show-all --show-ends --show-tabs --squeeze-blank'),
  tac: reader('-br -s='),
  nl: reader('-p -bnswvi='),
  wc: reader('-cmlLw --bytes --chars --lines --words --max-line-length'),
  cut: reader('-nsz -bcdf= --bytes= --characters= --delimiter= --fields= --complement --output-delimiter='),
  paste: reader('-sz -d='),
  comm: reader('-123z'),
  cmp: reader('-bls -ni='),
  od: reader('-abcdfilosvx -AjNt= -w?'),
  stat: reader('-Lft -c= --format= --printf= --dereference --terse'),
  file: reader('-bhikL --brief --mime --mime-type --mime-encoding'),
  tr: reader('-cCdst --delete --squeeze-repeats --complement', noFiles),
  seq: reader('-#w -fs=', noFiles),
  sort: reader(SORT),
  uniq,
  diff,
  sed,
  jq,
  date,
}
