import type { Backend } from '../sandbox/probe.ts'
import { hostNetwork } from './host-network.ts'
import type { Network } from './link.ts'
import { sharedNetwork } from './shared-network.ts'

export type { Client } from './connections.ts'
export type { Entrance, Link, Network } from './link.ts'

/**
 * It starts to make the network at once, and never fails. `env` is the user's, and `folder` is ours for the session.
 * `meanwhile` may be called when there is nothing to do but wait.
 */
export function openNetwork(
  backend: Backend,
  env: Readonly<Record<string, string>>,
  folder: string,
  meanwhile?: () => void,
): Network {
  return backend.kind === 'bubblewrap' ? sharedNetwork(backend, env, folder, meanwhile) : hostNetwork(env)
}
