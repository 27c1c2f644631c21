import { RepriseError } from '../core/protocol/errors.ts'
import { isRecord } from '../core/protocol/json.ts'
import { VERDICTS } from '../core/protocol/settings.ts'

const RULES = `Write rules: { deny: ['read(keys/**)'] }, with any of ${VERDICTS.join(', ')}.`

/** Programs are often plain JavaScript, and a limit in the wrong shape would otherwise limit nothing. */
export function checkOptions(options: object): void {
  const { rules = {}, sandbox, addDirs, allowedTools, ...others }: Record<string, unknown> = { ...options }
  const misplaced = [...VERDICTS, 'permissions'].find((key) => others[key] !== undefined)
  if (misplaced) refuse(`"${misplaced}" is no option. ${RULES}`)
  if (!isRecord(rules)) refuse(`rules must be an object. ${RULES}`)
  for (const [kind, list] of Object.entries(rules)) {
    if (!VERDICTS.some((verdict) => verdict === kind)) refuse(`rules.${kind} is no kind of rule. ${RULES}`)
    checkList(`rules.${kind}`, list)
  }
  checkList('addDirs', addDirs)
  checkList('allowedTools', allowedTools)
  if (sandbox !== undefined && sandbox !== 'on' && sandbox !== 'off') refuse('sandbox must be "on" or "off".')
}

function checkList(name: string, list: unknown): void {
  if (list === undefined || (Array.isArray(list) && list.every((item) => typeof item === 'string'))) return
  refuse(`${name} must be an array of strings, even for one.`)
}

function refuse(message: string): never {
  throw new RepriseError('USAGE', message)
}
