import { lineage } from '../inspect.ts'
import { type Access, accessAt, type Layout, outermostFirst } from './layout.ts'

const BASE = [
  '(version 1)',
  '(deny default)',
  '(allow process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem ipc-posix-shm)',
  '(allow signal process-info* (target same-sandbox))',
  '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"))',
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
  '(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.trustd.agent"))',
]
const OPERATIONS: Record<Access, string[]> = {
  read: ['allow file-read*', 'deny file-write*'],
  write: ['allow file-read* file-write*'],
  // Programs look at each folder on the way to one that they may read.
  hidden: ['deny file-read* file-write*', 'allow file-read-metadata'],
  private: ['deny file-read* file-write*'],
}

/** The arguments for `sandbox-exec`, up to the command's own. Paths travel as parameters, so none is read as a rule. */
export function seatbeltArgs(layout: Layout, network: boolean): string[] {
  const paths: string[] = []
  const parameter = (path: string): string => `(param "P${paths.push(path) - 1}")`
  // The last rule that matches wins.
  const files = outermostFirst(layout).flatMap(([path, access]) => {
    const filter = `(subpath ${parameter(path)})`
    return OPERATIONS[access].map((operation) => `(${operation} ${filter})`)
  })
  // Rules go by path, so the folders above a guarded path must keep their names.
  const pinned = [...new Set([...layout.keys()].flatMap(lineage))]
    .filter((path) => accessAt(layout, path) === 'write')
    .map((path) => `(deny file-write-unlink (literal ${parameter(path)}))`)
  const profile = [...BASE, ...files, ...pinned, DEVICES, ...(network ? NETWORK : LOOPBACK)].join('\n')
  return ['-p', profile, ...paths.flatMap((path, index) => ['-D', `P${index}=${path}`]), '--']
}
