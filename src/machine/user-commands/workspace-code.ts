// Whether a command of the user's can come to run what the model may have written. Only what is known not to is cleared.
import { existsSync } from 'node:fs'
import { basename, delimiter, dirname, isAbsolute, resolve } from 'node:path'
import type { SimpleCommand } from '../../core/policy/shell/analysis.ts'
import { analyseCommand } from '../../core/policy/shell/index.ts'
import { locate } from '../../core/policy/shell/paths.ts'
import { type Intent, isWithin } from '../../core/protocol/intents.ts'
import { lineage, textAt } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { findProgram } from '../process/find-program.ts'
import { credentialPaths } from '../sandbox/credentials.ts'

const names = (text: string): Set<string> => new Set(text.split(/\s+/))

/** They load nothing from the folder that they run in. The commands that a wrapper starts are judged by themselves. */
const PLAIN = names(`: [ test true false echo printf read cd pushd popd pwd exit return set unset export local declare
  readonly typeset shift trap wait eval mapfile getopts kill env xargs timeout nohup setsid flock command type which
  cat tee head tail cut tr sort uniq wc grep jq date sleep basename dirname realpath readlink mktemp mkdir touch cp mv rm
  chmod base64 hostname whoami id uname tput curl wget logger mail systemd-cat notify-send dunstify terminal-notifier
  say espeak spd-say afplay aplay paplay pw-play canberra-gtk-play pbcopy wl-copy xclip ntfy`)
/** Their program is an argument, unless an option names a file. */
const INLINE = names('awk gawk sed osascript')
const SHELL = /^(?:(?:ba|da|z)?sh|source|\.)$/
const INTERPRETER = /^(?:python[\d.]*|node|ruby|perl|php|bun|deno|tsx)$/
const LOADING_VARIABLES = /\b(?:PATH|ENV|BASH_ENV|NODE_\w+|PYTHON\w+|(?:DY)?LD_\w+)\+?=/
const SEARCH_PATHS = ['PATH', 'PYTHONPATH', 'NODE_PATH', 'LD_LIBRARY_PATH', 'DYLD_LIBRARY_PATH', 'BASH_ENV']
const SCRIPT_FOLDERS = /^(?:hooks|scripts|bin)$/

const PYTHON_MODULES =
  names(`__future__ argparse base64 collections csv dataclasses datetime fcntl fnmatch getpass hashlib
  http json logging math os pathlib platform re shlex socket sqlite3 ssl string sys syslog time typing urllib uuid`)
const PYTHON_LOADS =
  /\b(?:system|popen|exec[lv]?p?e?|(?:posix_)?spawn\w*|eval|__import__)\b(?<!platform\.system)|\bsys\.path\b/
const NODE_MODULES = /^(?:node:)?(?:buffer|crypto|fs|fs\/promises|https?|net|os|path|process|readline|stream|url|util)$/
const NODE_IMPORT = /\b(?:from|import|require)[\s(]*(['"])(.*?)\1/g
const NODE_LOADS = /\b(?:require|import|eval|Function|getBuiltinModule|dlopen)\s*\(/

interface Surroundings {
  cwd: string
  env: Record<string, string>
  /** The folders that the model can write. */
  roots: readonly string[]
  /** The home of Reprise. */
  home: string
}

export interface Findings {
  /** Why it may run the workspace's code or act on its files, to follow "it". Nothing if it cannot. */
  doubt: string | undefined
  /** The scripts in the workspace that it names. */
  scripts: string[]
  /** What it needs from outside the workspace: its scripts, their helpers, and the paths that it names. */
  needs: string[]
  intents: Intent[]
}

/** Examines `command`, and the scripts outside the workspace that it starts. */
export function examine(command: string, { cwd, env, roots, home: ownHome }: Surroundings): Findings {
  const home = env.HOME ?? ''
  const doubts: string[] = []
  const [inside, outside] = [new Set<string>(), new Set<string>()]
  // A link in the workspace leads wherever the model likes.
  const isInside = (path: string): boolean =>
    realPath(path) !== realPath(resolve(path)) ||
    lineage(resolve(path)).some((each) => roots.some((root) => isWithin(realPath(each), root)))

  function shell(source: string, folder: string): Intent[] {
    const heard: SimpleCommand[] = []
    const context = { cwd: folder, home, env, glob: () => undefined, exists: existsSync }
    const intents = analyseCommand(source, { ...context, onCommand: (each) => heard.push(each) })
    for (const each of heard) simple(each)
    for (const { action, resource, opaque } of intents) {
      if (action === 'write' && isInside(resource)) doubts.push('writes in the workspace')
      if (opaque && !heard.some((each) => each.resource === resource)) doubts.push('has a part that cannot be followed')
    }
    return intents
  }

  function simple({ words: [name, ...args], folders, resource, readOnly, opaque }: SimpleCommand): void {
    if (name === undefined || opaque) return void doubts.push('runs a computed command')
    if (LOADING_VARIABLES.test(resource)) doubts.push('changes where programs are found')
    const base = basename(name)
    const named = (path: string | undefined, language?: string): void => {
      const places = locate(path, folders)
      if (places === 'unknown') doubts.push('runs a computed script')
      else for (const place of places) script(place, language, folders.length === 1 ? folders[0] : undefined)
    }
    if (name.includes('/') && !/^(\/usr(\/local)?|\/opt\/homebrew)?\/bin\/[^/]+$/.test(name)) return named(name)
    if (SHELL.test(base) || INTERPRETER.test(base)) {
      const first = args.findIndex((arg) => !/^-[euxB]+$/.test(arg ?? '') || (base === 'node' && arg === '-e'))
      const operand = args[first]
      if (first >= 0 && !operand?.startsWith('-')) return named(operand, base)
      // The analysis follows a shell's own code. Python's would import from the folder that it runs in.
      if (SHELL.test(base) && !args.some((arg) => /^-(\w*l|-login)/.test(arg ?? ''))) return
      if (base === 'node' && operand === '-e' && isPlain(args[first + 1], base)) return
    }
    const isInline = INLINE.has(base) && !args.some((arg) => /^-(f|-file)|\bsystem\b|\.scpt$/.test(arg ?? ''))
    if (readOnly || isInline || PLAIN.has(base)) return
    const program = findProgram(name, env.PATH, roots)
    // One of the user's own scripts may be on the PATH.
    if (program && isWithin(program, home) && /^#!/.test(textAt(program) ?? '')) script(program, undefined, cwd)
    else doubts.push(`runs ${base}`)
  }

  function script(path: string, language: string | undefined, folder: string | undefined): void {
    const file = resolve(path)
    if (isInside(path)) {
      inside.add(file)
      return void doubts.push(`runs ${basename(file)}, which is in the workspace`)
    }
    if (outside.has(file)) return
    outside.add(file)
    const text = textAt(file)
    const interpreter = language ?? /^#!\s*(?:\S*\/env\s+)?(?:\S*\/)?(\S+)/.exec(text ?? '')?.[1] ?? 'sh'
    if (text !== undefined && !text.includes('\0') && SHELL.test(interpreter)) shell(text, folder ?? cwd)
    else if (!isPlain(text, interpreter)) doubts.push(`runs ${basename(file)}, which may start other programs`)
  }

  const intents = shell(command, cwd)
  const read = intents.flatMap(({ action, resource }) =>
    action === 'read' && !isInside(resource) ? resolve(resource) : [],
  )
  // The workspace's code could read whatever is shown, so naming a key does not show it.
  const secret = [ownHome, ...credentialPaths(home, env)].map(realPath)
  const isOpen = (path: string): boolean => !secret.some((each) => isWithin(realPath(path), each))
  const helpers = [...outside].map(dirname).filter((folder) => SCRIPT_FOLDERS.test(basename(folder)))
  const needs = [...new Set([...outside, ...helpers, ...read.filter(isOpen)])].filter(
    (path) => existsSync(path) && !/^\/(dev|proc|sys)\//.test(path) && !isWithin(home, path) && !isWithin(cwd, path),
  )
  return { doubt: doubts[0], scripts: [...inside], needs, intents }
}

/** Whether a script uses only parts of its standard library that start and load nothing. Its writer is the user, who hides nothing. */
function isPlain(text: string | undefined, interpreter: string): boolean {
  if (text === undefined) return false
  if (interpreter === 'node') {
    const imported = [...text.matchAll(NODE_IMPORT)].map((match) => match[2] ?? '')
    return imported.every((name) => NODE_MODULES.test(name)) && !NODE_LOADS.test(text.replace(NODE_IMPORT, ''))
  }
  const imported = [...text.matchAll(/(?:^|[;:])\s*(?:from\s+(\S+)\s+import\b|import\s+([^\n;#]+))/gm)]
    .flatMap(([, from, list]) => (from ?? list ?? '').split(','))
    .map((name) => name.trim().split(/[.\s]/)[0] ?? '')
  return (
    interpreter.startsWith('python') && imported.every((name) => PYTHON_MODULES.has(name)) && !PYTHON_LOADS.test(text)
  )
}

/** `env` with no search path that leads into `folders`, or to wherever a program happens to run. */
export function withoutFolders(
  env: Record<string, string>,
  folders: readonly string[],
): Record<string, string | undefined> {
  const isOutside = (path: string): boolean =>
    isAbsolute(path) && !folders.some((folder) => isWithin(path, folder) || isWithin(realPath(path), folder))
  const entries = Object.entries(env).map(([name, value]) => {
    if (!SEARCH_PATHS.includes(name)) return [name, value]
    // An empty list would mean the current folder.
    const kept = value.split(delimiter).filter(isOutside).join(delimiter)
    return [name, kept || (name === 'PATH' ? '/usr/bin:/bin' : undefined)]
  })
  return Object.fromEntries(entries)
}
