import { isUtf8 } from 'node:buffer'
import { homedir } from 'node:os'
import { basename, join } from 'node:path'
import { type FileKind, kindOfName, secretsInFile } from '../../machine/secrets/contents.ts'
import { SecretFiles } from '../../machine/secrets/files.ts'
import { looksRandom, type Secret, secretsInSetting } from '../../machine/secrets/values.ts'
import { pathPattern, sensitivity } from '../../plugins/permissions/paths.ts'
import { parseRule } from '../../plugins/permissions/rules.ts'

const MAX_SECRET_FILE_BYTES = 1_000_000
const MAX_CHECKED_BYTES = 64 * 1024 * 1024
const CODE = /\.(?:[cm]?[jt]sx?|py|rb|go|rs|java|kt|swift|php|cs|[ch](?:pp)?|cc|md|html|vue|svelte)$/i
/** Of a dependency with a name such as `jsonwebtoken`. */
const VERSION = /^[\^~<>=v]*\d+\.\d+\.\d+/
const SECRET_WORD = /(?:^|[/._-])(?:secrets?|credentials?|passwords?|(?:api|private)[_-]?keys?)(?:$|[/._-])/i

/** The secret files of a workspace, and the values in them. Checkpoints hold them raw, whether or not the model saw them. */
export class WorkspaceSecrets {
  readonly #cwd: string
  readonly #values = new Set<string>()
  readonly #isDenied: (file: string) => boolean
  readonly #isSensitive: (file: string) => boolean

  /** `rules` are those that deny or ask. `known` are more secrets. */
  constructor(cwd: string, rules: Iterable<string>, known: readonly string[] = []) {
    const places = { roots: [cwd], userHome: homedir(), home: '/dev/null', blobs: undefined, ignoreCase: true }
    const patterns = [...rules].flatMap((text) => {
      const rule = parseRule(text)
      return 'name' in rule && rule.name === 'read' && rule.pattern ? pathPattern(rule.pattern, places, () => []) : []
    })
    this.#cwd = cwd
    this.#isDenied = (file) => patterns.some((pattern) => pattern.matches(file))
    this.#isSensitive = (file) => sensitivity('read', file, places) !== undefined
    for (const [name, value = ''] of Object.entries(process.env))
      for (const secret of secretsInSetting(name, value)) this.#values.add(secret.value)
    for (const value of known) this.#values.add(value)
    const files = new SecretFiles({
      isDenied: this.#isDenied,
      hasRoom: (_path, _kind, size) => size <= MAX_SECRET_FILE_BYTES,
      found: (file, kind, bytes) => this.learn(file, kind, bytes),
    })
    files.addRoot(cwd)
    files.walk()
    files.close()
  }

  /** What the file at `path` in the workspace is, if its name or a rule makes it a secret. */
  kindOf(path: string): FileKind | undefined {
    const file = join(this.#cwd, path)
    const kind = kindOfName(basename(path))
    if (kind && kind !== 'example') return kind
    if (this.#isDenied(file)) return 'denied'
    return this.#isSensitive(file) || (SECRET_WORD.test(path) && !CODE.test(path)) ? 'settings' : undefined
  }

  /** Takes in a version of a secret file, so that a copy of it is known under any name. */
  learn(path: string, kind: FileKind, bytes: Uint8Array): void {
    if (bytes.length > MAX_SECRET_FILE_BYTES) return
    const text = Buffer.from(bytes).toString()
    for (const { value, doubtful } of secretsInFile(path, kind, text)) if (!doubtful) this.#values.add(value)
    if (kind !== 'example' && text.trim().length >= 16) this.#values.add(text.trim())
  }

  /** Whether `bytes` are text in which no secret shows. An archive or a database could hide any. */
  isClean(path: string, bytes: Uint8Array): boolean {
    if (bytes.length > MAX_CHECKED_BYTES || bytes.includes(0) || !isUtf8(bytes)) return false
    const text = Buffer.from(bytes).toString()
    // In code, a name such as `token` is mostly given an expression.
    const isValue = ({ value }: Secret): boolean => (CODE.test(path) ? looksRandom(value) : !VERSION.test(value))
    if (secretsInFile(path, 'settings', text).some(isValue)) return false
    return this.knownIn(text).length === 0
  }

  /** The values of secret files and variables that `text` has, the longest first. */
  knownIn(text: string): string[] {
    return [...this.#values].filter((value) => text.includes(value)).sort((a, b) => b.length - a.length)
  }
}
