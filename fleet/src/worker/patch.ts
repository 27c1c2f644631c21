import type { Origin } from './claim.ts'
import type { Git } from './repository.ts'
import type { TaskFolder } from './workspace.ts'

/** All that differs from the first commit, but for ignored files. The workspace's own `.git` is the task's, and is not run. */
export async function patchOf(run: Git, { folder, base }: Origin, task: TaskFolder): Promise<Buffer> {
  const env = { GIT_DIR: folder, GIT_WORK_TREE: task.workspace, GIT_INDEX_FILE: task.scratch('index') }
  const git = (...args: string[]): Promise<Buffer> => run(['-C', task.workspace, ...args], { env })
  await git('read-tree', base)
  await git('add', '--all')
  return git('diff-index', '--cached', '--patch', '--binary', '--find-renames', base)
}
