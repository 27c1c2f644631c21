import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { constants } from 'node:os'
import { dirname, join } from 'node:path'
import { isWithin } from '../../protocol/intents.ts'
import { lineage, visibleEntry } from '../inspect.ts'
import { realPath } from '../paths.ts'
import type { Exit } from '../process/running.ts'
import { accessAt, type Layout, outermostFirst, type Policy } from './layout.ts'
import { isVacant } from './placeholder.ts'

/** A read-only mount does not stop a connection to a socket on it, so the places that hold them are hidden. */
const SOCKET_FOLDERS = ['/run', '/var/run', '/var/tmp', '/var/snap', '/nix/var/nix/daemon-socket']
/** NixOS keeps the system's programs under /run. */
const PROGRAM_FOLDERS = ['/run/current-system', '/run/opengl-driver']
const REPORT = '/dev/.report'

/**
 * Process 1. When it exits the kernel kills all that is left, so it first waits a moment for filters such as
 * `> >(tee log)`, or after TERM for as long as it takes to obey. Its own stderr is the report: a shell says there that a
 * signal ended its child, which the exit code alone cannot tell from `exit 137`.
 */
const INIT = `exec 3>&2 2>${REPORT}
waits=5
trap waits=50 TERM
(exec "$@" 2>&3 3>&-)
code=$?
exec 2>/dev/null
while [ $((waits -= 1)) -ge 0 ] && kill -0 -1; do sleep 0.02; done
exit $code`

/** Everything but the file system. The command gets a session of its own, so that TERM can spare bubblewrap. */
export function isolationArgs(network: boolean): string[] {
  const namespaces = ['--unshare-pid', '--unshare-ipc', '--unshare-uts', ...(network ? [] : ['--unshare-net'])]
  return [...namespaces, '--as-pid-1', '--die-with-parent', '--new-session', '--cap-drop', 'ALL']
}

/** Root needs no capability to write the kernel's settings, so they are made read-only. */
export const KERNEL_MOUNTS = ['--dev', '/dev', '--proc', '/proc', '--ro-bind', '/proc/sys', '/proc/sys']

/** Makes, in the session's folder, the folders that get mounted over others. */
export function prepareMounts(folder: string): void {
  mkdirSync(join(folder, 'sealed'), 0)
  mkdirSync(join(folder, 'vacant'))
  // Otherwise `git clean` and `git stash -u` would fail at removing a placeholder.
  writeFileSync(join(folder, 'vacant', '.gitignore'), '*\n')
}

/** What holds on Linux before any policy. */
export function linuxBase(network: boolean): Layout {
  const layout: Layout = new Map(SOCKET_FOLDERS.map((path) => [realPath(path), 'hidden']))
  layout.set(realPath('/tmp'), 'private')
  for (const path of [...PROGRAM_FOLDERS, ...(network ? [realPath('/etc/resolv.conf')] : [])]) layout.set(path, 'read')
  return layout
}

/** Where a command is to run, and the files of ours that it needs. */
export interface Stage {
  /** The session's folder. */
  folder: string
  /** An empty file, for `faithfulExit`. */
  report: string
  placeholders: readonly string[]
  /** Bubblewrap is started in the session's network, and is to stay there. */
  joined?: boolean
  files?: Readonly<Record<string, string>>
}

/** The arguments for bubblewrap, up to the command's own. */
export function bubblewrapArgs(policy: Policy, wanted: Layout, stage: Stage): string[] {
  const { folder, report, placeholders, joined = false } = stage
  const layout = mountable(wanted)
  const paths = [...layout.keys()]
  const emptied: string[] = []
  const mounts = outermostFirst(layout).flatMap(([path, access]) => {
    // Mount points are made in the private folder, where an earlier command may have left a link.
    if (layout.get(dirname(path)) === 'private') removeLink(join(folder, 'tmp', path.slice(dirname(path).length)))
    if (access === 'private') return ['--bind', join(folder, 'tmp'), path]
    if (access === 'write') return ['--bind', path, path]
    if (access === 'read') {
      return ['--ro-bind', placeholders.includes(path) && isVacant(path) ? join(folder, 'vacant') : path, path]
    }
    // No device opens on such a mount, so the file is refused rather than empty.
    if (!visibleEntry(path)?.isDirectory()) return ['--ro-bind', '/dev/null', path]
    // Were it empty instead, git would take its files for deleted, and commit that.
    const inWorkspace = policy.workspace.some((root) => isWithin(path, root))
    if (
      inWorkspace &&
      !paths.some((other) => other !== path && isWithin(other, path)) &&
      path !== policy.workspace[0]
    ) {
      return ['--ro-bind', join(folder, 'sealed'), path]
    }
    emptied.push(path)
    return ['--tmpfs', path]
  })
  return [
    ...isolationArgs(policy.network || joined),
    ...mounts.slice(0, 3),
    ...KERNEL_MOUNTS,
    ...mounts.slice(3),
    ...Object.entries(stage.files ?? {}).flatMap(([path, source]) => ['--ro-bind', source, realPath(path)]),
    ...emptied.flatMap((path) => ['--remount-ro', path]),
    ...['--bind', report, REPORT, '--chdir', policy.workspace[0], '--', '/bin/sh', '-c', INIT, 'reprise-sandbox'],
  ]
}

/** How the command ended, given how bubblewrap did, and whether process 1 reported a signal. */
export function faithfulExit(exit: Exit, reported: boolean): Exit {
  const signal = reported && Object.entries(constants.signals).find(([, number]) => number + 128 === exit.code)
  return signal ? { code: null, signal: signal[0] as NodeJS.Signals } : exit
}

/** `wanted` as mounts: without what is absent or out of sight anyway, and with what keeps the rest in place. */
function mountable(wanted: Layout): Layout {
  const layout: Layout = new Map([...wanted].filter(([path]) => visibleEntry(path)))
  const around = (path: string): string => accessAt(layout, dirname(path))
  // A workspace in /tmp keeps the folders above it, read-only as anywhere else.
  for (const [path, access] of outermostFirst(layout)) {
    const top = lineage(path).find((each) => layout.get(dirname(each)) === 'private')
    if (top && access !== 'hidden' && !layout.has(top)) layout.set(top, 'read')
  }
  for (const path of hostSockets()) if (accessAt(layout, path) === 'read') layout.set(path, 'hidden')
  for (const [path, access] of outermostFirst(layout)) {
    if (access === 'hidden' && ['hidden', 'private'].includes(around(path))) layout.delete(path)
  }
  // A mount point cannot be renamed. Any other folder could be, and another put in its place.
  for (const above of new Set([...layout.keys()].flatMap(lineage))) {
    if (accessAt(layout, above) === 'write') layout.set(above, 'write')
  }
  return layout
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

function removeLink(path: string): void {
  if (visibleEntry(path)?.isSymbolicLink()) rmSync(path, { force: true })
}
