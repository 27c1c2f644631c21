import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { codeOf, RepriseError } from '../protocol/errors.ts'
import { isRecord } from '../protocol/json.ts'

/** Where `reprise login` keeps keys. */
export function credentialsFile(home: string): string {
  return join(home, 'credentials.json')
}

/** The stored keys, by provider. */
export function storedKeys(home: string): Record<string, string> {
  const file = credentialsFile(home)
  let text: string
  try {
    text = readFileSync(file, 'utf8')
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return {}
    const way = 'Make it a file that you own, or move it away and run "reprise login".'
    throw new RepriseError('CONFIG_INVALID', `${file} cannot be read (${codeOf(error)}). ${way}`)
  }
  const keys = parse(text)
  if (isRecord(keys) && Object.values(keys).every((key) => typeof key === 'string'))
    return keys as Record<string, string>
  const way = 'It was left as it is. Mend it, or move it away and run "reprise login".'
  throw new RepriseError('CONFIG_INVALID', `${file} is damaged: it must be JSON like {"PROVIDER": "KEY"}. ${way}`)
}

/** The parser's error is dropped, since it quotes the text. */
function parse(text: string): unknown {
  try {
    return JSON.parse(text.trim())
  } catch {
    return undefined
  }
}
