// Which language servers there are, and where they are installed.
import { dirname, extname, join } from 'node:path'
import { isWithin, type JsonObject, type Machine } from '../../api.ts'

export interface DiagnosticsConfig {
  /** How long an edit waits for a server. */
  waitMs: number
  /** Where commands run outside the sandbox, servers do too. */
  unsandboxed?: boolean
  servers?: Record<string, Partial<ServerKind> & { disabled?: boolean }>
}

export interface ServerKind {
  name: string
  command: readonly string[]
  extensions: readonly string[]
  /** The protocol's id for its files, if not its name. */
  language?: string
  /** Its `initializationOptions`. */
  options?: JsonObject
  /** What it is given when it asks for its configuration. */
  settings?: JsonObject
  env?: Record<string, string>
  /** The files that mark the top of a project, and say how it is built. */
  manifests?: readonly string[]
  /** The user's libraries, below the home. */
  libraries?: string
  /** For a server that checks only open files: finds the name that a line declares for other files. */
  declares?: RegExp
  /** The codes of an import that is not found. */
  unresolved?: RegExp
  /** A manifest, and what finds in it the libraries that a build would download. To import one is no error. */
  required?: readonly [file: string, names: RegExp]
  /** Messages that come of the sandbox, and not of the code. */
  ignored?: RegExp
  /** After a save it runs a compiler on the files on disk, and pushes what that finds. */
  compiles?: boolean
  /** A server that only pushes may say nothing of a changed file that is fine. So long is it given. */
  silenceMs: number
}

const BUILT_IN: readonly Omit<ServerKind, 'silenceMs'>[] = [
  {
    name: 'typescript',
    command: ['typescript-language-server', '--stdio'],
    extensions: ['.ts', '.tsx', '.mts', '.cts', '.js', '.jsx', '.mjs', '.cjs'],
    manifests: ['tsconfig.json', 'jsconfig.json', 'package.json'],
    options: { disableAutomaticTypingAcquisition: true, tsserver: { useSyntaxServer: 'never' } },
    declares: /^export .*?\b(?:function\*?|class|const|let|interface|type|enum) (\w+)/,
    unresolved: /^(2307|7016)$/,
  },
  {
    name: 'python',
    command: ['pyright-langserver', '--stdio'],
    extensions: ['.py', '.pyi'],
    manifests: ['pyrightconfig.json', 'pyproject.toml', 'setup.py', 'requirements.txt'],
    settings: { python: { analysis: { autoSearchPaths: true } } },
    declares: /^\s*(?:def|async def|class) (?!__)(\w+)/,
    unresolved: /^reportMissingImports$/,
  },
  {
    name: 'go',
    command: ['gopls'],
    extensions: ['.go'],
    manifests: ['go.work', 'go.mod', 'go.sum'],
    // Its reports of progress are the only sign that it has checked the other packages too.
    options: { pullDiagnostics: true, verboseWorkDoneProgress: true, diagnosticsDelay: '0s' },
    env: { GOPROXY: 'off' },
    libraries: 'go/pkg/mod',
    unresolved: /^BrokenImport$/,
    required: ['go.mod', /\S+(?= v\d)/g],
    ignored: /GOPROXY=off/,
  },
  {
    name: 'rust',
    command: ['rust-analyzer'],
    extensions: ['.rs'],
    manifests: ['Cargo.toml', 'Cargo.lock'],
    options: {
      cachePriming: { enable: false },
      cargo: { extraArgs: ['--locked'] },
      // These are false while a crate or `rust-src` is not downloaded, and the compiler finds the true ones.
      diagnostics: { disabled: ['E0432', 'unresolved-extern-crate', 'unresolved-macro-call', 'macro-error'] },
    },
    // With a target folder of its own, it neither writes the workspace nor holds the lock that a build waits for.
    env: { CARGO_NET_OFFLINE: 'true', RUSTUP_AUTO_INSTALL: '0', CARGO_TARGET_DIR: '~/.cache/reprise-rust-analyzer' },
    libraries: '.cargo/registry',
    unresolved: /^E043[23]$/,
    compiles: true,
  },
]

/** The built-in servers as the config changes them, after those that it adds. */
export function kindsOf({ servers = {}, waitMs }: DiagnosticsConfig): ServerKind[] {
  const added = Object.keys(servers).filter((name) => !BUILT_IN.some((kind) => kind.name === name))
  return [...added.map((name) => ({ name, command: [], extensions: [] })), ...BUILT_IN]
    .map((kind) => ({ ...kind, ...servers[kind.name], silenceMs: Math.max(1000, waitMs / 5) }))
    .filter(({ disabled }) => !disabled)
}

export function serves({ command, extensions }: ServerKind, path: string): boolean {
  return command.length > 0 && extensions.some((each) => path.endsWith(each))
}

export function languageOf({ name, language }: ServerKind, path: string): string {
  if (language || name !== 'typescript') return language ?? name
  const extension = extname(path)
  return `${extension.includes('j') ? 'javascript' : 'typescript'}${extension.endsWith('x') ? 'react' : ''}`
}

/** Where a server would run for a file. */
export interface Installation {
  root: string
  /** Every program of that name, the project's own first. One may be a shim with nothing behind it. */
  programs: string[]
  /** The `bin` of the project's virtualenv. */
  virtualenv?: string
}

/** Looks for the server of a file in `folder`, which is in the workspace. */
export async function locate(
  { command: [program = ''], manifests = [] }: ServerKind,
  folder: string,
  machine: Pick<Machine, 'cwd' | 'exists' | 'absolute' | 'isLocal'>,
  path = '',
): Promise<Installation> {
  const existing = async (files: string[]): Promise<string[]> => {
    const found = await Promise.all(files.map((file) => machine.exists(file)))
    return files.filter((_, index) => found[index])
  }
  const above = [folder]
  for (let at = folder; at !== dirname(at); at = dirname(at)) above.push(dirname(at))
  const inside = above.filter((each) => isWithin(each, machine.cwd))
  const below = (folders: string[], names: readonly string[]): string[] =>
    folders.flatMap((each) => names.map((name) => join(each, name)))
  const own = below(above, ['node_modules/.bin', '.venv/bin', 'venv/bin'])
  const onPath = machine.isLocal ? path.split(':').filter((each) => each.startsWith('/')) : []
  const places = program.includes('/') ? [machine.absolute(program)] : below([...own, ...onPath], [program])
  // Another machine's PATH is known only to its shell.
  const programs = [...new Set(await existing(places)), ...(machine.isLocal ? [] : [program])]
  if (programs.length === 0) return { root: machine.cwd, programs }
  const manifest = (await existing(below(inside, manifests))).at(-1)
  const [python] = await existing(below(above, ['.venv/bin/python', 'venv/bin/python']))
  return { root: manifest ? dirname(manifest) : machine.cwd, programs, virtualenv: python && dirname(python) }
}
