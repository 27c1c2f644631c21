import { homedir } from 'node:os'
import { basename, join } from 'node:path'
import { repositoryRoot } from '../../machine/repository.ts'
import {
  envSettings,
  type FileKind,
  kindOfName,
  secretsInBytes,
  textsOf,
  userSettings,
} from '../../machine/secrets/contents.ts'
import { inReadableFiles, withoutDeniedFiles } from '../../machine/secrets/denied.ts'
import { SecretFiles } from '../../machine/secrets/files.ts'
import type { SecretHistory } from '../../machine/secrets/history.ts'
import { maskKey } from '../../machine/secrets/mask-key.ts'
import { Masker } from '../../machine/secrets/masker.ts'
import { type Secret, secretsInSetting } from '../../machine/secrets/values.ts'
import type { Agent } from '../protocol/agent.ts'
import { isUsers } from '../protocol/inbox.ts'
import type { Redact } from '../protocol/json.ts'
import type { Block } from '../protocol/messages.ts'
import type { PermissionsService } from '../protocol/services.ts'
import type { Settings } from '../protocol/settings.ts'
import { messagesOf } from '../protocol/state.ts'
import type { Draft, Journal } from '../session/journal.ts'
import type { Runtime } from './runtime.ts'

/** The fields that the harness reads back, and that hold no text for the model. */
const STRUCTURE = new Set(
  'id callId calls parent target name kind type code source topic provider model mediaType blob sha256 hash seen spill path resource via cwd rule grants'.split(
    ' ',
  ),
)
/** How long the search for files may hold up a request. The rest is done while the model answers. */
const SLICE_MS = 2
const HISTORY_MS = 10_000
/** Of denied files, in all. Small ones have a share of their own, so that a data set cannot crowd out a key. */
const DENIED_BYTES = 1_000_000
const SMALL_BYTES = 16_000
const MAX_FILE_BYTES = 1_000_000
/** A command that may print a file from git's history, and output that may be one. */
const USES_HISTORY = /\bgit\b(?! (?:status|add|commit|branch|rev-parse|log --oneline(?: -\w*\d+)?$)\b)/
const FROM_HISTORY = /^(?:diff --git |@@ |[-+]?(?:export )?[A-Z][A-Z\d_]+=\S)/m

/** What a session and its subagents must not be shown, kept as fresh as the text that it is applied to. */
export class SessionSecrets {
  readonly #runtime: Runtime
  readonly #journal: Journal
  readonly #agent: Agent
  readonly #masker: Masker
  readonly #files: SecretFiles
  readonly #histories = new Map<string, SecretHistory>()
  readonly #closing = new AbortController()
  readonly #room = { small: DENIED_BYTES, large: DENIED_BYTES }
  #keys: readonly string[] = []
  /** The settings under which the files were found. */
  #settings: Settings | undefined
  #denies: ((path: string) => boolean) | undefined
  /** The search for denied files, then those of the history. */
  #searches: Promise<unknown> = Promise.resolve()
  #isHistoryDue = false
  #isCheckDue = false
  #isFresh = false
  #isStarting = true
  #walking: NodeJS.Timeout | undefined

  constructor(runtime: Runtime, journal: Journal, agent: Agent) {
    this.#runtime = runtime
    this.#journal = journal
    this.#agent = agent
    this.#masker = new Masker({ key: () => maskKey(runtime.home), readable: (values) => this.#readable(values) })
    this.#files = new SecretFiles({
      isDenied: (path) => this.#isDenied(path),
      hasRoom: (path, kind, size) => this.#hasRoom(path, kind, size),
      found: (path, kind, bytes, { ctimeMs }) => {
        if (kind !== 'example') this.#learn(path, kind, bytes, ctimeMs >= journal.startTime)
        // A later example may be a copy of the real thing.
        else if (ctimeMs < journal.startTime) this.#learnExample(textsOf(bytes).join('\n'))
      },
    })
  }

  /** Starts to mask what `journal` is given. It is this session's, or a subagent's. */
  protect(journal: Journal): void {
    for (const message of messagesOf(journal.state.history)) {
      if (message.role === 'assistant') this.#hearBlocks(message.blocks)
      else if (message.role === 'user' && message.source === 'user') this.hear(message.content)
    }
    for (const item of journal.state.inbox) if (isUsers(item)) this.hear(item.content)
    journal.redactionOf = (event) => this.#redactionOf(event)
    this.#runtime.secrets.add(this)
  }

  /** Takes note of what a person has said. */
  hear(text: string): void {
    this.#masker.hear(text)
  }

  redact(text: string): string {
    this.#refresh(false)
    return this.#masker.mask(text)
  }

  /** The same for what a program has printed, which may have made new secrets or taken old ones from git. */
  async redactOutput(text: string): Promise<string> {
    if (text === '') return text
    this.#isStarting = false
    this.#refresh(true)
    if (this.#isHistoryDue || FROM_HISTORY.test(text)) this.#searchHistory()
    await this.#searches
    return this.#masker.mask(this.#denies ? withoutDeniedFiles(text, (path) => this.#isDeniedInGit(path)) : text)
  }

  unmask(text: string, held: string): { text: string; foreign: string[] } {
    this.#refresh(false)
    return this.#masker.unmask(text, held)
  }

  close(): void {
    clearTimeout(this.#walking)
    this.#closing.abort()
    this.#files.close()
    this.#runtime.secrets.delete(this)
  }

  /** The providers' keys are masked everywhere, and the other secrets in all but the log's own structure. */
  #redactionOf({ type, data }: Draft): Redact {
    switch (type) {
      case 'assistant/message':
        this.#hearBlocks(data.blocks)
        return this.#keysOnly
      case 'assistant/chunk':
      case 'session/start':
      case 'session/settings':
      case 'turn/start':
      case 'step/start':
      case 'step/end':
      case 'request/sent':
        return this.#keysOnly
      case 'request/header':
        return (text, field) => (field === 'text' || field === 'description' ? this.redact(text) : this.#keysOnly(text))
      case 'inbox/queued':
        if (!isUsers(data)) break
        this.hear(data.content)
        // A prompt may attach any file.
        this.#isStarting &&= !/@|^\//.test(data.content)
        // The work is done while plugins wait for theirs, such as git's status, unless a text needs it sooner.
        this.#isCheckDue = true
        setImmediate(() => this.#isCheckDue && this.#refresh(true))
        return this.#keysOnly
      case 'approval/decided':
      case 'permit/decided':
        if (data.feedback) this.hear(data.feedback)
        break
      case 'tool/call':
        this.#isStarting = false
        if (data.parent !== undefined) break
        // The model wrote these arguments and its message is in the log, so a look at the files could hide nothing.
        return this.#knownOnly
      case 'tool/dispatched':
        // The call may remove the file that it prints.
        this.#refresh(false)
        for (const { action, resource } of data.intents ?? [])
          this.#isHistoryDue ||= action === 'bash' && USES_HISTORY.test(resource)
        return this.#keysOnly
    }
    return this.#textOnly
  }

  readonly #keysOnly: Redact = (text) => {
    this.#learnKeys()
    for (const key of this.#keys) if (text.includes(key)) return this.#masker.maskKeys(text)
    return text
  }

  readonly #textOnly: Redact = (text, field = '') => (STRUCTURE.has(field) ? this.#keysOnly(text) : this.redact(text))

  readonly #knownOnly: Redact = (text, field = '') => {
    this.#learnKeys()
    return STRUCTURE.has(field) ? this.#keysOnly(text) : this.#masker.mask(text)
  }

  #hearBlocks(blocks: readonly Block[]): void {
    for (const block of blocks) this.#masker.hear(block.kind === 'call' ? block.arguments : block.text, true)
  }

  #learnKeys(): void {
    const keys = this.#runtime.providers.keys()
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
    if (!this.#runtime.secrets.has(this)) return
    const { settings } = this.#journal.state
    if (!settings.model) return
    if (settings === this.#settings) this.#files.check(thorough)
    else this.#follow(settings)
    if (!this.#isStarting) this.#files.walk()
    else this.#walking ??= this.#walkOn()
  }

  #walkOn(): NodeJS.Timeout | undefined {
    if (this.#files.walk(SLICE_MS)) return undefined
    return setTimeout(() => {
      this.#walking = this.#walkOn()
    }, 5 * SLICE_MS).unref()
  }

  /** Takes up the session's folders and rules. */
  #follow(settings: Settings): void {
    const { env, credentials } = this.#runtime
    const before = this.#settings
    this.#settings = settings
    if (!before) {
      for (const [name, value = ''] of Object.entries(env))
        if (!this.#keys.includes(value)) for (const secret of secretsInSetting(name, value)) this.#masker.add(secret)
      for (const [name, value] of credentials)
        for (const secret of secretsInSetting(name, value, true)) this.#masker.add(secret)
    }
    const permissions = this.#permissions()
    this.#denies = permissions?.denies(this.#agent)
    for (const root of this.#roots()) {
      // Every path starts with it.
      this.hear(root)
      this.#files.addRoot(root)
      this.#files.addRoot(repositoryRoot(root) ?? root)
    }
    if (!before) for (const file of userSettings(env.HOME ?? homedir(), env)) this.#files.addFile(file, 'settings')
    if (!permissions || !this.#denies) return
    this.#files.startOver()
    this.#histories.clear()
    this.#isHistoryDue = true
    this.#queue(async () => {
      for (const path of await permissions.denied(this.#agent)) this.#files.addRoot(path)
      if (!this.#isStarting) this.#files.walk()
    })
  }

  #searchHistory(): void {
    this.#isHistoryDue = false
    this.#queue(async () => {
      const { SecretHistory } = await import('../../machine/secrets/history.ts')
      const timeUp = AbortSignal.timeout(HISTORY_MS)
      for (const cwd of this.#files.repositories) {
        if (timeUp.aborted) return
        const env = this.#runtime.providers.childEnvironment()
        const history =
          this.#histories.get(cwd) ??
          new SecretHistory(
            { cwd, env, signal: this.#closing.signal, timeoutMs: HISTORY_MS },
            {
              isDenied: (path) => this.#isDenied(path),
              hasRoom: (path, kind, size) => this.#hasRoom(path, kind, size),
              found: (path, kind, bytes) => this.#learn(path, kind, bytes),
            },
          )
        this.#histories.set(cwd, history)
        await history.read()
      }
    })
  }

  #queue(search: () => Promise<void>): void {
    this.#searches = this.#searches.then(search).catch((error) => {
      if (!this.#closing.signal.aborted) this.#runtime.warn(`A search for secrets to mask failed: ${error}`)
    })
  }

  #learn(path: string, kind: FileKind, bytes: Buffer, isRecent = false): void {
    for (const secret of secretsInBytes(path, kind, bytes)) this.#masker.add({ ...secret, isRecent })
  }

  #learnExample(text: string): void {
    for (const [name, value] of envSettings(text)) {
      this.#masker.addExample(value)
      for (const secret of secretsInSetting(name, value, true)) this.#masker.addExample(secret.value)
    }
  }

  #hasRoom(path: string, kind: FileKind, size: number): boolean {
    const share = size <= SMALL_BYTES ? 'small' : 'large'
    if (kind !== 'denied' || kindOfName(basename(path))) return size <= MAX_FILE_BYTES
    const fits = size <= this.#room[share]
    if (fits) this.#room[share] -= size
    return fits
  }

  #readable(secrets: readonly Secret[]): ReadonlySet<string> {
    const isHidden = this.#permissions()?.hidden(this.#agent)
    if (!isHidden) return new Set()
    return inReadableFiles(secrets, { isHidden, roots: this.#roots(), before: this.#journal.startTime })
  }

  #isDenied(path: string): boolean {
    return this.#denies?.(path) ?? false
  }

  /** Git names a file from the top of its repository, or else from the workspace. */
  #isDeniedInGit(path: string): boolean {
    return [...this.#files.repositories, this.#agent.cwd].some((top) => this.#isDenied(join(top, path)))
  }

  #roots(): string[] {
    const { cwd, addDirs } = this.#journal.state.settings
    return [cwd, ...addDirs]
  }

  #permissions(): PermissionsService | undefined {
    return this.#runtime.kernel.get('permissions') as PermissionsService | undefined
  }
}
