import { RepriseError } from '../../src/core/protocol/errors.ts'
import type { Failure } from '../../src/ui/server/api.ts'

/** It is in local storage, which all tabs of this port share and, unlike a cookie, no other port gets. */
export const token = (): string => localStorage.getItem('token') ?? ''

/** Trades the token in the page's URL, which may work only once, for the lasting one. A stale URL signs nobody out. */
export async function signIn(): Promise<void> {
  const offered = new URLSearchParams(location.search).get('token')
  if (offered === null) return
  history.replaceState(null, '', `/${location.hash}`)
  const response = await request('/token', { method: 'POST', headers: { Authorization: `Bearer ${offered}` } })
  localStorage.setItem('token', await response.json())
}

/** Asks the server. It rejects with the server's own code and message, or with `OFFLINE`. `path` follows `/api`. */
export async function request(path: string, init?: RequestInit): Promise<Response> {
  const headers = { Authorization: `Bearer ${token()}`, ...init?.headers }
  const response = await fetch(`/api${path}`, { ...init, headers }).catch((error) => {
    if (init?.signal?.aborted) throw error
    throw new RepriseError('OFFLINE', 'The server does not answer. Start "reprise web" again, and open its new URL.')
  })
  if (response.ok) return response
  const { error }: Partial<Failure> = await response.json().catch(() => ({}))
  throw new RepriseError(error?.code ?? 'INTERNAL', error?.message ?? `The server answered ${response.status}.`)
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await request(path, { signal })).json()
}

export async function post<T>(path: string, body: object = {}): Promise<T> {
  const headers = { 'Content-Type': 'application/json' }
  return (await request(path, { method: 'POST', headers, body: JSON.stringify(body) })).json()
}
