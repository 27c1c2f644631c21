import { dirname } from 'node:path'
import { isMap, isNode, isScalar, type Node, type Pair, parseDocument, type YAMLMap } from 'yaml'
import { RepriseError } from '../../core/protocol/errors.ts'
import { isRecord } from '../../core/protocol/json.ts'
import { strictJson, withoutComments } from '../../core/protocol/json-comments.ts'
import { MAX_JSON_DEPTH, textNestsDeeperThan, tooDeep } from '../../core/protocol/json-depth.ts'
import { checkSchema, describeProblems, type SchemaProblem } from '../../core/protocol/schema.ts'
import { count } from '../../core/protocol/text.ts'
import { MAX_REPORTED, withoutBlanks } from './parse.ts'
import { configText } from './read.ts'
import { serverSchema } from './schema.ts'
import { serverProblems } from './servers.ts'
import type { ConfigPath, Layer, McpServerConfig } from './types.ts'
import { offsetOf } from './yaml.ts'

/** The layer that a `.mcp.json` holds. A faulty server is left out, and named in `faults`. */
export async function parseMcpJson(file: string, bytes: Uint8Array): Promise<Layer & { faults: string[] }> {
  const text = configText(file, bytes)
  const given = serversIn(file, text)
  let outline: ReturnType<typeof outlineOf> | undefined
  const where = (path: ConfigPath): string => {
    outline ??= outlineOf(text)
    return placeOf(file, text, offsetOf(outline, path))
  }
  const problems: SchemaProblem[] = []
  const servers = Object.entries(given).flatMap(([name, value]) => {
    const server = withoutBlanks(serverSchema, isRecord(value) ? knownFields(value) : value) as McpServerConfig
    const [problem] = checkSchema(serverSchema, server)
    const fault = problem ?? serverProblems(server)[0]
    if (!fault) return [[name, server]]
    problems.push({ ...fault, path: ['mcpServers', name, ...fault.path] })
    return []
  })
  const faults = problems
    .slice(0, MAX_REPORTED)
    .map((problem) => `${where(problem.path)}: ${describeProblems([problem])}. That server is left out.`)
  const more = problems.length - faults.length
  if (more > 0) faults.push(`${file}: ${count(more, 'more server')} with faults left out.`)
  const config = servers.length > 0 ? { mcpServers: Object.fromEntries(servers) } : {}
  return { config, folder: dirname(file), where, faults }
}

/** The `mcpServers` of a `.mcp.json`, as they are written. */
export function serversIn(file: string, text: string): Record<string, unknown> {
  const json = strictJson(text).trimEnd()
  if (textNestsDeeperThan(json, MAX_JSON_DEPTH)) {
    throw new RepriseError('CONFIG_INVALID', `${file} ${tooDeep()}. Flatten it.`)
  }
  let value: unknown
  try {
    value = JSON.parse(json || '{}')
  } catch (error) {
    // The parser's own message quotes the source, which may be a key.
    const position = /at position (\d+)/.exec(String(error))?.[1]
    const place = position ? placeOf(file, text, Number(position)) : file
    throw new RepriseError('CONFIG_INVALID', `${place}: not valid JSON. Check its quotes, commas and brackets.`)
  }
  const servers = isRecord(value) && !misplacesServers(value) ? (value.mcpServers ?? {}) : undefined
  if (isRecord(servers)) return servers
  throw new RepriseError('CONFIG_INVALID', `${file} has the wrong shape. Write { "mcpServers": { "NAME": { ... } } }.`)
}

/** Other clients keep them under `servers`, or at the top. */
function misplacesServers(root: Record<string, unknown>): boolean {
  const isServer = (value: unknown): boolean => isRecord(value) && ('command' in value || 'url' in value)
  const holdsOne = (value: unknown): boolean =>
    isServer(value) || (isRecord(value) && Object.values(value).some(isServer))
  return !('mcpServers' in root) && Object.values(root).some(holdsOne)
}

/** `text` with one more server, and all else as it was. */
export function withServer(text: string, name: string, server: McpServerConfig): string {
  const root = outlineOf(text).contents
  if (!isMap(root)) {
    const start = text.trim() ? `${text.trimEnd()}\n` : ''
    return `${start}${JSON.stringify({ mcpServers: { [name]: server } }, null, 2)}\n`
  }
  const servers = memberOf(root, 'mcpServers')?.value
  if (isMap(servers)) return withMember(text, servers, 2, name, server)
  if (!servers) return withMember(text, root, 1, 'mcpServers', { [name]: server })
  return withServer(`${text.slice(0, spanOf(servers)[0])}{}${text.slice(spanOf(servers)[1])}`, name, server)
}

/** `text` without the server `name`, and all else as it was. */
export function withoutServer(text: string, name: string): string {
  const root = outlineOf(text).contents
  const servers = isMap(root) ? memberOf(root, 'mcpServers')?.value : undefined
  const member = isMap(servers) ? memberOf(servers, name) : undefined
  if (!member) return text
  const [start, end] = [spanOf(member.key)[0], spanOf(member.value)[1]]
  const bare = withoutComments(text)
  const before = bare.slice(0, start).trimEnd()
  const next = end + bare.slice(end).search(/\S/)
  const comma = bare[next] === ',' ? next : before.endsWith(',') ? before.length - 1 : undefined
  // The line break that ends a comment has to stay.
  const from = text.slice(before.length, start).trim() ? start : before.length
  const kept = (a: number, b: number): string =>
    comma !== undefined && comma >= a && comma < b ? text.slice(a, comma) + text.slice(comma + 1, b) : text.slice(a, b)
  return withoutServer(kept(0, from) + kept(end, text.length), name)
}

function withMember(text: string, map: YAMLMap, depth: number, key: string, value: unknown): string {
  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? '  '
  const member = `\n${JSON.stringify(key)}: ${JSON.stringify(value, null, indent)}`
  const lines = member.replaceAll('\n', `\n${indent.repeat(depth)}`)
  const last = map.items.at(-1)
  const at = last ? spanOf(last.value)[1] : spanOf(map)[0] + 1
  const close = text[at] === '}' ? `\n${indent.repeat(depth - 1)}` : ''
  return `${text.slice(0, at)}${last ? ',' : ''}${lines}${close}${text.slice(at)}`
}

/** Other clients have keys of their own, and take a number or a boolean for a string. */
function knownFields(server: Record<string, unknown>): object {
  const asText = (value: unknown): unknown => (['number', 'boolean'].includes(typeof value) ? String(value) : value)
  const fields = Object.entries(server).flatMap(([key, value]) => {
    if (!Object.hasOwn(serverSchema.properties ?? {}, key)) return []
    if (Array.isArray(value)) return [[key, value.map(asText)]]
    if (!isRecord(value)) return [[key, value]]
    return [[key, Object.fromEntries(Object.entries(value).map(([name, item]) => [name, asText(item)]))]]
  })
  return Object.fromEntries(fields)
}

/** JSON on one line is YAML, whose parser keeps the offset of every value. */
function outlineOf(text: string): ReturnType<typeof parseDocument> {
  return parseDocument(strictJson(text).replace(/[\t\r\n]/g, ' '), { uniqueKeys: false })
}

function memberOf(map: YAMLMap, name: string): Pair | undefined {
  return map.items.findLast(({ key }) => isScalar(key) && key.value === name)
}

function spanOf(node: unknown): NonNullable<Node['range']> {
  return (isNode(node) && node.range) || [0, 0, 0]
}

function placeOf(file: string, text: string, offset: number): string {
  return `${file}:${text.slice(0, offset).split(/\r\n?|\n/).length}`
}
