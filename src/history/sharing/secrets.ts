// Every repetition here is bounded or anchored to the start of a word, so that no text makes matching slow.
import { TOKEN } from '../../machine/secrets/token-shapes.ts'

export const MASK = '[redacted]'

const PRIVATE_KEY = /-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[\s\S]*?(?:-----END [A-Z ]{1,50}-----|$)/g

const NAME =
  '(?:secret|token|passw(?:or)?d|passphrase|[_-](?:pass|pwd|auth)|credentials?|(?:api|access|account|private|secret|signing|encryption)[_-]?key(?:_base)?)'
const SECRET_NAME = new RegExp(`(?:${NAME}|authorization|cookie)$`, 'i')
const VALUE = String.raw`"(?:[^"\\\n]|\\.){1,4096}"|'[^'\n]{1,4096}'|\\?["']?[^\s"'=>:][^\s"']*`

/** In each, the first group stays and the rest is masked. */
const LABELLED = [
  /(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,1024}(?=@)/g,
  /(:\/\/)[\w-]{20,1024}(?=@)/g,
  /((?:authorization|cookie)\\?["']?[ \t]{0,8}:[ \t]{0,8}\\?["']?)[^\n"']+/gi,
  /(\bBearer )[\w.~+/=-]{16,}/g,
  new RegExp(String.raw`(${NAME}\\?["']?[ \t]{0,40}(?::=|=>|[:=])[ \t]{0,40})(?:${VALUE})`, 'gi'),
  new RegExp(String.raw`(--[\w-]{0,40}${NAME} )(?!-)(?:${VALUE})`, 'gi'),
]

/** Whether a field of this name holds a secret, whatever its value looks like. */
export function namesSecret(name: string): boolean {
  return SECRET_NAME.test(name)
}

/** `text` with the `known` secrets masked, and all that has the shape or the label of one. */
export function maskSecrets(text: string, known: readonly string[] = []): string {
  const exact = known.reduce((rest, secret) => (secret ? rest.replaceAll(secret, MASK) : rest), text)
  const shaped = exact.replace(PRIVATE_KEY, MASK).replace(TOKEN, MASK)
  return LABELLED.reduce((rest, pattern) => rest.replace(pattern, `$1${MASK}`), shaped)
}
