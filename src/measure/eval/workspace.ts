// Copies of a task's workspace, with dependencies that run where they land.

import { constants, existsSync, readdirSync } from 'node:fs'
import { chmod, cp, mkdir, readdir, stat, symlink } from 'node:fs/promises'
import { basename, delimiter, dirname, join, relative } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import { survey } from '../../history/worktrees/changes.ts'
import { copyProject, relocate } from '../../history/worktrees/copy.ts'
import { entryAt } from '../../machine/files.ts'
import { gitDirOf } from '../../machine/git-dirs.ts'
import type { Site } from '../../machine/snapshots/object-store.ts'
import { copyExercise } from './exercises.ts'
import type { Task } from './suite.ts'

/** Stands for the workspace's path in a task's launchers and editable installs, so that the task can be moved. */
export const ANYWHERE = '/reprise/workspace'
const INSTALLED = ['node_modules', 'vendor']
const OWNER_WRITES = 0o200

/** Makes a copy that depends on nothing in the suite, and can be worked in at the path `at`. */
export async function copyWorkspace({ workspace, links, exercise }: Task, cwd: string, at = cwd): Promise<void> {
  if (exercise) return copyExercise(exercise, cwd)
  const options = { recursive: true, verbatimSymlinks: true, preserveTimestamps: true }
  const filter = async (from: string, to: string): Promise<boolean> => {
    // A linked work tree or a submodule would share its repository with the original.
    const gitDir = basename(from) === '.git' && gitDirOf(dirname(from))
    if (gitDir && !isWithin(gitDir, workspace)) return false
    const target = links?.get(from)
    if (!target) return true
    await mkdir(dirname(to), { recursive: true })
    if (isWithin(target, workspace)) await symlink(relative(dirname(from), target) || '.', to)
    else await cp(target, to, options)
    return false
  }
  await cp(workspace, cwd, { ...options, filter })
  // A suite that is read-only as a whole says nothing about the task, unlike a single such file.
  if (!((await stat(cwd)).mode & OWNER_WRITES)) await makeWritable(cwd)
  for (const name of filesIn(cwd)) for (const place of [ANYWHERE, workspace]) relocate(cwd, name, place, at)
}

async function makeWritable(cwd: string): Promise<void> {
  const entries = (await readdir(cwd, { recursive: true, withFileTypes: true })).filter((one) => !one.isSymbolicLink())
  for (const path of [cwd, ...entries.map(({ parentPath, name }) => join(parentPath, name))])
    await chmod(path, (await stat(path)).mode | OWNER_WRITES)
}

/** `env` with the Python environment of `cwd` active, if it has one. The user's own would run the original's code. */
export function activated(cwd: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const name = readdirSync(cwd).find((each) => existsSync(join(cwd, each, 'pyvenv.cfg')))
  if (!name) return env
  return { ...env, VIRTUAL_ENV: join(cwd, name), PATH: [join(cwd, name, 'bin'), env.PATH].join(delimiter) }
}

/** Keeps `from` as a task's workspace. */
export async function saveWorkspace(from: string, to: string): Promise<void> {
  await cp(from, to, { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE })
  for (const name of filesIn(to)) relocate(to, name, from, ANYWHERE)
}

/** The folders of a project that its check cannot run without: Python's environments, and the packages that git ignores. */
export async function dependenciesOf(site: Site): Promise<{ environments: string[]; packages: string[] }> {
  const { paths, ignored } = await survey(site)
  const folders = (names: string[]): string[] =>
    [...new Set(names)].filter((name) => name !== '.' && entryAt(join(site.cwd, name))?.isDirectory())
  const marks = [...paths, ...ignored].filter((name) => basename(name) === 'pyvenv.cfg').map(dirname)
  return {
    environments: folders([...marks, ...ignored]).filter((name) => existsSync(join(site.cwd, name, 'pyvenv.cfg'))),
    packages: folders(ignored.filter((name) => INSTALLED.includes(basename(name)))),
  }
}

/** Adds the `folders` of the project `from` to its copy `to`. What that has of them already stays. */
export async function copyDependencies(from: string, folders: readonly string[], to: string): Promise<void> {
  // A bundler's cache may hold the values of `.env`.
  const skip = folders.flatMap((folder) => ['.cache', '.vite'].map((name) => join(from, folder, name)))
  await copyProject(from, to, { only: folders, skip, isThere: (path) => Boolean(entryAt(path)) })
}

/** No link is followed or listed. */
export function filesIn(root: string): string[] {
  return readdirSync(root, { withFileTypes: true }).flatMap((entry) => {
    if (entry.isDirectory()) return filesIn(join(root, entry.name)).map((name) => join(entry.name, name))
    return entry.isFile() ? entry.name : []
  })
}
