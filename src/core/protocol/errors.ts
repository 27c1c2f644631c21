/** Codes that mean "fix the command or the configuration": nothing was sent. */
export const USAGE_CODES = [
  'USAGE',
  'CONFIG_INVALID',
  'MISSING_KEY',
  'UNKNOWN_MODEL',
  'PLUGIN_LOAD_FAILED',
  'SESSION_NOT_FOUND',
  'SANDBOX_UNAVAILABLE',
  'SAFEGUARD_MISSING',
] as const

/** An error with a stable code, whose message gives the cause and the way out. */
export class RepriseError extends Error {
  override name = 'RepriseError'
  readonly code: string

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

/** The one vocabulary for the failures of every provider. Plugins may add codes of their own. */
export type ModelErrorCode =
  | 'AUTH'
  | 'QUOTA'
  | 'RATE_LIMIT'
  | 'CONTEXT_OVERFLOW'
  | 'REQUEST_TOO_LARGE'
  | 'REFUSED'
  | 'INVALID_REQUEST'
  | 'SERVER'
  | 'TRANSPORT'
  | 'EMPTY'
  | (string & {})

/** The way out of a `REFUSED` turn. */
export const AFTER_REFUSAL =
  'Go on in other words, and what it declined is left out, or choose another model with --model.'

const RETRYABLE: readonly ModelErrorCode[] = ['RATE_LIMIT', 'SERVER', 'TRANSPORT', 'EMPTY']

export interface ModelErrorOptions extends ErrorOptions {
  status?: number
  /** How long the provider asked us to wait. */
  retryAfterMs?: number
  /** Whether the same request may succeed later. By default it follows from the code. */
  retryable?: boolean
  /** It ends the step, and no listener of `agent/request-error` is asked. */
  final?: boolean
}

/** A model request that failed. */
export class ModelError extends RepriseError {
  override name = 'ModelError'
  readonly status: number | undefined
  readonly retryAfterMs: number | undefined
  readonly retryable: boolean
  readonly final: boolean

  constructor(code: ModelErrorCode, message: string, options: ModelErrorOptions = {}) {
    super(code, message, options)
    this.status = options.status
    this.retryAfterMs = options.retryAfterMs
    this.final = options.final ?? false
    this.retryable = !this.final && (options.retryable ?? RETRYABLE.includes(code))
  }
}

const OVERLOAD = /overload|capacity|\bbusy\b|high (demand|load|traffic)|insufficient_system_resource/i

/** Whether the provider works, but has no room for the request now. */
export function isBusy({ code, status, message }: ModelError): boolean {
  return code === 'RATE_LIMIT' || (code === 'SERVER' && (status === 503 || status === 529 || OVERLOAD.test(message)))
}

/** How work ended after a timeout or a cancel: it was killed, it obeyed its signal, or it may still be running. */
export type Termination = 'killed' | 'stopped' | 'abandoned'

export interface ToolErrorOptions extends ErrorOptions {
  /** `TOOL_FAILED` unless given. */
  code?: string
  /** For a tool that ends processes when its signal fires: how that went. */
  termination?: Termination
  /** The same call may succeed if it is repeated. */
  transient?: boolean
}

/** A failed tool call. The model reads the message as the call's result. */
export class ToolError extends RepriseError {
  override name = 'ToolError'
  readonly termination: Termination | undefined
  readonly transient: boolean

  constructor(message: string, options: ToolErrorOptions = {}) {
    super(options.code ?? 'TOOL_FAILED', message, options)
    this.termination = options.termination
    this.transient = options.transient ?? false
  }
}

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** The `code` of whatever was thrown, be it ours or the system's (`ENOENT`). */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code
  return typeof code === 'string' ? code : undefined
}
