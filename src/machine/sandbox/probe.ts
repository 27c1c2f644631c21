import { execFile } from 'node:child_process'
import { textAt } from '../inspect.ts'
import { findPerl } from '../network/relay.ts'
import { realPath } from '../paths.ts'
import { findProgram } from '../process/find-program.ts'
import { shellWord } from '../process/shell.ts'
import { isolationArgs, KERNEL_MOUNTS } from './bubblewrap.ts'
import type { Layout } from './layout.ts'
import { seatbeltArgs } from './seatbelt.ts'

export const PROBE_MS = 10_000
export const NOTHING = ['/bin/sh', '-c', ':'] as const

/** A program that was seen to make a sandbox here. */
export interface Backend {
  kind: 'bubblewrap' | 'seatbelt'
  program: string
  /** What lets commands share a network, if the machine has it. */
  nsenter?: string
  perl?: string
}

/** Why there is no sandbox, and how to get one. */
export interface Unavailable {
  cause: string
  remedy: string
}

/**
 * Tries this platform's sandbox, unless `proves` sees it work. Its program runs unconfined, so it is never taken from a
 * folder in `untrusted`.
 */
export async function probe(
  path: string | undefined,
  untrusted: readonly string[],
  network: boolean,
  proves?: (backend: Backend) => Promise<boolean>,
): Promise<Backend | Unavailable> {
  if (process.platform === 'darwin') {
    const program = '/usr/bin/sandbox-exec'
    const layout: Layout = new Map([['/', { access: 'read' }]])
    const failure = await failureOf(program, [...seatbeltArgs(layout, network), ...NOTHING])
    if (!failure) return { kind: 'seatbelt', program }
    return { cause: `sandbox-exec failed (${failure})`, remedy: 'Run Reprise outside any other sandbox' }
  }
  if (process.platform !== 'linux')
    return { cause: `there is none for ${process.platform}`, remedy: 'Use Linux or macOS' }
  const found = findProgram('bwrap', path, untrusted)
  if (!found) {
    const remedy = 'Install it ("apt-get install bubblewrap" or "dnf install bubblewrap")'
    return { cause: 'bubblewrap (bwrap) is not on PATH outside the workspace', remedy }
  }
  const program = realPath(found)
  const nsenter = findProgram('nsenter', path, untrusted)
  const backend: Backend = { kind: 'bubblewrap', program, nsenter, perl: findPerl(untrusted) }
  const failure = (await proves?.(backend).catch(() => false))
    ? undefined
    : await failureOf(program, trialArgs(network))
  if (!failure) return backend
  const remedy = remedyFor(program, (name) => textAt(`/proc/sys/${name}`)?.trim())
  return { cause: `bubblewrap is installed but failed (${failure})`, remedy }
}

/** What has bubblewrap make a sandbox, and run nothing in it. */
export function trialArgs(network: boolean): string[] {
  return [...isolationArgs(network), '--ro-bind', '/', '/', ...KERNEL_MOUNTS, '--', ...NOTHING]
}

/** How to let `program` make namespaces, given the kernel's settings. */
export function remedyFor(program: string, setting: (name: string) => string | undefined): string {
  if (setting('kernel/apparmor_restrict_unprivileged_userns') === '1') {
    const profile = shellWord(`abi <abi/4.0>, profile bwrap "${program}" flags=(unconfined) { userns, }`)
    const commands = `echo ${profile} | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`
    return `AppArmor forbids it user namespaces, as on Ubuntu 24.04. Run \`${commands}\` once`
  }
  if (setting('kernel/unprivileged_userns_clone') === '0')
    return 'Run `sudo sysctl -w kernel.unprivileged_userns_clone=1`'
  if (setting('user/max_user_namespaces') === '0') return 'Run `sudo sysctl -w user.max_user_namespaces=10000`'
  return 'Allow it to make user namespaces. A container must be started with the right to'
}

/** Runs `program`, and says why it failed, if it did. */
export function failureOf(program: string, args: readonly string[]): Promise<string | undefined> {
  return new Promise((resolve) => {
    execFile(program, args, { cwd: '/', env: {}, timeout: PROBE_MS }, (error, _, stderr) =>
      resolve(error ? stderr.trim().split('\n')[0] || `it ended with ${error.signal ?? error.code}` : undefined),
    )
  })
}
