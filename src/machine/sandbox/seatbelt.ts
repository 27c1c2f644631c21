import { mkdirSync, symlinkSync, unlinkSync } from 'node:fs'
import { dirname } from 'node:path'
import { lineage, visibleEntry } from '../inspect.ts'
import { realPath } from '../paths.ts'
import { type Access, type Layout, mountAt, outermostFirst } from './layout.ts'

// These are the system services that Codex's profile allows.
// Without `com.apple.bsd.dirhelper`, `mktemp` and `xcrun` use $TMPDIR, and not the folder that the user's programs share.
const SERVICES = [
  'system.opendirectoryd.libinfo',
  'system.logger',
  'logd',
  'system.notification_center',
  'trustd.agent',
  'PowerManagement.control',
]
const BASE = [
  '(version 1)',
  '(deny default)',
  '(allow process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)',
  // Node and Java ask about the processor in these ways.
  '(allow mach-host*)',
  '(allow sysctl-write (sysctl-name "kern.grade_cputype"))',
  '(allow signal process-info* (target same-sandbox))',
  '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
  `(allow mach-lookup (global-name ${SERVICES.map((name) => `"com.apple.${name}"`).join(' ')}))`,
]
const DEVICES = '(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|ptmx|tty.*|fd/[0-9]+)$"))'
const LOOPBACK = [
  '(allow network-bind network-inbound (local ip "localhost:*"))',
  '(allow network-outbound (remote ip "localhost:*"))',
]
const NETWORK = [
  '(allow network-bind network-inbound (local ip "*:*"))',
  '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
  '(allow system-socket)',
  '(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))',
]
const OPERATIONS: Record<Access, string[]> = {
  read: ['allow file-read*', 'deny file-write*'],
  write: ['allow file-read* file-write*'],
  // Programs look at each folder on the way to one that they may read.
  hidden: ['deny file-read* file-write*', 'allow file-read-metadata'],
}

/** The arguments for `sandbox-exec`, up to the command's own. Paths travel as parameters, so none is read as a rule. */
export function seatbeltArgs(wanted: Layout, network: boolean): string[] {
  // Nothing can be mounted, so what stands in for a path is reached by its own name.
  const layout: Layout = new Map()
  for (const [path, { access, from }] of wanted) if (from) layout.set(path, { access: 'hidden' }).set(from, { access })
  for (const [path, mount] of wanted) if (!mount.from) layout.set(path, mount)
  const paths: string[] = []
  const parameter = (path: string): string => `(param "P${paths.push(path) - 1}")`
  // The last rule that matches wins.
  const files = outermostFirst(layout).flatMap(([path, { access }]) => {
    const filter = `(subpath ${parameter(path)})`
    return OPERATIONS[access].map((operation) => `(${operation} ${filter})`)
  })
  // Rules go by path, so the folders above a guarded path must keep their names.
  const pinned = [...new Set([...layout.keys()].flatMap(lineage))]
    .filter((path) => mountAt(layout, path).access === 'write')
    .map((path) => `(deny file-write-unlink (literal ${parameter(path)}))`)
  const profile = [...BASE, ...files, ...pinned, DEVICES, ...(network ? NETWORK : LOOPBACK)].join('\n')
  return ['-p', profile, ...paths.flatMap((path, index) => ['-D', `P${index}=${path}`]), '--']
}

/** `env` with its folders replaced by those that stand in for them, in which links lead to what `base` shows. */
export function seatbeltEnv(base: Layout, env: Readonly<Record<string, string>>): Record<string, string> {
  const standIn = (path: string, of = path): string | undefined => {
    const { at, access, from } = mountAt(base, of)
    return from && access === 'write' ? from + path.slice(at.length) : undefined
  }
  for (const [path, { access, from = path }] of base) {
    const link = access === 'read' && standIn(path, dirname(path))
    if (!link || realPath(dirname(link)) !== dirname(link) || realPath(link) === from) continue
    mkdirSync(dirname(link), { recursive: true })
    if (visibleEntry(link)?.isSymbolicLink()) unlinkSync(link)
    if (!visibleEntry(link)) symlinkSync(from, link)
  }
  const moved = Object.entries(env).map(([name, value]) => [
    name,
    (/HOME$|CACHE/i.test(name) && value.startsWith('/') && standIn(value)) || value,
  ])
  return Object.fromEntries(moved)
}
