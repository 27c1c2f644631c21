// What would later run outside the sandbox, and so must not be written from inside it.
import { readlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { commonDirOf, gitDirOf, gitDirsFrom } from '../git-dirs.ts'
import { textAt, visibleEntry } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { repositoryRoot } from '../repository.ts'
import { accessAt, type Layout, type Policy } from './layout.ts'
import type { Watch } from './tidy.ts'

const OWN_CONFIG = ['.reprise', '.mcp.json']
const CLAUDE_CONFIG = ['.claude/settings.json', '.claude/settings.local.json', '.claude/hooks']

export interface Guards {
  /** Real paths to make read-only. They may be absent. */
  frozen: string[]
  /** What cannot be frozen, and is checked once the command has ended. */
  watches: Watch[]
}

/** What must be guarded in the folders of `workspace`, of all that `layout` lets a command write. */
export function guardsOf({ workspace, controls = [] }: Policy, layout: Layout): Guards {
  const frozen = new Set<string>()
  const watches: Watch[] = []
  const isWritable = (path: string): boolean => accessAt(layout, path) === 'write'

  function watchLink(path: string): void {
    if (visibleEntry(path)?.isSymbolicLink()) watches.push({ kind: 'link', path, target: readlinkSync(path) })
  }
  function freeze(path: string): void {
    watchLink(path)
    frozen.add(realPath(path))
  }
  /** For a file that git would trip over if a placeholder had its name. */
  function freezeOrWatch(path: string, kind: 'absent' | 'config' = 'absent'): void {
    if (visibleEntry(realPath(path))) return freeze(path)
    watchLink(path)
    watches.push({ kind, path: realPath(path) })
  }
  function guardGitDir(gitDir: string): void {
    for (const name of ['commondir', 'config.worktree']) freezeOrWatch(join(gitDir, name))
    if (commonDirOf(gitDir) !== gitDir) return freezeOrWatch(join(gitDir, 'gitdir'))
    freezeOrWatch(join(gitDir, 'config'), 'config')
    freeze(join(gitDir, 'hooks'))
  }

  const claudeFiles = workspace.flatMap((folder) => CLAUDE_CONFIG.map((name) => join(folder, name)))
  for (const path of [...controls, ...claudeFiles]) if (visibleEntry(path)) freeze(path)
  for (const folder of new Set(workspace.flatMap((each) => [each, repositoryRoot(each) ?? each]))) {
    for (const name of OWN_CONFIG) freeze(join(folder, name))
    const dotGit = join(folder, '.git')
    if (!visibleEntry(dotGit)) watches.push({ kind: 'repository', path: dotGit })
    else if (visibleEntry(realPath(dotGit))?.isDirectory()) watchLink(dotGit)
    else freeze(dotGit)
    const gitDir = gitDirOf(folder)
    if (!gitDir) continue
    const common = commonDirOf(gitDir)
    if (!visibleEntry(common)) freeze(common)
    else for (const each of new Set([gitDir, ...gitDirsFrom(common)])) guardGitDir(each)
    const config = textAt(join(common, 'config')) ?? ''
    for (const path of valuesOf(config, 'core', 'hooksPath')) freeze(resolve(folder, path))
    for (const path of valuesOf(config, 'include', 'path')) freezeOrWatch(resolve(common, path))
  }
  return { frozen: [...frozen].filter(isWritable), watches: watches.filter(({ path }) => isWritable(path)) }
}

/** The plainly written values of `key` in the sections whose names start with `section`, less those in a home. */
function valuesOf(config: string, section: string, key: string): string[] {
  const line = new RegExp(`^\\s*${key}\\s*=\\s*"?([^~\\s"#;][^"#;\\n]*)`, 'gim')
  return config
    .split(/^\s*\[/m)
    .filter((part) => part.toLowerCase().startsWith(section))
    .flatMap((part) => [...part.matchAll(line)].map(([, value = '']) => value.trim()))
}
