import { mkdirSync, statSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { diffArrays } from 'diff'
import { type Document, isMap, isNode, isScalar, isSeq, parseDocument } from 'yaml'
import { attempt } from '../../core/protocol/attempt.ts'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { isRecord } from '../../core/protocol/json.ts'
import { encodeLike } from '../../machine/encoding.ts'
import { entryAt, replaceFile } from '../../machine/files.ts'
import { realPath } from '../../machine/paths.ts'
import { parseConfig } from './parse.ts'
import { configText, readConfigFile } from './read.ts'

/** A file's bytes around an edit. */
export interface Edited {
  before: Uint8Array
  after: Uint8Array
}

const PARSING = { merge: true, stringKeys: true }
const INDENTS = [2, 4].flatMap((indent) => [true, false].map((indentSeq) => ({ indent, indentSeq })))

/** Edits a YAML config in one step, keeping its comments and layout. If it or the result is invalid, nothing changes. */
export async function editConfig(file: string, change: (document: Document) => void): Promise<Edited> {
  return editText(file, 0o600, async (text) => {
    await parseConfig(file, Buffer.from(text))
    const document: Document = parseDocument(text, PARSING)
    const written = (): string => document.toString({ lineWidth: 0 })
    const restoreBlanks = hideBlanks(document)
    const before = written()
    change(document)
    try {
      if (written() === before) return text
      restoreBlanks()
      const result = laidOutLike(text, document) ?? written()
      await parseConfig(file, Buffer.from(result))
      return result
    } catch (cause) {
      const message = `${file} was not changed, since it would be invalid: ${messageOf(cause)}`
      throw new RepriseError('CONFIG_INVALID', message, { cause })
    }
  })
}

/** `node` made to hold `value`. What stays the same keeps its node, and so its comments and its spelling. */
export function updated(document: Document, node: unknown, value: unknown): unknown {
  if (!isNode(node)) return document.createNode(value)
  const holds = (each: unknown, wanted: unknown): boolean =>
    isNode(each) && isDeepStrictEqual(each.toJS(document), wanted)
  if (holds(node, value)) return node
  // To change an anchored node in place would change its aliases too.
  if (isMap(node) && !node.anchor && isRecord(value)) {
    node.items = node.items.filter(({ key }) => isScalar(key) && Object.hasOwn(value, String(key.value)))
    for (const [key, part] of Object.entries(value)) node.set(key, updated(document, node.get(key, true), part))
    return node
  }
  if (isSeq(node) && !node.anchor && Array.isArray(value)) {
    const { items } = node
    const spare = items.filter((item) => !value.some((part) => holds(item, part)))
    node.items = value.map(
      (part, index) =>
        items.find((item) => holds(item, part)) ??
        updated(document, spare.includes(items[index]) ? items[index] : undefined, part),
    )
    return node
  }
  const { comment, commentBefore, spaceBefore } = node
  return Object.assign(document.createNode(value), { comment, commentBefore, spaceBefore })
}

/** `document`, with the lines of `text` wherever only their spacing differs, if that means the same. */
function laidOutLike(text: string, document: Document): string | undefined {
  const squeezed = (line: string): string => line.replace(/\s/g, '')
  const comparator = (a: string, b: string): boolean => squeezed(a) === squeezed(b)
  const wanted: unknown = document.toJS()
  return INDENTS.map((style) => {
    const lines = document.toString({ lineWidth: 0, flowCollectionPadding: /[[{] \S/.test(text), ...style }).split('\n')
    // A line that both sides have is taken from the second.
    const parts = diffArrays(lines, text.split('\n'), { comparator })
    return parts.flatMap(({ added, value }) => (added ? [] : value)).join('\n')
  }).find((result) => {
    const parsed = parseDocument(result, PARSING)
    return parsed.errors.length === 0 && attempt(() => isDeepStrictEqual(parsed.toJS(), wanted))
  })
}

/** Replaces a config file's text in one step, keeping its encoding, line endings, mode and any symlink to it. */
export async function editText(
  file: string,
  modeIfNew: number,
  change: (text: string) => string | Promise<string>,
): Promise<Edited> {
  const path = realPath(file)
  const previous = entryAt(path)
  const original = readConfigFile(file) ?? new Uint8Array()
  const text = configText(file, original)
  const plain = text.replace(/\r\n?/g, '\n')
  const result = await change(plain)
  if (result === plain) return { before: original, after: original }
  const bytes = encodeLike(original, text.includes('\r\n') ? result.replaceAll('\n', '\r\n') : result)
  try {
    if (!previous) {
      // An empty file is a valid one, and has the right mode before a secret goes in.
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
      writeFileSync(path, '', { flag: 'wx', mode: modeIfNew })
    }
    await replaceFile(path, bytes, previous ?? statSync(path))
    return { before: original, after: bytes }
  } catch (cause) {
    const message = `${file} could not be changed (${messageOf(cause)}). Check that its folder is writable, and try again.`
    throw new RepriseError('CONFIG_WRITE_FAILED', message, { cause })
  }
}

/** A key with nothing under it counts as absent, but `setIn` would refuse to go through its null. */
function hideBlanks(document: Document): () => void {
  if (isScalar(document.contents)) {
    const { commentBefore, comment } = document.contents
    document.commentBefore = [document.commentBefore, commentBefore, comment].filter(Boolean).join('\n') || null
    document.contents = null
  }
  const pairs = isMap(document.contents) ? document.contents.items : []
  const blanks = pairs.flatMap((pair) => {
    const blank = pair.value
    if (!isScalar(blank) || blank.value !== null) return []
    pair.value = undefined
    return [{ pair, blank }]
  })
  return () => {
    for (const { pair, blank } of blanks) {
      if (pair.value === undefined) pair.value = blank
      else Object.assign(Object(pair.value), { commentBefore: blank.comment ?? blank.commentBefore })
    }
  }
}
