import { RepriseError } from '../../src/core/protocol/errors.ts'
import type { Failure } from '../../src/ui/server/api.ts'

/** Asks the server. It rejects with the server's own code and message, or with `OFFLINE`. `path` follows `/api`. */
export async function request(path: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(`/api${path}`, init).catch((error) => {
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
