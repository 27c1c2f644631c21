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
  if (!bytes) return {}
  const parsed = (await import('../core/protocol/json-comments.ts')).parseCommentedJson(decodeText(bytes))
  const keys = 'fault' in parsed ? undefined : (parsed.value ?? {})
  if (isRecord(keys) && Object.values(keys).every((key) => typeof key === 'string'))
    return keys as Record<string, string>
  const way = 'It was left as it is. Mend it, or move it away and run "reprise login".'
  throw new RepriseError('CONFIG_INVALID', `${file} is damaged: it must be JSON like {"PROVIDER": "KEY"}. ${way}`)
}
