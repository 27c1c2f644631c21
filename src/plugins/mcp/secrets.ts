import type { ServerConfig } from './types.ts'

export type Mask = (text: string) => string

/** Replaces each of a server's `env` and `headers` values, of at least `shortest` characters, by its name. */
export function maskFor({ env, headers }: ServerConfig, shortest: number): Mask {
  const names = new Map<string, string>()
  for (const [name, given] of [...Object.entries(env ?? {}), ...Object.entries(headers ?? {})]) {
    const value = given.trim()
    // A server may quote a token without its scheme, or inside JSON.
    const forms = [value, value.replace(/^(?:bearer|basic|token) +/i, ''), JSON.stringify(value).slice(1, -1)]
    for (const form of forms) if (form.length >= shortest) names.set(form, name)
  }
  if (names.size === 0) return (text) => text
  const longestFirst = [...names.keys()].sort((a, b) => b.length - a.length)
  const pattern = new RegExp(longestFirst.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|'), 'g')
  return (text) => text.replace(pattern, (form) => `[value of ${names.get(form)}]`)
}
