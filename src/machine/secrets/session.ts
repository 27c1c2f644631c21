import { homedir } from 'node:os'
import { basename, join } from 'node:path'
import type { Intent } from '../../core/protocol/intents.ts'
import type { MachineDriver } from '../../core/protocol/machine.ts'
import type { SecretScope, SecretSearch, Secrets } from '../../core/protocol/masks.ts'
import type { Settings } from '../../core/protocol/settings.ts'
import { repositoryRoot } from '../repository.ts'
import {
  envSettings,
  type FileKind,
  kindOfName,
  MAX_FILE_BYTES,
  MAX_NAMED_BYTES,
  secretsInBytes,
  secretsInFile,
  textsOf,
  userSettings,
} from './contents.ts'
import { inReadableFiles, withoutDeniedFiles } from './denied.ts'
import { type Finds, SecretFiles } from './files.ts'
import type { SecretHistory } from './history.ts'
import { Masker, maskKey } from './masker.ts'
import { TooLargeFiles } from './too-large.ts'
import { linesOfSecret, type Secret, secretsInSetting, secretsInText } from './values.ts'

/** How long the search for files may hold up a request. The rest is done while the model answers. */
const SLICE_MS = 2
const HISTORY_MS = 10_000
/** Of denied files, in all. Small ones have a share of their own, so that a data set cannot crowd out a key. */
const DENIED_BYTES = 1_000_000
const SMALL_BYTES = 16_000
/** A command that may print a file from git's history, and output that may be one. */
const USES_HISTORY = /\bgit\b(?! (?:status|add|commit|branch|rev-parse|log --oneline(?: -\w*\d+)?$)\b)/
const FROM_HISTORY = /^(?:diff --git |@@ |[-+]?(?:export )?[A-Z][A-Z\d_]+=\S)/m

/** Where secrets may be, besides a session's folders. */
export interface SecretSources {
  /** The home of Reprise, which keeps the key of the masks. */
  home: string
  env: Readonly<Record<string, string | undefined>>
  /** Settings of the config that may hold secrets. */
  credentials?: readonly (readonly [name: string, value: string])[]
  /** Values that are secrets whatever they look like, by name. */
  given?: Readonly<Record<string, string>>
  /** Files of tokens, which may come and be renewed at any time. */
  logins?: readonly string[]
}

/** What a session and its subagents must not be shown, kept as fresh as the text that it is applied to. */
export class SessionSecrets implements Secrets {
  readonly #scope: SecretScope
  readonly #sources: SecretSources
  readonly #masker: Masker
  readonly #files: SecretFiles
  readonly #histories = new Map<string, SecretHistory>()
  readonly #closing = new AbortController()
  readonly #room = { small: DENIED_BYTES, large: DENIED_BYTES }
  readonly #finds: Finds = {
    isDenied: (path) => this.#isDenied(path),
    hasRoom: (path, kind, size) => this.#hasRoom(path, kind, size),
    found: (path, kind, bytes, changed = Number.NEGATIVE_INFINITY) =>
      this.#learn(path, kind, bytes, changed >= this.#scope.startTime()),
    tooLarge: (path, kind, head) => this.#tooLarge.add(path, kind, head, true),
  }
  readonly #tooLarge: TooLargeFiles
  readonly #elsewhere = new Map<MachineDriver, Promise<SecretSearch>>()
  /** Large files that were found at the start, and wait until something could show them. */
  readonly #putOff: (() => void)[] = []
  #keys: readonly string[] = []
  /** The settings under which the files were found. */
  #settings: Settings | undefined
  #denies: ((path: string) => boolean) | undefined
  /** The search for denied files, then those of the history. */
  #searches: Promise<unknown> = Promise.resolve()
  #isOpen = false
  #isHistoryDue = false
  /** Some of git's history is unread. */
  #hasGaps = false
  #isCheckDue = false
  #isFresh = false
  #isStarting = true
  #walking: NodeJS.Timeout | undefined

  constructor(scope: SecretScope, sources: SecretSources) {
    this.#scope = scope
    this.#sources = sources
    this.#tooLarge = new TooLargeFiles(scope)
    this.#masker = new Masker({ key: () => maskKey(sources.home), readable: (values) => this.#readable(values) })
    this.#files = new SecretFiles(this.#finds)
    for (const [name, whole] of Object.entries(sources.given ?? {}))
      for (const value of linesOfSecret(whole)) this.#masker.add({ name, value }, true)
  }

  open(): void {
    this.#isOpen = true
  }

  hear(text: string, byModel = false): void {
    this.#masker.hear(text, byModel)
  }

  hearLater(tell: () => void): void {
    this.#masker.hearLater(tell)
  }

  beforePrompt(text: string): void {
    // Only now, since a command could print such a file and then remove it.
    this.#tooLarge.review(this.#finds.isDenied)
    // A prompt may attach any file.
    this.#isStarting &&= !/@|^\//.test(text)
    // The work is done while plugins wait for theirs, unless a text needs it sooner.
    this.#isCheckDue = true
    setImmediate(() => this.#isCheckDue && this.#refresh(true))
  }

  beforeCall(): void {
    this.#isStarting = false
  }

  beforeDispatch(intents: readonly Intent[]): void {
    // The call may remove the file that it prints.
    if (intents.length === 0 || intents.some(({ action }) => action !== 'read')) this.#refresh(false)
    for (const { action, resource } of intents) this.#isHistoryDue ||= action === 'bash' && USES_HISTORY.test(resource)
  }

  redactKeys(text: string): string {
    this.#learnKeys()
    for (const key of this.#keys) if (text.includes(key)) return this.#masker.maskKeys(text)
    return text
  }

  redactKnown(text: string): string {
    this.#learnKeys()
    return this.#masker.mask(text)
  }

  redact(text: string): string {
    this.#refresh(false)
    return this.#masker.mask(text)
  }

  async redactOutput(text: string): Promise<string> {
    if (text === '') return text
    this.#isStarting = false
    this.#refresh(true)
    if (this.#isHistoryDue || FROM_HISTORY.test(text)) this.#searchHistory()
    await this.#searches
    const refusal = this.refusal()
    if (refusal) return refusal
    if (this.#hasGaps) this.#learnByForm(text)
    return this.#masker.mask(this.#denies ? withoutDeniedFiles(text, this.#deniedInGit()) : text)
  }

  refusal(file?: string): string | undefined {
    return this.#tooLarge.refusal(file)
  }

  unmask(text: string, held: string): { text: string; foreign: string[] } {
    this.#refresh(false)
    return this.#masker.unmask(text, held)
  }

  elsewhere(driver: MachineDriver): Promise<SecretSearch> {
    const search =
      this.#elsewhere.get(driver) ??
      import('./remote.ts').then(({ RemoteSecretFiles }) => {
        this.#learnEnvironment(driver.env)
        return new RemoteSecretFiles(driver, {
          found: (...file) => this.#learn(...file),
          tooLarge: (...file) => this.#tooLarge.add(...file, false),
          warn: this.#scope.warn,
        })
      })
    this.#elsewhere.set(driver, search)
    return search
  }

  close(): void {
    clearTimeout(this.#walking)
    this.#closing.abort()
    this.#files.close()
    this.#isOpen = false
  }

  renew(): void {
    this.#settings = undefined
    this.#isFresh = false
  }

  #learnKeys(): void {
    const keys = this.#scope.keys()
    if (keys === this.#keys) return
    this.#keys = keys
    for (const value of keys) this.#masker.add({ name: 'provider-key', value }, true)
  }

  /** Once for all the texts of one moment, unless it must be thorough. */
  #refresh(isThorough: boolean): void {
    const thorough = isThorough || this.#isCheckDue
    if (this.#isFresh && !thorough) return
    this.#isCheckDue = false
    this.#isFresh = true
    // `queueMicrotask` costs several times as much.
    void Promise.resolve().then(() => {
      this.#isFresh = false
    })
    this.#learnKeys()
    if (!this.#isOpen) return
    const { settings } = this.#scope.agent.state
    if (!settings.model) return
    this.#files.check(thorough)
    if (settings !== this.#settings) this.#follow(settings)
    if (this.#isStarting) this.#walking ??= this.#walkOn()
    else {
      this.#files.walk()
      for (const learn of this.#putOff.splice(0)) learn()
    }
  }

  #walkOn(): NodeJS.Timeout | undefined {
    if (this.#files.walk(SLICE_MS)) return undefined
    return setTimeout(() => {
      this.#walking = this.#walkOn()
    }, 5 * SLICE_MS).unref()
  }

  include(root: string): void {
    // Every path starts with it.
    this.hear(root)
    this.#files.addRoot(root)
    this.#files.addRoot(repositoryRoot(root) ?? root)
  }

  /** Takes up the session's folders and rules. */
  #follow(settings: Settings): void {
    const { env, credentials = [], logins = [] } = this.#sources
    const before = this.#settings
    this.#settings = settings
    if (!before) {
      this.#learnEnvironment(env)
      for (const [name, value] of credentials)
        for (const secret of secretsInSetting(name, value, true)) this.#masker.add(secret)
    }
    const permissions = this.#scope.permissions()
    this.#denies = permissions?.denies(this.#scope.agent, { byName: true })
    for (const root of this.#roots()) this.include(root)
    if (!before) {
      for (const file of userSettings(env.HOME ?? homedir(), env)) this.#files.addFile(file, 'settings')
      for (const file of logins) this.#files.addFile(file, 'login')
    }
    if (!permissions || !this.#denies) return
    this.#files.startOver()
    this.#histories.clear()
    this.#isHistoryDue = true
    this.#queue(async () => {
      for (const path of await permissions.denied(this.#scope.agent)) this.#files.addRoot(path)
      if (!this.#isStarting) this.#files.walk()
    })
  }

  #searchHistory(): void {
    this.#isHistoryDue = false
    this.#queue(async () => {
      const { SecretHistory } = await import('./history.ts')
      const timeUp = AbortSignal.timeout(HISTORY_MS)
      let isWhole = true
      for (const cwd of this.#files.repositories) {
        const options = {
          cwd,
          env: this.#scope.childEnvironment(),
          signal: this.#closing.signal,
          timeoutMs: HISTORY_MS,
        }
        const history = this.#histories.get(cwd) ?? new SecretHistory(options, this.#finds)
        this.#histories.set(cwd, history)
        if (timeUp.aborted || !(await history.read())) isWhole = false
      }
      if (!isWhole && !this.#hasGaps && !this.#closing.signal.aborted)
        this.#scope.warn("The search for secrets in git's history did not finish, so old ones may not all be masked.")
      this.#hasGaps = !isWhole
    })
  }

  #queue(search: () => Promise<void>): void {
    this.#searches = this.#searches.then(search).catch((error) => {
      if (!this.#closing.signal.aborted) this.#scope.warn(`A search for secrets to mask failed: ${error}`)
    })
  }

  #learn(path: string, kind: FileKind, bytes: Buffer, isRecent: boolean): void {
    if (this.#isStarting && bytes.length > MAX_FILE_BYTES)
      this.#putOff.push(() => this.#learn(path, kind, bytes, isRecent))
    else if (kind !== 'example')
      for (const secret of secretsInBytes(path, kind, bytes)) this.#masker.add({ ...secret, isRecent })
    // A later example may be a copy of the real thing.
    else if (!isRecent) this.#learnExample(textsOf(bytes).join('\n'))
  }

  /** Takes the secrets from output that may show a file which the search did not come to. */
  #learnByForm(text: string): void {
    const settings = text.match(/(?<=^[-+ ]?)(?:export )?[A-Z][A-Z\d_]+=\S.*/gm) ?? []
    const secrets = [...secretsInFile('.env', 'env', settings.join('\n')), ...secretsInText('history', text)]
    for (const secret of secrets) this.#masker.add(secret)
  }

  #learnEnvironment(env: SecretSources['env'] = {}): void {
    for (const [name, value = ''] of Object.entries(env))
      if (!this.#keys.includes(value)) for (const secret of secretsInSetting(name, value)) this.#masker.add(secret)
  }

  #learnExample(text: string): void {
    for (const [name, value] of envSettings(text)) {
      this.#masker.addExample(value)
      for (const secret of secretsInSetting(name, value, true)) this.#masker.addExample(secret.value)
    }
  }

  #hasRoom(path: string, kind: FileKind, size: number): boolean {
    const share = size <= SMALL_BYTES ? 'small' : 'large'
    if (kind !== 'denied' || kindOfName(basename(path))) return size <= MAX_NAMED_BYTES
    const fits = size <= this.#room[share]
    if (fits) this.#room[share] -= size
    return fits
  }

  #readable(secrets: readonly Secret[]): ReadonlySet<string> {
    const isHidden = this.#scope.permissions()?.hidden(this.#scope.agent)
    if (!isHidden) return new Set()
    return inReadableFiles(secrets, { isHidden, roots: this.#roots(), before: this.#scope.startTime() })
  }

  #isDenied(path: string): boolean {
    return this.#denies?.(path) ?? false
  }

  /** Git names a file from the top of its repository, or else from the workspace. */
  #deniedInGit(): (path: string) => boolean {
    const { agent } = this.#scope
    const isDenied = this.#scope.permissions()?.denies(agent)
    return (path) => [...this.#files.repositories, agent.cwd].some((top) => isDenied?.(join(top, path)))
  }

  #roots(): string[] {
    const { cwd, addDirs } = this.#scope.agent.state.settings
    return [cwd, ...addDirs]
  }
}
