import { type Agent, type Fold, sha256 } from '../../api.ts'

const FILE_TOOLS = new Set(['read', 'write', 'edit'])

/** By real path, the hash of each file as this session last saw it. */
export const seenFiles: Fold<Map<string, string>> = {
  init: () => new Map(),
  apply(seen, event) {
    if (event.type !== 'tool/result' || event.data.isError || !FILE_TOOLS.has(event.data.name)) return seen
    const { path, seen: hash } = event.data.details ?? {}
    return typeof path === 'string' && typeof hash === 'string' ? seen.set(path, hash) : seen
  },
}

/** Whether the session has seen the file with this content, with another, or not at all. */
export function acquaintance(agent: Agent, path: string, bytes: Uint8Array): 'current' | 'stale' | 'unseen' {
  const hash = agent.view(seenFiles).get(path)
  if (hash === undefined) return 'unseen'
  return hash === sha256(bytes) ? 'current' : 'stale'
}
