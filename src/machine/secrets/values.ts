// Which values are secrets. Every repetition here is bounded or cannot restart, so that no text makes matching slow.
import { unescape as percentDecoded } from 'node:querystring'
import { SHORTEST } from './matcher.ts'
import { TOKEN } from './token-shapes.ts'

export interface Secret {
  /** Where it is from: a variable, a setting or a file. */
  name: string
  value: string
  /** A spelling that cannot be derived from the value alone, such as its Basic authorization. */
  also?: readonly string[]
  /** It is a secret only for being in a denied file, and so is none if a file that may be read has it too. */
  doubtful?: boolean
}

/** Most variables fit neither, which spares a start the compiling of the patterns below. */
const MAY_NAME = /secret|token|pass|cred|auth|key|pw|pat(?!h)|salt|pepper|cookie|sig|dsn|hook|session/
const MAY_HOLD = /[@= ]|[\w.-]{19}|services\//
const SECRET_NAME =
  /secret|token|passw(?:or)?d|passphrase|credential|authorization|(?:api|access|account|app|auth|client|encryption|license|master|private|service|signing)_?key|(?:^|_)(?:pass|pwd|pw|pat|salt|pepper|cookie)(?:_|\d*$)/
/** `SORT_KEY` and `AUTH` may as well hold a word. */
const VAGUE_NAME = /(?:^|_)(?:keys?|auth|sig|signature|dsn|webhook|session)(?:_|\d*$)/
/** The last word of a name says what its value is: `TOKEN_URL` holds no token. */
const PLAIN_NAME =
  /(?:^|_)(?:ur[il]|endpoint|host|hostname|domain|port|path|file|dir|home|sock|name|user|username|login|email|db|database|schema|bucket|region|project|model|module|image|tag|version|sha|commit|digest|env|mode|type|method|provider|backend|store|helper|command|header|prefix|algorithm|issuer|audience|scopes?|ttl|timeout|expiry|expiration|lifetime|length|limit|enabled|title|id)$|(?:^|_)(?:public|publishable)_/

const COMMON =
  /^(?:(?:my|test|dev|db|root|admin)?[_-]?(?:password|passwd|secret|token|key|pass|admin|root|user|guest|test)|postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|rabbitmq|minio(?:admin)?|elastic|keycloak|wordpress|laravel|homestead|docker|ollama|development|production|staging|testing|localhost|default|example|placeholder|required|optional|disabled|enabled|undefined|anonymous|x-oauth-basic|not[_ -]?(?:set|needed|used)|true|false|null|none)(?:1|123)?$|^(?:0?123456?7?8?9?0?|(.)\1*)$|^(?:your|change|replace)[_ -]?(?:me|it|this|[a-z_ -]*(?:key|token|secret|password|here))$/i
/** Stands for a value that is kept elsewhere. */
const REFERENCE = /^\$[A-Z_]+$|^\$\(|\$\{[\w.:-]+\}|^\{\{.*\}\}$|^<[\w -]+>$|^%\w+%$/
const PATH = /^(?:~|\.{1,2}|\$\w+)?\/[\w.@/: -]*$|^[\w./-]+\.(?:pem|key|crt|json|ya?ml|toml|txt|db|sqlite3?|log)$/
const URL_START = /^[a-z][\w+.:-]{0,30}:\/\//i

const USER_INFO = /:\/\/([^\s:/@]{0,256})(?::([^\s/]{1,1024}))?@/g
const PARAMETER = /(?:^|[?&; ])-{0,2}([\w.-]{1,64})=([^\s&;"']{1,2048})/g
const SCHEME = /\b(?:Bearer|Basic|Token) +([\w.~+/=-]{8,})/gi
const KEY_BLOCK = /PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){1,16384})/g

/** Whether some word of `text` changes between letters, cases and digits too often to be made of words. */
export function looksRandom(text: string): boolean {
  return (text.match(/[A-Za-z\d]{10,}/g) ?? []).some((word) => {
    const pieces = word.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g)?.length ?? 0
    return pieces >= 4 && word.length / pieces < 3.5
  })
}

/** The words of `text` that may have been drawn at random. */
export function randomWords(text: string): string[] {
  return (text.match(/[\w+/-]{16,}={0,2}/g) ?? []).filter((word) => looksRandom(word) || isUuid(word))
}

/** Whether a setting of this name says who or where, so that its value is no secret under another name either. */
export function namesIdentity(name: string): boolean {
  return /(?:^|_)(?:user|username|db|database|name|host)$/.test(wordsOf(name)) && !SECRET_NAME.test(wordsOf(name))
}

/** The secrets in one setting. In a place that is `meantForSecrets`, a name need not say that it holds one. */
export function secretsInSetting(name: string, given: string, meantForSecrets = false): Secret[] {
  const value = given.trim()
  if (value.length < SHORTEST || !(meantForSecrets || MAY_NAME.test(name.toLowerCase()) || MAY_HOLD.test(value)))
    return []
  if (value.includes('PRIVATE KEY-----')) return privateKeys(name, value)
  const inner = secretsInText(name, value)
  if (URL_START.test(value)) {
    const hidesInPath = meantForSecrets || /secret|token|hook/.test(wordsOf(name))
    const steps = hidesInPath ? value.split(/[/?&=#:]/).slice(4) : []
    return [...inner, ...steps.flatMap(randomWords).map((word) => ({ name, value: word }))]
  }
  for (const [, key = '', part = ''] of value.matchAll(PARAMETER))
    if (isSecret(key, part, false)) inner.push({ name, value: part })
  if (!isSecret(name, value, meantForSecrets && inner.length === 0)) return inner
  // Line by line, so that a mask never joins lines, and any way of writing the breaks is covered.
  const lines = value.split(/\s*\n\s*/)
  const kept = lines.filter((line) => lines.length === 1 || line.length >= 12 || looksRandom(line))
  return [...inner, ...kept.map((line) => ({ name, value: line }))]
}

/** The secrets that show by their form: credentials in URLs and headers, and well-known tokens. */
export function secretsInText(name: string, text: string): Secret[] {
  const found: Secret[] = (text.match(TOKEN) ?? []).map((value) => ({ name, value }))
  for (const [, value = ''] of text.matchAll(SCHEME)) if (/\d|[a-z][A-Z]/.test(value)) found.push({ name, value })
  if (!text.includes('://')) return found
  for (const [, user = '', password] of text.matchAll(USER_INFO)) {
    const also = [Buffer.from(`${percentDecoded(user)}:${percentDecoded(password ?? '')}`).toString('base64')]
    if (user.length >= 16 && looksRandom(user)) found.push({ name, value: user, also })
    if (!password || password === user || COMMON.test(password) || REFERENCE.test(password)) continue
    // One that could be a word is a secret only beside its user.
    if (isLongEnough(percentDecoded(password)))
      found.push({ name, value: percentDecoded(password), also: [password, ...also] })
    else found.push({ name, value: `${user}:${password}`, also })
  }
  for (const [, key = '', value = ''] of text.matchAll(PARAMETER))
    if (isSecret(key, value, false)) found.push({ name, value: percentDecoded(value), also: [value] })
  return found
}

/** Each line of each PEM private key in `text`, however its breaks are written and whatever stands before its lines. */
export function privateKeys(name: string, text: string): Secret[] {
  if (!text.includes('PRIVATE KEY')) return []
  return [...text.matchAll(KEY_BLOCK)].flatMap(({ 1: body = '', index }) => {
    if (!/BEGIN [A-Z\d ]*$/.test(text.slice(Math.max(0, index - 24), index))) return []
    const words = body.replace(/\\+[nr]/g, '\n').match(/(?:[A-Za-z\d+/=]|\\\/){6,}/g) ?? []
    const isFull = (word = ''): boolean => word.length >= 60 && !/^[\da-f]+$/.test(word)
    const isLast = (word: string, at: number): boolean =>
      at === words.length - 1 && isFull(words[at - 1]) && word.length % 4 === 0
    return words.flatMap((word, at) => (isFull(word) || isLast(word, at) ? { name, value: word } : []))
  })
}

function isSecret(name: string, value: string, meantForSecrets: boolean): boolean {
  const words = wordsOf(name)
  if (!meantForSecrets && !MAY_NAME.test(words)) return false
  if (!isLongEnough(value) || isPath(value) || COMMON.test(value) || REFERENCE.test(value)) return false
  const isRandom = looksRandom(value) || isUuid(value)
  if (PLAIN_NAME.test(words)) return isRandom && /secret|token|key|session/.test(words) && !/publi/.test(words)
  if (SECRET_NAME.test(words)) return true
  if (!meantForSecrets && !VAGUE_NAME.test(words)) return false
  // Settings are words, numbers, lists and dotted names. A long word with digits in it, or a long phrase, is none of these.
  const isPhrase = /^[^\s.,:@]{16,}$/.test(value) && /[a-z]/i.test(value) && (/\d/.test(value) || value.length >= 24)
  return isRandom || isPhrase
}

function isLongEnough(value: string): boolean {
  return value.length >= (/^[a-z]+$|^[\d.]+$/i.test(value) ? 8 : SHORTEST)
}

/** Base64 may start with a slash too. */
function isPath(value: string): boolean {
  return PATH.test(value) && !(/^[A-Za-z\d/]{20,}$/.test(value) && looksRandom(value.replaceAll('/', '')))
}

function isUuid(value: string): boolean {
  return /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value)
}

/** `apiKey`, `API-KEY` and `api.key` as `api_key`. */
function wordsOf(name: string): string {
  return name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .replace(/[^a-z\d]+/gi, '_')
    .toLowerCase()
}
