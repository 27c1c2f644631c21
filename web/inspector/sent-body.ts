import { useEffect, useState } from 'preact/hooks'
import { request } from '../data/api.ts'
import type { Resource } from '../data/resource.ts'

export interface SentBody {
  bytes: ArrayBuffer
  /** Computed here. Absent on a page that the browser does not count as secure, which gets no hashing. */
  sha256?: string
}

/** The bytes at `path`, and their hash. */
export function useSentBody(path: string): Resource<SentBody> {
  const [state, setState] = useState<{ path?: string; value?: SentBody; error?: unknown }>({})
  const [attempt, setAttempt] = useState(0)
  useEffect(() => {
    const left = new AbortController()
    load(path, left.signal).then(
      (value) => left.signal.aborted || setState({ path, value }),
      (error) => left.signal.aborted || setState({ path, error }),
    )
    return () => left.abort()
  }, [path, attempt])
  return { ...(state.path === path && state), reload: () => setAttempt(attempt + 1) }
}

async function load(path: string, signal: AbortSignal): Promise<SentBody> {
  const bytes = await (await request(path, { signal })).arrayBuffer()
  const digest = await crypto.subtle?.digest('SHA-256', bytes)
  return {
    bytes,
    sha256: digest && Array.from(new Uint8Array(digest), (n) => n.toString(16).padStart(2, '0')).join(''),
  }
}
