import { useCallback, useEffect, useRef, useState } from 'preact/hooks'
import { get } from './api.ts'

export interface Resource<T> {
  /** Absent until the first answer for this path. It stays while a newer one is fetched. */
  value?: T
  error?: unknown
  reload(): void
}

/** What the API has at `path`. It asks again when `version` changes, one request at a time. */
export function useResource<T>(path: string | undefined, version?: unknown): Resource<T> {
  const [state, setState] = useState<{ path?: string; value?: T; error?: unknown }>({})
  const ask = useRef(() => {})
  useEffect(() => {
    const left = new AbortController()
    let [isAsking, isStale] = [false, false]
    ask.current = async () => {
      isStale = true
      if (isAsking || path === undefined) return
      isAsking = true
      while (isStale && !left.signal.aborted) {
        isStale = false
        const outcome = await get<T>(path, left.signal).then(
          (value) => ({ value }),
          (error) => ({ error }),
        )
        if (!left.signal.aborted) setState({ path, ...outcome })
      }
      isAsking = false
    }
    return () => left.abort()
  }, [path])
  useEffect(() => void ask.current(), [path, version])
  const reload = useCallback(() => ask.current(), [])
  return state.path === path ? { ...state, reload } : { reload }
}
