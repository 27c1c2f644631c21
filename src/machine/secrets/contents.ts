// Which files hold secrets, and what they hold.
import { basename, join } from 'node:path'
import { parseEnv } from 'node:util'
import { decodeText, encodingOf } from '../encoding.ts'
import {
  looksRandom,
  namesIdentity,
  privateKeys,
  randomWords,
  type Secret,
  secretsInSetting,
  secretsInText,
} from './values.ts'

/** An `example` holds no secrets, and shows which values are none. */
export type FileKind = 'example' | 'env' | 'key' | 'settings' | 'login' | 'denied'

/** Other people's code, whose keys are test data. */
export const SKIPPED_FOLDERS = new Set(['.git', 'node_modules', 'site-packages', '__pycache__', '.cache'])
export const MAX_FILE_BYTES = 1_000_000
/** A file whose name says that it holds secrets is worth a longer search. */
export const MAX_NAMED_BYTES = 16_000_000
/** Enough of a larger file to tell whether it is text. */
export const HEAD_BYTES = 64_000

const KINDS: readonly [FileKind, RegExp][] = [
  [
    'example',
    /\.env\b.*\.(?:example|sample|template|dist|defaults)$|\.env\.(?:example|sample|template)\b|^(?:example|sample)\.env$/i,
  ],
  ['env', /\.env(?:rc|\..*)?$(?<!\.(?:[cm]?[jt]sx?|md))|^\.dev\.vars$|^\.flaskenv$/i],
  [
    'key',
    /^id_(?:rsa|dsa|ecdsa|ed25519).*$(?<!\.pub)|\.(?:pem|key|ppk|p8)$(?<!^(?:cacert|ca-bundle|roots|fullchain)\.pem)/i,
  ],
  [
    'settings',
    /^\.(?:npmrc|yarnrc(?:\.yml)?|pypirc|netrc|git-credentials|mcp\.json)$|^(?:pip\.(?:conf|ini)|uv\.toml|\.?bunfig\.toml|settings\.xml|gradle\.properties|nuget\.config|auth\.(?:json|toml)|credentials(?:\.toml|\.json)?|secrets\.(?:json|ya?ml|toml))$|(?:service[_-]?account|adminsdk|client_secret).*\.json$/i,
  ],
]
/** Nearly every name is of no kind, and one test says so sooner than four. */
const ANY_KIND = new RegExp(KINDS.map(([, { source }]) => source).join('|'), 'i')

const IN_HOME = [
  ...['.npmrc', '.yarnrc', '.yarnrc.yml', '.bunfig.toml', '.config/pnpm/rc', '.pypirc', '.pip/pip.conf'],
  ...['.config/pip/pip.conf', '.config/uv/uv.toml', '.config/pypoetry/auth.toml', '.config/go/env'],
  ...['.m2/settings.xml', '.gradle/gradle.properties', '.cargo/config.toml', '.cargo/credentials.toml'],
  ...['.gem/credentials', '.bundle/config', '.config/composer/auth.json', '.nuget/NuGet/NuGet.Config'],
  ...['.gitconfig', '.config/git/config', '.git-credentials', '.netrc', '.docker/config.json', '.aws/credentials'],
  '.config/gh/hosts.yml',
]
const NAMED_BY = [
  ...['NPM_CONFIG_USERCONFIG', 'npm_config_userconfig', 'PIP_CONFIG_FILE', 'UV_CONFIG_FILE', 'GIT_CONFIG_GLOBAL'],
  ...['NETRC', 'GOOGLE_APPLICATION_CREDENTIALS', 'AWS_SHARED_CREDENTIALS_FILE'],
]

/** Names and values as INI, TOML, YAML, JSON, XML and netrc write them, commented out or not. */
const SETTINGS = [
  /(?<![\w.-])([\w.-]{1,100})["']?[ \t]{0,40}[=:][ \t]{0,40}(?:"((?:[^"\\\n]|\\.){1,8192})"|'([^'\n]{1,8192})')/g,
  /^[^=\n]{0,300}?(?<![\w.-])([\w.-]{1,100})[ \t]{0,40}(?:=|: )[ \t]{0,40}(?!["'`\s])(.+)/gm,
  /<([\w.-]{1,100})>([^<\n]{1,8192})</g,
  /\bkey="([^"\n]{1,100})" value="([^"\n]{1,8192})"/g,
  /(?:^|\blogin \S{1,100})[ \t]{0,40}(password) (\S+)/gm,
]

/** Lines that any program may have. */
const BOILERPLATE = /^(?:import|from \S+ import|use|using|package|require|#include|if __name__)\b|^#!|^-----/

/** What a file of this name is, if the name says. */
export function kindOfName(name: string): FileKind | undefined {
  return ANY_KIND.test(name) ? KINDS.find(([, pattern]) => pattern.test(name))?.[0] : undefined
}

/** Where a user's settings for registries and git may be. */
export function userSettings(home: string, env: Readonly<Record<string, string | undefined>>): string[] {
  const moved = (name: string): string[] => {
    const [folder = '', ...rest] = name.split('/')
    const other = { '.config': env.XDG_CONFIG_HOME, '.cargo': env.CARGO_HOME, '.gradle': env.GRADLE_USER_HOME }[folder]
    return other ? [join(other, ...rest)] : []
  }
  return [
    ...IN_HOME.flatMap((name) => [join(home, name), ...moved(name)]),
    ...NAMED_BY.flatMap((name) => env[name] || []),
  ]
}

/** The texts that programs may take the `bytes` of a file for. None if they are no text. */
export function textsOf(bytes: Buffer): string[] {
  const texts = [decodeText(bytes)]
  // A secret must be masked however a command comes to print it.
  if (!encodingOf(bytes)) texts.push(bytes.toString('latin1'))
  if (texts[0]?.includes('\0'))
    texts.push(...['utf-16le', 'utf-16be'].map((name) => new TextDecoder(name).decode(bytes)))
  return texts.filter((text) => !text.includes('\0')).map((text) => text.replace(/\r\n?/g, '\n'))
}

/** The settings of a `.env` file. Programs disagree on its syntax, so it is also taken line by line. */
export function envSettings(text: string): [name: string, value: string][] {
  const plain = text.replace(/^\ufeff/, '').replaceAll('\r\n', '\n')
  // Node 20 takes a line without `=` for the start of the next name.
  const parsed = Object.entries(parseEnv(plain)).map(([name, value = '']): [string, string] => [
    name.slice(name.lastIndexOf('\n') + 1),
    value,
  ])
  return [...parsed, ...settingsIn(plain)]
}

/** Such as a Keynote file, whose name is that of a key. */
export function isNoText(bytes: Buffer): boolean {
  return bytes.includes('\0\0\0')
}

/** The secrets in a file as it is saved. */
export function secretsInBytes(path: string, kind: FileKind, bytes: Buffer): Secret[] {
  if (bytes.length > MAX_FILE_BYTES && isNoText(bytes)) return []
  const secrets = textsOf(bytes).flatMap((text) => secretsInFile(path, kind, text))
  if (!bytes.includes(0)) return secrets
  // `cat` prints UTF-16 byte by byte, and a command's result shows each NUL as `\0`.
  return secrets.map((secret) => {
    const units = Buffer.from(secret.value, 'utf16le')
    const printed = [units, Buffer.from(units).swap16()].map((order) => order.toString().replace(/^\0|\0$/g, ''))
    return {
      ...secret,
      also: [...(secret.also ?? []), ...printed, ...printed.map((text) => text.replaceAll('\0', '\\0'))],
    }
  })
}

/** The secrets in the `text` of a file. */
export function secretsInFile(path: string, kind: FileKind, text: string): Secret[] {
  const file = basename(path)
  const keys = privateKeys(file, text)
  const ofLines = (find: (line: string) => Secret[]): Secret[] => text.split('\n').flatMap((line) => find(line.trim()))
  switch (kind) {
    case 'example':
      return []
    case 'env':
      return [...inSettings(envSettings(text), true), ...keys]
    case 'settings':
      return [...inSettings(settingsIn(text), false), ...keys, ...ofLines((line) => secretsInText(file, line))]
    case 'login':
      // It may be a bare token.
      return [
        ...secretsInFile(path, 'settings', text),
        ...(/^\s*[^\s{]+\s*$/.test(text) ? secretsInSetting(file, text, true) : []),
      ]
    case 'key':
      if (text.includes('-----BEGIN')) return keys
      return ofLines((line) =>
        (/^\S{16,}$/.test(line) ? [line] : randomWords(line)).map((value) => ({ name: file, value })),
      )
    case 'denied': {
      // The names in such a file are not for the model either.
      const named = secretsInFile(path, kindOfName(file) ?? 'settings', text).map((secret) => ({
        ...secret,
        name: file,
        doubtful: !looksRandom(secret.value),
      }))
      const quoted = settingsIn(text).map(([, value]) => value)
      const doubtful = (value: string): Secret => ({ name: file, value, doubtful: true })
      return [
        ...named,
        ...quoted.filter(isTelling).map(doubtful),
        ...ofLines((line) => [...randomWords(line), ...(isTelling(line) ? [line] : [])].map(doubtful)),
      ]
    }
  }
}

function settingsIn(text: string): [name: string, value: string][] {
  return SETTINGS.flatMap((pattern, at) =>
    [...text.matchAll(pattern)].map(([, name = '', value, singleQuoted = '']): [string, string] => [
      name,
      at === 0 ? (value?.replace(/\\(["\\/])/g, '$1') ?? singleQuoted) : (value ?? '').replace(/\s[#;].*/, '').trim(),
    ]),
  )
}

function inSettings(settings: readonly [string, string][], meantForSecrets: boolean): Secret[] {
  const identities = new Set(settings.flatMap(([name, value]) => (namesIdentity(name) ? value : [])))
  return settings
    .flatMap(([name, value]) => secretsInSetting(name, value, meantForSecrets))
    .filter(({ value }) => !identities.has(value) || looksRandom(value))
}

/** Whether a line or a value says enough to be its file's own. */
function isTelling(text: string): boolean {
  if (BOILERPLATE.test(text)) return false
  const substance = text.replace(/[^\p{L}\d]+/gu, '').length
  return substance >= 12 || (substance >= 8 && /^\S+$/.test(text) && /\d/.test(text) && /\p{L}/u.test(text))
}
