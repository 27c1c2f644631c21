/** From the narrowest to the widest. */
export const MODES = ['plan', 'ask', 'auto', 'full'] as const
export type Mode = (typeof MODES)[number]

/** From the mildest to the strictest. */
export const VERDICTS = ['allow', 'ask', 'deny'] as const
export type VerdictKind = (typeof VERDICTS)[number]

/** How tools are put to the model: as function definitions, as an SDK for programs, or both. */
export const PRESENTATIONS = ['native', 'code', 'both'] as const
export type Presentation = (typeof PRESENTATIONS)[number]

export type Rules = Readonly<Record<VerdictKind, readonly string[]>>

/** What a session runs under. It is logged, and holds again on resume unless overridden. */
export interface Settings {
  /** `PROVIDER/MODEL`. */
  model: string
  effort?: string
  mode: Mode
  /** Absent: on where available, off in `full`. */
  sandbox?: 'on' | 'off'
  /** Absent: `native`. */
  tools?: Presentation
  /** The workspace, as a real path. */
  cwd: string
  /** More folders that count as part of the workspace. */
  addDirs: readonly string[]
  /** Rules given to this session, by flags or through the library. Those of config files are read anew. */
  rules: Rules
  /** The only tools that this agent may see and call. Absent: all. */
  allowedTools?: readonly string[]
  /** The plugins that could deny a call, so that a resume notices when one is gone. */
  gates: readonly string[]
  /** The key under which the home keeps its flags that are not logged, such as `--until` and `--plugin`. */
  safeguards?: string
}
