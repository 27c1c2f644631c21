import { mkdirSync, statSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { type Document, isMap, isScalar, parseDocument } from 'yaml'
import { messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { encodeLike } from '../../machine/encoding.ts'
import { entryAt, replaceFile } from '../../machine/files.ts'
import { realPath } from '../../machine/paths.ts'
import { parseConfig } from './parse.ts'
import { configText, readConfigFile } from './read.ts'

export type YamlDocument = Document

/** Edits a YAML config in one step, keeping its comments. If it or the result is invalid, nothing changes. */
export async function editConfig(file: string, change: (document: YamlDocument) => void): Promise<void> {
  await editText(file, 0o600, async (text) => {
    await parseConfig(file, Buffer.from(text))
    const document: YamlDocument = parseDocument(text, { merge: true, stringKeys: true })
    const written = (): string => document.toString({ lineWidth: 0 })
    const restoreBlanks = hideBlanks(document)
    const before = written()
    change(document)
    try {
      if (written() === before) return text
      restoreBlanks()
      const result = written()
      await parseConfig(file, Buffer.from(result))
      return result
    } catch (cause) {
      const message = `${file} was not changed, since it would be invalid: ${messageOf(cause)}`
      throw new RepriseError('CONFIG_INVALID', message, { cause })
    }
  })
}

/** Replaces a config file's text in one step, keeping its encoding, line endings, mode and any symlink to it. */
export async function editText(
  file: string,
  modeIfNew: number,
  change: (text: string) => string | Promise<string>,
): Promise<void> {
  const path = realPath(file)
  const previous = entryAt(path)
  const original = readConfigFile(file) ?? new Uint8Array()
  const text = configText(file, original)
  const plain = text.replace(/\r\n?/g, '\n')
  const result = await change(plain)
  if (result === plain) return
  const bytes = encodeLike(original, text.includes('\r\n') ? result.replaceAll('\n', '\r\n') : result)
  try {
    if (!previous) {
      // An empty file is a valid one, and has the right mode before a secret goes in.
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
      writeFileSync(path, '', { flag: 'wx', mode: modeIfNew })
    }
    await replaceFile(path, bytes, previous ?? statSync(path))
  } catch (cause) {
    const message = `${file} could not be changed (${messageOf(cause)}). Check that its folder is writable, and try again.`
    throw new RepriseError('CONFIG_WRITE_FAILED', message, { cause })
  }
}

/** A key with nothing under it counts as absent, but `setIn` would refuse to go through its null. */
function hideBlanks(document: YamlDocument): () => void {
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
