// Which values are secrets. Every repetition here is bounded or cannot restart, so that no text makes matching slow.
import { unescape as percentDecoded } from 'node:querystring'
import { SHORTEST } from './matcher.ts'

const TOKEN_SHAPES = [
  /sk-[\w-]{16,}/,
  /[sr]k_(?:live|test)_\w{16,}/,
  /(?:gh[pousr]|github_pat|npm|hf|gsk|whsec|dop_v1)_\w{20,}/,
  /(?:glpat|xox[a-z]|xapp|xai|pypi)-[\w-]{16,}/,
  /(?:AKIA|ASIA)[A-Z0-9]{16}/,
  /AIza[\w-]{30,}/,
  /ya29\.[\w-]{20,}/,
  /SG\.[\w-]{16,}\.[\w-]{16,}/,
  /eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/,
  /hooks\.slack\.com\/services\/[\w/]+/,
]

/** A token of a well-known service. It starts a word, which in escaped text may follow `\n`. */
export const TOKEN = new RegExp(
  String.raw`(?<=^|[^\w-]|\\[nrt]|(?:^|\s)-)(?:${TOKEN_SHAPES.map(({ source }) => source).join('|')})`,
  'g',
)

export interface Secret {
  /** Where it is from: a variable, a setting or a file. */
  name: string
  value: string
  /** A spelling that cannot be derived from the value alone, such as its Basic authorization. */
  also?: readonly string[]
  /** It is a secret only for being in a denied file, and so is none if a file that may be read has it too. */
  doubtful?: boolean
  /** Its file has changed during the session, so the model may have made it up. */
  isRecent?: boolean
}

/** Most variables fit neither, which spares a start the compiling of the patterns below. */
const MAY_NAME = /secret|token|pass|cred|auth|key|pw|pat(?!h)|salt|pepper|cookie|sig|dsn|hook|session/
const MAY_HOLD = /[@= "]|[\w.-]{19}|services\/|[a-z\d][A-Z]|\d[a-z]+\d/
/** Words may be run together, as in `DBPASS`, but `BYPASS` and `ASKPASS` are words of their own. */
const SECRET_NAME =
  /secret|token(?!i[sz]er)|passw(?:or)?d|pass_?(?:phrase|code)|credential|authorization|(?:api|access|account|app|auth|client|encryption|license|master|private|service|signing)_?key|(?:(?<!by|com|sur|tres|over|under|ask|multi|render|low|high)pass|pwd?|creds?|(?:^|_)(?:pat|salt|pepper|cookie))\d*(?:_|$)/
/** `SORT_KEY` and `AUTH` may as well hold a word. */
const VAGUE_NAME = /(?:keys?|auth|salt|(?:^|_)(?:sig|signature|dsn|webhook|session))(?:_|\d*$)/
/** The last word of a name says what its value is. After these, it may look random and be no secret. */
const IDENTIFYING_NAME =
  /(?:^|_)(?:ur[il]|endpoint|host|hostname|address|domain|port|path|file|dir|home|sock|socket|arn|name|user|username|login|email|db|database|schema|bucket|region|project|model|module|image|tag|version|sha\d*|commit|rev|revision|ref|branch|digest|checksum|(?:commit|git|build)_hash|env|issuer|audience|title|id|uuid|guid)$|(?:^|_)(?:public|publishable)_/
/** These only describe a secret: `PASSWORD_HASHER` holds no password. */
const DESCRIBING_NAME =
  /(?:_|secret|token|password)(?:file(?:name)?|location|mode|type|method|provider|backend|store|storage|helper|command|cmd|class|driver|engine|strategy|policy|hashers?|encoder|validators?|alg|algo|algorithms?|cipher|scheme|format|encoding|regexp?|pattern|header|field|param|label|prompt|prefix|suffix|scopes?|enabled|required|ttl|timeout|expiry|expiration|expires(?:_in|_at)?|lifetime|age|seconds|minutes|hours|days|length|limit|size|rounds)$/
/** Desktops, terminals and shells give their windows and sessions random ids, which open nothing. */
const DESKTOP_NAME =
  /^(?:xdg|dbus|desktop|gnome|kde|hyprland|konsole|i?term|wt|tmux|zellij|vscode|shell|starship|atuin)_(?:session|instance|startup)/

const COMMON =
  /^(?:(?:my|test|dev|db|root|admin)?[_-]?(?:password|passwd|secret|token|key|pass|admin|root|user|guest|test)|postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|rabbitmq|minio(?:admin)?|elastic|keycloak|wordpress|laravel|homestead|docker|ollama|development|production|staging|testing|localhost|default|example|placeholder|required|optional|disabled|enabled|undefined|anonymous|x-oauth-basic|not[_ -]?(?:set|needed|used)|true|false|null|none)(?:1|123)?$|^(?:0?123456?7?8?9?0?|(.)\1*)$|^(?:your|change|replace)[_ -]?(?:me|it|this|[a-z_ -]*(?:key|token|secret|password|here))$/i
/** Stands for a value that is kept elsewhere. */
const REFERENCE = /^\$[A-Z_]+$|^\$\(|\$\{[\w.:-]+\}|^\{\{.*\}\}$|^<[\w -]+>$|^%\w+%$/
const PATH = /^(?:~|\.{1,2}|\$\w+)?\/[\w.@/: -]*$|^[\w./-]+\.(?:pem|key|crt|json|ya?ml|toml|txt|db|sqlite3?|log)$/
const ABSOLUTE_PATHS = /^\/[a-z]{2,}\/(?:[\w./-]|:\/(?!\/)){0,4096}$/
const URL_START = /^[a-z][\w+.:-]{0,30}:\/\//i

const HOST_OR_VERSION = /^(?:[a-z\d-]{1,63}\.){1,9}[a-z]{2,12}$|^v?\d+\.\d+\b/

/** In a URL, or at the start of a Go program's address of MySQL. */
const USER_INFO = /(?::\/\/|^(?=[^\s/]{1,1024}@(?:tcp|unix)\())([^\s:/@]{0,256})(?::([^\s/]{1,1024}))?@/g
/** A name within a value, as headers, JSON, options, connection strings and queries write it. */
const INNER_NAME = /(?<![\w.*/@-])(?:(--[\w.-]{1,64}) +(?!-)|([\w.-]{1,64})(\\?["']? ?(?:=|:(?!\/\/)) ?))/g
/** What follows that name. A comma ends it only where another name follows. */
const INNER_VALUE =
  /\\"([^"\\]{0,2048})|"((?:[^"\\]|\\.){0,2048})|'([^']{0,2048})|\{([^"{}]{1,2048})\}|((?:[^\s&;,"']|,(?![\s"']|[\w.-]{1,64}[=:])){1,2048})/y
const SCHEME = /\b(?:Bearer|Basic|Token) +([\w.~+/=-]{8,})/gi
const KEY_BLOCK = /PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){1,16384})/g

/** Whether some word of `text` changes between letters, cases and digits too often to be made of words. */
export function looksRandom(text: string): boolean {
  return (text.match(/[A-Za-z\d]{10,}/g) ?? []).some((word) => {
    const pieces = word.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g)?.length ?? 0
    return pieces >= 4 && word.length / pieces < 3.5
  })
}

/** Whether `value` could as well be a word or a name that a project uses. */
export function mayBeOrdinary(value: string): boolean {
  return !looksRandom(value) && !isUuid(value) && !isGenerated(value)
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
  if (ABSOLUTE_PATHS.test(value)) return inner
  if (URL_START.test(value)) {
    const hidesInPath = meantForSecrets || /secret|token|hook/.test(wordsOf(name))
    const steps = value.split(/[?#]/, hidesInPath ? undefined : 1).flatMap((part) => part.split(/[/&=:]/))
    const words = hidesInPath ? steps.slice(4).flatMap(randomWords) : steps.slice(4).filter(isGenerated)
    return [...inner, ...words.map((word) => ({ name, value: word }))]
  }
  if (!value.includes('://')) inner.push(...secretsInParts(name, value))
  if (!isIdentifying(wordsOf(name))) inner.push(...unnamedSecrets(name, value))
  if (!isSecret(name, value, meantForSecrets && inner.length === 0)) return inner
  return [...inner, ...linesOfSecret(value).map((line) => ({ name, value: line }))]
}

/** What is masked of a secret: line by line, so that a mask never joins lines, and any way of writing the breaks is covered. */
export function linesOfSecret(value: string): string[] {
  const lines = value.trim().split(/\s*\n\s*/)
  return lines.filter((line) => line.length >= (lines.length === 1 ? SHORTEST : 12) || looksRandom(line))
}

/** The secrets that show by their form: credentials in URLs and headers, and well-known tokens. */
export function secretsInText(name: string, text: string): Secret[] {
  const found: Secret[] = (text.match(TOKEN) ?? []).map((value) => ({ name, value }))
  found.push(...schemeSecrets(name, text))
  if (!/:\/\/|@(?:tcp|unix)\(/.test(text)) return found
  for (const [, user = '', password] of text.matchAll(USER_INFO)) {
    const also = [Buffer.from(`${percentDecoded(user)}:${percentDecoded(password ?? '')}`).toString('base64')]
    if (user.length >= 16 && looksRandom(user)) found.push({ name, value: user, also })
    if (!password || password === user || COMMON.test(password) || REFERENCE.test(password)) continue
    // One that could be a word is a secret only beside its user.
    if (isLongEnough(percentDecoded(password)))
      found.push({ name, value: percentDecoded(password), also: [password, ...also] })
    else found.push({ name, value: `${user}:${password}`, also })
  }
  return [...found, ...secretsInParts(name, text)]
}

/** The named parts of a composite value, at any depth. */
function partsOf(text: string): { key: string; value: string; isVague: boolean }[] {
  return [...text.matchAll(INNER_NAME)].map(({ 0: whole, 1: option, 2: key = '', 3: sign, index }) => {
    INNER_VALUE.lastIndex = index + whole.length
    const [, escaped, quoted, single, braced, bare = ''] = INNER_VALUE.exec(text) ?? []
    const unclosed = /[{[]/.test(bare) ? bare : bare.replace(/[}\]]{1,9}$/, '')
    const value = escaped ?? quoted?.replace(/\\(["\\/])/g, '$1') ?? single ?? braced ?? unclosed
    // A colon alone also joins a host to its port, and the steps of an ARN.
    return { key: option ?? key, value, isVague: sign === ':' }
  })
}

/** Each part is judged as a setting of its own would be. */
function secretsInParts(name: string, text: string): Secret[] {
  return partsOf(text).flatMap(({ key, value, isVague }) => {
    if (!isSecret(key, value, false) || (isVague && (mayBeOrdinary(value) || isIdentifying(wordsOf(name))))) return []
    const decoded = percentDecoded(value)
    return [{ name, value: decoded, also: [value] }, ...schemeSecrets(name, decoded)]
  })
}

/** The generated words of a list or a command line that have no name of their own. */
function unnamedSecrets(name: string, text: string): Secret[] {
  const words = text.split(/[\s,;|"'[\]{}]+/).filter((word) => word !== text && isGenerated(word))
  const named = new Set(words.length > 0 ? partsOf(text).flatMap(({ key, value }) => [key, value]) : [])
  return words.flatMap((value) => (named.has(value) ? [] : { name, value }))
}

function schemeSecrets(name: string, text: string): Secret[] {
  return [...text.matchAll(SCHEME)].flatMap(([, value = '']) => (/\d|[a-z][A-Z]/.test(value) ? { name, value } : []))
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
  if (!isLongEnough(value)) return false
  const words = wordsOf(name)
  if (!meantForSecrets && !MAY_NAME.test(words)) return isGenerated(value) && !isIdentifying(words)
  if (isPath(value) || COMMON.test(value) || REFERENCE.test(value)) return false
  const isRandom = looksRandom(value) || isUuid(value)
  if (DESKTOP_NAME.test(words) && !/secret|token|pass/.test(words)) return false
  if (IDENTIFYING_NAME.test(words))
    return isRandom && /secret|token|passw|key|session/.test(words) && !/publi/.test(words)
  if (DESCRIBING_NAME.test(words)) return isGenerated(value)
  if (SECRET_NAME.test(words) || isGenerated(value)) return true
  if (!meantForSecrets && !VAGUE_NAME.test(words)) return false
  // Settings are words, numbers, lists and dotted names. A long word with digits in it, or a long phrase, is none of these.
  const isPhrase = /^[^\s.,:@]{16,}$/.test(value) && /[a-z]/i.test(value) && (/\d/.test(value) || value.length >= 24)
  return isRandom || isPhrase
}

function isIdentifying(words: string): boolean {
  return IDENTIFYING_NAME.test(words) || DESKTOP_NAME.test(words)
}

/** Whether `value` is so plainly drawn at random that it is a secret under any name. A commit's hash is not. */
function isGenerated(value: string): boolean {
  if (!/^[\w+/.~!#$%*^@-]{12,}={0,2}$/.test(value) || isPath(value) || HOST_OR_VERSION.test(value)) return false
  if (/^[\da-f]+$/i.test(value)) return value.length >= 16 && value.length !== 40 && /[a-f]/i.test(value)
  if (isUuid(value)) return true
  const isMixed = /[a-z]/.test(value) && /[A-Z]/.test(value) && /\d/.test(value)
  const joined = isMixed && /[!#$*^+]/.test(value) ? value.replace(/[^A-Za-z\d]/g, '') : value
  return (joined.match(isMixed ? /[A-Za-z\d]{12,}/g : /[A-Za-z\d]{16,}/g) ?? []).some(looksRandom)
}

function isLongEnough(value: string): boolean {
  return value.length >= (/^[a-z]+$|^[\d.]+$/i.test(value) ? 8 : SHORTEST)
}

/** Base64 may start with a slash too. */
function isPath(value: string): boolean {
  if (/^(?:~|\.{1,2}|\/[A-Z]?[a-z]{2,})\/|^[A-Z]:\\/.test(value)) return true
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
