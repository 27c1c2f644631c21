import { mkdirSync, readFileSync, readlinkSync, rmSync } from 'node:fs'
import { constants } from 'node:os'
import { dirname, join } from 'node:path'
import { isWithin } from '../../core/protocol/intents.ts'
import type { Exit } from '../../core/protocol/machine.ts'
import { lineage, visibleEntry, visibleTarget } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { type Layout, type Mount, mountAt, outermostFirst, type Policy, shows, TEMP, within } from './layout.ts'

const REPORT = '/dev/.report'

/**
 * Process 1. When it exits the kernel kills all that is left, so it first waits a moment for filters such as
 * `> >(tee log)`, or after TERM for as long as it takes to obey. Its own stderr is the report: a shell says there that a
 * signal ended its child, which the exit code alone cannot tell from `exit 137`. After a lower code, a report
 * means that processes were still running.
 */
const INIT = `exec 3>&2 2>${REPORT}
waits=5
trap waits=50 TERM
(exec "$@" 2>&3 3>&-)
code=$?
exec 2>/dev/null
while [ $((waits -= 1)) -ge 0 ] && kill -0 -1; do sleep 0.02; done
[ $waits -lt 0 ] && [ $code -lt 128 ] && echo >${REPORT}
exit $code`

/** Everything but the file system. The command gets a session of its own, so that TERM can spare bubblewrap. */
export function isolationArgs(network: boolean): string[] {
  const namespaces = ['--unshare-pid', '--unshare-ipc', '--unshare-uts', ...(network ? [] : ['--unshare-net'])]
  return [...namespaces, '--as-pid-1', '--die-with-parent', '--new-session', '--cap-drop', 'ALL']
}

/** Root needs no capability to write the kernel's settings, so they are made read-only. */
export const KERNEL_MOUNTS = ['--dev', '/dev', '--proc', '/proc', '--ro-bind', '/proc/sys', '/proc/sys']

/** Makes, in the session's folder, the folder that gets mounted over hidden ones. */
export function prepareMounts(folder: string): void {
  mkdirSync(join(folder, 'sealed'), 0)
}

/** The files of ours that a command needs. */
export interface Launch {
  /** The session's folder. */
  folder: string
  /** An empty file, for `faithfulExit`. */
  report: string
  /** Bubblewrap is started in the session's network, and is to stay there. */
  joined: boolean
}

/** What bubblewrap is told, and what that does on the host. */
export interface Mounting {
  /** Up to the command's own. */
  args: string[]
  /** The mount points that it will make for this command alone. */
  stubs: string[]
  /** Those that it will make in the home for every command of the session. */
  lasting: string[]
  /** The paths that it mounts, or mounts over without having to make them. */
  places: string[]
}

export function bubblewrapArgs(policy: Policy, wanted: Layout, launch: Launch): Mounting {
  const layout = mountable(wanted, policy)
  const holdsMounts = (path: string): boolean =>
    [...layout.keys()].some((each) => each !== path && isWithin(each, path))
  const emptied = ['/']
  const [stubs, lasting, places]: [string[], string[], string[]] = [[], [], []]
  const argsOf = ([path, mount]: [string, Mount]): string[] => {
    const { access, from = path } = mount
    const isFolder = access === 'hidden' ? visibleTarget(path)?.isDirectory() !== false : undefined
    const under = mountAt(layout, dirname(path))
    const missing = clearWay(under, path, () => isFolder ?? visibleTarget(from)?.isDirectory() ?? false)
    const made = isBlobs(path) && within(path, policy.secret) && !TEMP.includes(under.at) ? lasting : stubs
    // A project and its worktrees share a home, where removing a mount point would unmount it under the others' commands.
    const isShared = within(path, [...policy.workspace, ...policy.repositories]) || path.endsWith('/.git')
    if (!policy.base.has(path) && !isShared) made.push(...missing)
    places.push(from)
    if (under.from ? missing.length === 0 : from !== path)
      places.push(under.from ? under.from + path.slice(under.at.length) : path)
    if (isTopLink(path, mount)) return ['--symlink', readlinkSync(path), path]
    if (access !== 'hidden') return [access === 'write' ? '--bind' : '--ro-bind-try', from, path]
    // No device opens on such a mount, so the file is refused rather than empty.
    if (!isFolder) return ['--ro-bind', '/dev/null', path]
    // Were it empty instead, git would take its files for deleted, and commit that.
    if (within(path, policy.workspace) && !holdsMounts(path)) {
      return ['--ro-bind', join(launch.folder, 'sealed'), path]
    }
    emptied.push(path)
    return ['--tmpfs', path]
  }
  // Bubblewrap reads the whole table of mounts after each one, so the folders that bring dozens along come last.
  const isLate = ([path]: [string, Mount]): boolean => ['/sys', '/snap'].includes(path) && !holdsMounts(path)
  const mounts = outermostFirst(layout)
  const args = [
    ...isolationArgs(policy.network || launch.joined),
    ...mounts.filter((each) => !isLate(each)).flatMap(argsOf),
    ...KERNEL_MOUNTS,
    ...['--bind', launch.report, REPORT],
    ...mounts.filter(isLate).flatMap(argsOf),
    ...emptied.filter((path) => path !== '/' || !layout.has('/')).flatMap((path) => ['--remount-ro', path]),
    ...['--chdir', policy.workspace[0], '--', '/bin/sh', '-c', INIT, 'reprise-sandbox'],
  ]
  return { args, stubs, lasting, places }
}

/** How the command ended, given how bubblewrap did, and whether process 1 reported a signal. */
export function faithfulExit(exit: Exit, reported: boolean): Exit {
  const signal = reported && Object.entries(constants.signals).find(([, number]) => number + 128 === exit.code)
  return signal ? { code: null, signal: signal[0] as NodeJS.Signals } : exit
}

/** `wanted`, with what keeps its mounts in place, and without the host's sockets in what was added to the base. */
function mountable(wanted: Layout, { base, workspace }: Policy): Layout {
  const layout = new Map([...wanted].filter(([path]) => !within(path, ['/proc', '/dev'])))
  // A read-only mount does not stop a connection to a socket on it.
  const added = [...layout].filter(
    ([path, { access, from }]) => access === 'read' && !from && !shows(base, path) && !within(path, workspace),
  )
  if (added.some(([path]) => visibleEntry(path)?.isDirectory() && !isBlobs(path))) {
    for (const path of hostSockets())
      if (shows(layout, path) && !within(path, workspace)) layout.set(path, { access: 'hidden' })
  }
  // A mount point cannot be renamed. Any other folder could be, and another put in its place.
  for (const above of new Set([...layout.keys()].flatMap(lineage))) {
    if (shows(layout, above) && mountAt(layout, above).access === 'write') layout.set(above, { access: 'write' })
  }
  for (const [path, mount] of layout) if (isTopLink(path, mount) && layout.has('/')) layout.delete(path)
  return layout
}

/** Every command is shown these, and reading the host's sockets takes a millisecond. */
function isBlobs(path: string): boolean {
  return path.endsWith('/blobs') || path.endsWith('/skills')
}

function isTopLink(path: string, { access, from }: Mount): boolean {
  return (
    access === 'read' && from !== undefined && dirname(path) === '/' && visibleEntry(path)?.isSymbolicLink() === true
  )
}

/**
 * A mount point in one of the sandbox's own folders is made on the host, where a command may have left a link or
 * something of the wrong kind. This removes that, and gives the paths that have yet to be made.
 */
function clearWay({ at, from, access }: Mount & { at: string }, path: string, isFolder: () => boolean): string[] {
  if (!from || access !== 'write') return []
  const way = lineage(path)
    .filter((each) => each.length > at.length)
    .map((each) => from + each.slice(at.length))
  for (const [index, each] of [...way.entries()].reverse()) {
    // One look only: a sandbox that is being built may make what was missing, and would lose its mount if that went.
    const entry = visibleEntry(each)
    if (index > 0 || isFolder() ? entry?.isDirectory() : entry?.isFile()) continue
    if (entry) rmSync(each, { force: true, recursive: true })
    return way.slice(0, index + 1)
  }
  return []
}

/** The sockets that processes of the host have bound to a path. */
function hostSockets(): string[] {
  try {
    const bound = new Set(readFileSync('/proc/net/unix', 'utf8').match(/(?<= )\/.*$/gm))
    return [...bound].map(realPath).filter((path) => !isWithin(path, '/dev') && visibleEntry(path)?.isSocket())
  } catch {
    return []
  }
}
