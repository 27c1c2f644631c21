import { join } from 'node:path'
import { RepriseError } from '../core/protocol/errors.ts'
import { isRecord } from '../core/protocol/json.ts'
import { decodeText } from '../machine/encoding.ts'
import { readConfigFile } from './config/read.ts'

/** Where `reprise login` keeps keys. */
export function credentialsFile(home: string): string {
  return join(home, 'credentials.json')
}

/** The stored keys, by provider. */
export async function storedKeys(home: string): Promise<Record<string, string>> {
  const file = credentialsFile(home)
  const bytes = readConfigFile(file)
  const keys = bytes ? await parse(bytes) : {}
  if (isRecord(keys) && Object.values(keys).every((key) => typeof key === 'string'))
    return keys as Record<string, string>
  const way = 'It was left as it is. Mend it, or move it away and run "reprise login".'
  throw new RepriseError('CONFIG_INVALID', `${file} is damaged: it must be JSON like {"PROVIDER": "KEY"}. ${way}`)
}

async function parse(bytes: Buffer): Promise<unknown> {
  const { parseCommentedJson } = await import('../core/protocol/json-comments.ts')
  const parsed = parseCommentedJson(decodeText(bytes))
  return 'fault' in parsed ? undefined : (parsed.value ?? {})
}
