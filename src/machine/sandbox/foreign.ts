// What another agent reads goes to its provider unmasked. So its sandbox lacks what masking keeps from our own model.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { deflateSync } from 'node:zlib'
import type { Agent } from '../../core/protocol/agent.ts'
import type { PermissionsService } from '../../core/protocol/services.ts'
import { type GitOptions, gitArgv, OFFLINE, outputOf } from '../git.ts'
import { commonDirOf, gitDirOf } from '../git-dirs.ts'
import { textAt, visibleTarget } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { kindOfName, secretsInBytes } from '../secrets/contents.ts'
import { SecretFiles } from '../secrets/files.ts'
import { type Layout, within } from './layout.ts'

/** How the sandbox of another agent differs from a command's. Paths are real. */
export interface ForeignView {
  hidden: string[]
  frozen: string[]
  /** By path, the copy that is found there instead. */
  standIns: Record<string, string>
  /** For the model that gave the task. */
  note?: string
}

export interface Sight {
  agent: Agent
  permissions: PermissionsService | undefined
  roots: readonly string[]
  /** What is hidden from every command. */
  hidden: readonly string[]
  base: Layout
  /** A folder of ours, for the copies. Those of the last task go. */
  folder: string
  env: Record<string, string>
}

const GIT_MS = 60_000
const WITHHELD = '[This file is withheld.]\n'

/** Hides the files that are guarded or hold secrets, in git's history too. Settings that programs need are masked instead. */
export async function foreignView(sight: Sight): Promise<ForeignView> {
  const { agent, permissions, roots } = sight
  const { read = [], write = [] } = (await permissions?.guarded(agent, roots)) ?? {}
  const view: ForeignView = { hidden: read, frozen: write.map(realPath), standIns: {} }
  rmSync(sight.folder, { recursive: true, force: true })
  mkdirSync(sight.folder)
  const { files, repositories } = survey(sight)
  const configs = [...repositories.keys()].map((gitDir) => join(gitDir, 'config'))
  const needed = new Map(configs.map((path) => [path, path]))
  for (const [path, { access, from = path }] of sight.base) if (access === 'read') needed.set(path, from)
  for (const [path, from] of [...files.map((file) => [file, file] as const), ...needed]) {
    const text = textAt(from)
    // It is too large to be checked.
    if (text === undefined && !needed.has(path) && visibleTarget(from)?.isFile()) view.hidden.push(path)
    if (!text) continue
    const masked = text.includes('\0') ? text : await agent.redactOutput(text)
    if (masked === text) continue
    // A masked copy of a project's file could be committed.
    if (!needed.has(path)) view.hidden.push(path)
    else {
      view.standIns[path] = join(mkdtempSync(join(sight.folder, 'masked-')), 'file')
      writeFileSync(view.standIns[path], masked)
    }
  }
  for (const [gitDir, tops] of repositories) {
    const copy = mkdtempSync(join(sight.folder, 'objects-'))
    const fate = await copyIfNeeded(tops, copy, sight).catch(() => 'failed' as const)
    if (fate === 'clean') continue
    // What it committed would refer to objects in the copy.
    view.frozen.push(gitDir)
    view.hidden.push(join(gitDir, 'lfs'))
    if (fate === 'copied') view.standIns[join(gitDir, 'objects')] = copy
    else view.hidden.push(join(gitDir, 'objects'))
    view.note =
      fate === 'copied'
        ? "Git's history holds secret or denied files. It was shown without them, and so could not stage or commit."
        : "Git's history could not be checked for secret or denied files, so it was hidden."
  }
  return view
}

/** The files that may hold secrets, and the work trees of each repository. */
function survey({ roots }: Sight): { files: string[]; repositories: Map<string, string[]> } {
  const files: string[] = []
  const search = new SecretFiles({
    isDenied: () => false,
    hasRoom(path, kind) {
      if (kind !== 'example') files.push(path)
      return false
    },
    found() {},
  })
  for (const root of roots) search.addRoot(root)
  search.walk()
  search.close()
  const repositories = new Map<string, string[]>()
  for (const top of search.repositories) {
    const gitDir = commonDirOf(gitDirOf(top) ?? top)
    repositories.set(gitDir, [...(repositories.get(gitDir) ?? []), top])
  }
  return { files, repositories }
}

/** If the repository keeps a version of a hidden file, fills `copy` with its objects, and a line in the place of each such. */
async function copyIfNeeded(tops: readonly string[], copy: string, sight: Sight): Promise<'clean' | 'copied'> {
  const options = { cwd: tops[0] ?? '', env: sight.env, timeoutMs: GIT_MS }
  const all = ['--all', '--reflog', '--indexed-objects', '--missing=allow-any']
  const objects = linesOf(await run(['rev-list', '--objects', ...all], [], options))
  const byPath = new Map<string, string[]>()
  for (const line of objects) {
    const [, id = '', path] = /^(\w+) (.+)/s.exec(line) ?? []
    if (path)
      byPath
        .set(path, byPath.get(path) ?? [])
        .get(path)
        ?.push(id)
  }
  const isGuarded = sight.permissions?.hidden(sight.agent)
  const withheld = new Set<string>()
  for (const [path, ids] of byPath) {
    const isHidden = tops.map((top) => join(top, path)).some((file) => isGuarded?.(file) || within(file, sight.hidden))
    const kind = kindOfName(basename(path))
    if (!isHidden && (!kind || kind === 'example')) continue
    const described = await run(['cat-file', '--batch-check'], ids, options)
    // All empty files are one object.
    const blobs = described.toString().match(/^\w+(?= blob [1-9])/gm) ?? []
    const bytes = kind && !isHidden && (await run(['cat-file', '--batch='], blobs, options))
    if (!bytes || secretsInBytes(path, kind, bytes).length > 0) for (const id of blobs) withheld.add(id)
  }
  if (withheld.size === 0) return 'clean'
  mkdirSync(join(copy, 'pack'))
  const kept = objects.filter((line) => !withheld.has(line.split(' ', 1)[0] ?? ''))
  // It makes its temporary files among the repository's objects, and cannot move them to another file system.
  const alternates = await run(['rev-parse', '--path-format=absolute', '--git-path', 'objects'], [], options)
  const env = {
    ...sight.env,
    GIT_OBJECT_DIRECTORY: copy,
    GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(linesOf(alternates)[0]),
  }
  await run(['pack-objects', '--quiet', '--window=0', join(copy, 'pack', 'pack')], kept, { ...options, env })
  // Were they missing, `git log -p` would stop at the first.
  for (const id of withheld) {
    mkdirSync(join(copy, id.slice(0, 2)), { recursive: true })
    writeFileSync(join(copy, id.slice(0, 2), id.slice(2)), deflateSync(`blob ${WITHHELD.length}\0${WITHHELD}`))
  }
  return 'copied'
}

/** For commands that read only objects. It fails if git does, since half an answer would pass for a clean history. */
async function run(args: readonly string[], lines: readonly string[], options: GitOptions): Promise<Buffer> {
  const [program = '', ...argv] = gitArgv(args, options) ?? []
  const input = lines.map((line) => `${line}\n`).join('')
  return outputOf(program, argv, { env: { ...options.env, ...OFFLINE }, timeout: options.timeoutMs, input })
}

function linesOf(output: Buffer): string[] {
  return output.toString().split('\n').filter(Boolean)
}
