import { posix } from 'node:path'
import type { Arg, Scope } from './analysis.ts'
import { locate, type PathUse } from './paths.ts'
import { named, orHere, type Parsed, type Program, parseOptions, reads, type Use, writes } from './program.ts'
import { literal } from './words.ts'

const COPY = '-tSmog= --target-directory= --suffix= --mode= --recursive --archive --no-target-directory'
const TAR = '-fCbHIKLNV= -TX< --file= --directory= --exclude= --files-from< --create --extract --append --update'

function writer(grammar: string, files: (parsed: Parsed, scope: Scope) => PathUse[]): Program {
  return (args, scope) => {
    const parsed = parseOptions(args, grammar)
    return { paths: [...parsed.paths, ...files(parsed, scope)] }
  }
}

const all = ({ operands }: Parsed): PathUse[] => writes(operands)

/** The sources of a copy, move or link, and the files that it makes. */
function transfer({ operands, values, has }: Parsed, scope: Scope): { sources: Arg[]; made: PathUse[] } {
  const given = values('-t', '--target-directory')
  const implied = given.length === 0 && operands.length > 1
  const sources = implied ? operands.slice(0, -1) : operands
  const target = implied ? operands.at(-1)?.value : given.length > 0 ? given.at(-1) : '.'
  const places = locate(target, scope.folders)
  const isFolder = places !== 'unknown' && places.every((place) => scope.analysis.context.exists(`${place}/.`))
  const inside = sources.map(({ value }): Arg => literal(`${target}/${posix.basename(value ?? '')}`))
  const intoFolder = isFolder && !has('-T', '--no-target-directory')
  const itself: PathUse[] = intoFolder && !scope.analysis.effects ? [] : [{ action: 'write', path: target }]
  return { sources, made: [...itself, ...(intoFolder ? writes(inside) : [])] }
}

function copy(parsed: Parsed, scope: Scope): PathUse[] {
  const { sources, made } = transfer(parsed, scope)
  return [...reads(sources, parsed.has('-r', '-R', '-a', '--recursive', '--archive') ? 'all' : undefined), ...made]
}

/** A file that is moved or linked can be read under its new name. */
function move(parsed: Parsed, scope: Scope): PathUse[] {
  const { sources, made } = transfer(parsed, scope)
  return [...reads(sources, 'all'), ...writes(sources), ...made]
}

function link(parsed: Parsed, scope: Scope): PathUse[] {
  const { sources, made } = transfer(parsed, scope)
  // A hard link is the file itself. A symlink's target is judged when the link is used.
  const hard = parsed.has('-s', '--symbolic') ? [] : writes(sources)
  return [...reads(sources), ...hard, ...made]
}

/** The mode or owner comes first, unless it looks like an option (`-x`) or is taken from a file. */
function attributes(parsed: Parsed): PathUse[] {
  return writes(parsed.operands.slice(parsed.has('--reference', '-r', '-w', '-x', '-X', '-s', '-t') ? 0 : 1))
}

function dd(args: readonly Arg[]): Use {
  const files = (key: string): Arg[] =>
    args.flatMap(({ value }) => (value?.startsWith(key) ? literal(value.slice(key.length)) : []))
  return { paths: [...reads(files('if=')), ...writes(files('of='))] }
}

function tar(args: readonly Arg[]): Use {
  const first = args[0]?.value
  const dashed =
    first && !first.startsWith('-') ? [literal(`-${first.replace(/f(.+)/, '$1f')}`), ...args.slice(1)] : args
  const { operands, paths, has, values } = parseOptions(dashed, TAR)
  const option = (...names: string[]): Arg[] => values(...names).flatMap((value) => (value ? literal(value) : []))
  const archives = option('-f', '--file').filter(({ value }) => value !== '-')
  const folders = orHere(option('-C', '--directory'))
  if (!has('-c', '-r', '-u', '--create', '--append', '--update')) {
    return { paths: [...paths, ...reads(archives), ...(has('-x', '--extract') ? writes(folders) : [])] }
  }
  const members = operands.flatMap((member) =>
    !member.value || member.value.startsWith('/')
      ? member
      : folders.map(({ value }) => literal(`${value}/${member.value}`)),
  )
  return { paths: [...paths, ...writes(archives), ...reads(members, 'all')] }
}

/** Programs whose operands are known to be written. */
export const WRITERS: Record<string, Program> = {
  ...named('rm rmdir unlink tee', writer('', all)),
  ...named('mkdir mkfifo', writer('-m= --mode=', all)),
  ...named('chmod chown chgrp', writer('--reference<', attributes)),
  ...named('cp install', writer(COPY, copy)),
  touch: writer('-dt= -r< --date= --reference<', all),
  truncate: writer('-s= -r< --size= --reference<', all),
  shred: writer('-ns= --iterations= --size=', all),
  mv: writer(COPY, move),
  ln: writer(`${COPY} --symbolic`, link),
  dd,
  tar,
}
