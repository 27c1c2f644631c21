import { EventEmitter, once } from 'node:events'
import { basename } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { type Command, isRecord, type Machine, type Running, sleep, untilAborted } from '../../api.ts'
import { type Connection, connect, ResponseError } from './connection.ts'
import { linesOf, type Problem } from './problems.ts'
import { languageOf, type ServerKind } from './servers.ts'

/** A server may push in several parts. */
const PAUSE_MS = 150
/** The codes with which a server asks to be asked again. */
const RETRY = [-32800, -32801, -32802]
const TSSERVER = 'typescript.tsserverRequest'

const CAPABILITIES = {
  textDocument: {
    synchronization: { didSave: true },
    publishDiagnostics: { versionSupport: true },
    diagnostic: { dynamicRegistration: true },
  },
  workspace: { configuration: true, workspaceFolders: true, didChangeWatchedFiles: { dynamicRegistration: true } },
  window: { workDoneProgress: true },
  experimental: { serverStatusNotification: true },
}

interface Diagnostic {
  range: { start: { line: number; character: number } }
  message: string
  severity?: number
  code?: string | number
}

interface TsDiagnostic {
  start: { line: number; offset: number }
  text: string
  category: string
  code: number
}

/** The fields that are read from a server's messages. One that lacks its own is ignored. */
interface Params {
  uri: string
  version?: number
  diagnostics: Diagnostic[]
  token: string | number
  value?: { kind?: string }
  quiescent: boolean
  items: { section?: string }[]
  registrations: { method: string }[]
}

/** One run of a language server: what it has been shown, and the errors that it sees. */
export class Client {
  readonly #kind: ServerKind
  readonly #ended = new AbortController()
  readonly #messages = new EventEmitter()
  readonly #connection: Connection
  readonly #documents = new Map<string, { text: string; version: number }>()
  readonly #pulled = new Map<string, Problem[]>()
  readonly #pushed = new Map<string, Problem[]>()
  /** The files that it has not spoken of since they were sent, and how long it is given for each. */
  readonly #unanswered = new Map<string, number>()
  /** The work that it has begun and not ended. */
  readonly #work = new Set<string | number>()
  #starting: Promise<Running> | undefined
  #running: Running | undefined
  #way: 'push' | 'pull' | 'tsserver' = 'push'
  #version = 0
  #awaitsCompiler = false

  constructor(kind: ServerKind) {
    this.#kind = kind
    this.#connection = connect({
      write: (text) => this.#running?.stdin?.write(text),
      hear: (method, params) => {
        const answer = this.#hear(method, params as Params)
        this.#messages.emit('message')
        return answer
      },
      fail: () => void this.stop(),
    })
  }

  get hasEnded(): boolean {
    return this.#ended.signal.aborted
  }

  get isBusy(): boolean {
    return this.#work.size > 0 && !this.hasEnded
  }

  /** Like all that waits here, it fails once the server has ended. */
  async start(machine: Machine, command: Command, root: string): Promise<void> {
    const onOutput = (chunk: Buffer): void => {
      if (!this.hasEnded) this.#connection.receive(chunk)
    }
    this.#starting = machine.start({ ...command, stdin: 'open', streams: true, onOutput, onStderr() {} })
    this.#running = await this.#starting
    void this.#running.exit.catch(() => {}).then(() => this.stop())
    const rootUri = uriOf(root)
    const { capabilities } = await this.#request<{
      capabilities: { diagnosticProvider?: unknown; executeCommandProvider?: { commands?: string[] } }
    }>('initialize', {
      // The sandbox has process ids of its own.
      processId: null,
      rootUri,
      workspaceFolders: [{ uri: rootUri, name: basename(root) }],
      capabilities: CAPABILITIES,
      initializationOptions: this.#kind.options,
    })
    if (capabilities.diagnosticProvider) this.#way = 'pull'
    // This one pushes with no version, and not at all if a file stays free of errors.
    if (capabilities.executeCommandProvider?.commands?.includes(TSSERVER)) this.#way = 'tsserver'
    this.#connection.notify('initialized', {})
    if (this.#kind.compiles) this.#work.add('loading')
  }

  async stop(): Promise<void> {
    this.#ended.abort()
    await this.#starting?.then((running) => running.terminate()).catch(() => {})
  }

  /** Makes these the open files, with these texts. Says whether that changed anything. */
  show(texts: ReadonlyMap<string, string>): boolean {
    const before = this.#version
    for (const path of this.#documents.keys()) {
      if (texts.has(path)) continue
      for (const each of [this.#documents, this.#pulled, this.#unanswered]) each.delete(path)
      this.#connection.notify('textDocument/didClose', { textDocument: { uri: uriOf(path) } })
      this.#version++
    }
    for (const [path, text] of texts) {
      const shown = this.#documents.get(path)
      if (shown?.text === text) continue
      const textDocument = { uri: uriOf(path), version: ++this.#version }
      this.#documents.set(path, { text, version: this.#version })
      this.#unanswered.set(path, this.#kind.silenceMs * (shown ? 1 : 10))
      const opened = { textDocument: { ...textDocument, languageId: languageOf(this.#kind, path), text } }
      if (shown) this.#connection.notify('textDocument/didChange', { textDocument, contentChanges: [{ text }] })
      else this.#connection.notify('textDocument/didOpen', opened)
    }
    return this.#version > before
  }

  /** Tells it of files that were created (1), changed (2) or deleted (3) on disk. */
  tell(changes: readonly (readonly [path: string, type: 1 | 2 | 3])[]): void {
    if (changes.length === 0) return
    const params = { changes: changes.map(([path, type]) => ({ uri: uriOf(path), type })) }
    this.#connection.notify('workspace/didChangeWatchedFiles', params)
  }

  /** Tells it that those of these files that are open are on disk as it has them. */
  save(paths: readonly string[]): void {
    for (const path of paths.filter((each) => this.#documents.has(each))) {
      this.#connection.notify('textDocument/didSave', { textDocument: { uri: uriOf(path) } })
      this.#awaitsCompiler = this.#kind.compiles === true
    }
  }

  /** Waits until its errors are those of what it was last shown. */
  async settle(): Promise<void> {
    await this.#until(() => !this.#work.has('loading'))
    if (this.#way === 'push') {
      const silence = Math.max(0, ...this.#unanswered.values())
      await this.#until(() => this.#unanswered.size === 0 || this.#way !== 'push', silence)
      if (this.#way === 'push') await sleep(PAUSE_MS, this.#ended.signal)
    }
    if (this.#way !== 'push') for (const path of this.#documents.keys()) this.#pulled.set(path, await this.#pull(path))
    await this.#until(() => !this.#awaitsCompiler, this.#kind.silenceMs)
    await this.#until(() => !this.isBusy)
    this.#unanswered.clear()
    this.#awaitsCompiler = false
  }

  errors(): Problem[] {
    return [...this.#pulled.values(), ...(this.#way === 'tsserver' ? [] : this.#pushed.values())].flat()
  }

  async #pull(path: string): Promise<Problem[]> {
    const uri = uriOf(path)
    try {
      if (this.#way === 'pull') {
        const report = await this.#request<{ items?: Diagnostic[] }>('textDocument/diagnostic', {
          textDocument: { uri },
        })
        return this.#problems(path, report?.items ?? [], false)
      }
      const ask = async (command: string): Promise<TsDiagnostic[]> => {
        const params = { command: TSSERVER, arguments: [command, { file: uri }] }
        return (await this.#request<{ body?: TsDiagnostic[] }>('workspace/executeCommand', params))?.body ?? []
      }
      const found = [...(await ask('syntacticDiagnosticsSync')), ...(await ask('semanticDiagnosticsSync'))]
      const diagnostics = found.map(({ start, text, category, code }) => ({
        range: { start: { line: start.line - 1, character: start.offset - 1 } },
        message: text,
        severity: category === 'error' ? 1 : 2,
        code,
      }))
      return this.#problems(path, diagnostics, false)
    } catch (error) {
      if (!(error instanceof ResponseError)) throw error
      if (!RETRY.includes(error.code)) return this.#pulled.get(path) ?? []
      await sleep(PAUSE_MS, this.#ended.signal)
      return this.#pull(path)
    }
  }

  #problems(path: string, diagnostics: readonly Diagnostic[], isPushed: boolean): Problem[] {
    const lines = linesOf(this.#documents.get(path)?.text ?? '')
    return diagnostics
      .filter(({ severity = 1, message }) => severity === 1 && !this.#kind.ignored?.test(message))
      .map(({ range: { start }, message, code }) => ({
        path,
        line: Number(start.line) + 1,
        column: Number(start.character) + 1,
        message: String(message),
        code: code?.toString(),
        source: lines[start.line],
        isPushed,
      }))
  }

  #hear(method: string, params: Params): unknown {
    switch (method) {
      case 'textDocument/publishDiagnostics': {
        const path = params.uri.startsWith('file:') ? fileURLToPath(params.uri) : undefined
        const isStale = params.version && params.version < (this.#documents.get(path ?? '')?.version ?? 0)
        if (!path || isStale) return undefined
        this.#unanswered.delete(path)
        return void this.#pushed.set(path, this.#problems(path, params.diagnostics, true))
      }
      case '$/progress':
        if (params.value?.kind === 'end') return void this.#work.delete(params.token)
        if (params.value?.kind !== 'begin') return undefined
        if (`${params.token}`.includes('flycheck')) this.#awaitsCompiler = false
        return void this.#work.add(params.token)
      case 'experimental/serverStatus':
        return void (params.quiescent ? this.#work.delete('loading') : this.#work.add('loading'))
      case 'client/registerCapability':
        if (params.registrations.some((each) => each.method === 'textDocument/diagnostic')) this.#way = 'pull'
        return undefined
      case 'workspace/configuration':
        return params.items.map(({ section }) => this.#setting(section) ?? null)
      default:
        return undefined
    }
  }

  #setting(section: string | undefined): unknown {
    const { settings, options, command } = this.#kind
    // These servers take their options for their settings, and would lose them to an empty answer.
    if (!settings) return section === basename(command[0] ?? '') ? options : undefined
    const keys = section ? section.split('.') : []
    return keys.reduce<unknown>((value, key) => (isRecord(value) ? value[key] : undefined), settings)
  }

  #request<T>(method: string, params: object): Promise<T> {
    return untilAborted(this.#connection.request(method, params), this.#ended.signal) as Promise<T>
  }

  /** Waits for a state that a message brings about, for at most `ms`. */
  async #until(holds: () => boolean, ms?: number): Promise<void> {
    const { signal } = this.#ended
    signal.throwIfAborted()
    let isLate = false
    const expire = (): void => {
      isLate = true
      this.#messages.emit('message')
    }
    const timer = ms === undefined ? undefined : setTimeout(expire, ms)
    try {
      while (!holds() && !isLate) await once(this.#messages, 'message', { signal })
    } finally {
      clearTimeout(timer)
    }
  }
}

function uriOf(path: string): string {
  return pathToFileURL(path).href
}
