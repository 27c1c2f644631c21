import { sha256 } from '../../api.ts'

const MAX_NAME = 64
const MAX_SERVER = 40
const HASH_LENGTH = 8

const legal = (name: string): string => name.replace(/[^\w-]/g, '_')

/** `mcp__SERVER__` for each server. SERVER never holds `__`, so no prefix starts another, and no rule covers two. */
export function prefixes(servers: readonly string[]): Map<string, string> {
  const spelt = spell(servers, MAX_SERVER, (name) => legal(name).replace(/_+/g, '_').replace(/^_|_$/g, ''))
  return new Map([...spelt].map(([server, part]) => [server, `mcp__${part}__`]))
}

/** The full name of each of one server's tools. */
export function toolNames(prefix: string, tools: readonly string[]): Map<string, string> {
  return new Map([...spell(tools, MAX_NAME - prefix.length, legal)].map(([tool, part]) => [tool, prefix + part]))
}

/** A name that is too long, or that cleaning makes the same as another, ends in a hash of the original. */
function spell(names: readonly string[], limit: number, clean: (name: string) => string): Map<string, string> {
  const uses = new Map<string, number>()
  for (const name of new Set(names)) uses.set(clean(name), (uses.get(clean(name)) ?? 0) + 1)
  return new Map(
    names.map((name) => {
      const plain = clean(name)
      if (plain && plain.length <= limit && (plain === name || uses.get(plain) === 1)) return [name, plain]
      const hash = sha256(name).slice(0, HASH_LENGTH)
      return [name, `${plain.slice(0, limit - HASH_LENGTH - 1)}-${hash}`]
    }),
  )
}
