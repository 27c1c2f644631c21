// The public plugin API: all that a built-in plugin may know of the harness. The package exports the same.
import type { ParsedJson } from './core/protocol/json-comments.ts'

export type * from './core/agent/plugin.ts'
export type * from './core/agent/seams.ts'
export { giveUp } from './core/agent/seams.ts'
export type { Disposer, Order } from './core/kernel/registry.ts'
export type * from './core/protocol/addresses.ts'
export { destinationOf, normalHost, specialKind } from './core/protocol/addresses.ts'
export type * from './core/protocol/agent.ts'
export type * from './core/protocol/cards.ts'
export type { ModelErrorCode, ModelErrorOptions, Termination, ToolErrorOptions } from './core/protocol/errors.ts'
export { codeOf, isBusy, ModelError, messageOf, RepriseError, ToolError } from './core/protocol/errors.ts'
export type * from './core/protocol/events.ts'
export { sha256 } from './core/protocol/hash.ts'
export { isUsers } from './core/protocol/inbox.ts'
export type * from './core/protocol/intents.ts'
export { hasEffects, isPathIntent, isWithin } from './core/protocol/intents.ts'
export type { Json, JsonObject, JsonSchema, ObjectSchema } from './core/protocol/json.ts'
export { asLogged, isRecord, type ReadJson, readJson, referredTo } from './core/protocol/json.ts'
export type {
  Command,
  Excerpt,
  Exit,
  FileInfo,
  FileKind,
  Guest,
  Launch,
  Machine,
  MachineDriver,
  MachineService,
  Match,
  Process,
  Ran,
  Running,
  RunOptions,
  Search,
} from './core/protocol/machine.ts'
export { masksIn, refuseMasks } from './core/protocol/masks.ts'
export type * from './core/protocol/messages.ts'
export { textOf } from './core/protocol/messages.ts'
export { describeKind, displayPath, isProjectFile, shownPath } from './core/protocol/paths.ts'
export { schemaFault } from './core/protocol/plain-schema.ts'
export type * from './core/protocol/prompt-files.ts'
export type * from './core/protocol/requests.ts'
export { canonicalModel, canonicalProvider } from './core/protocol/requests.ts'
export { closest } from './core/protocol/schema-wording.ts'
export type * from './core/protocol/services.ts'
export { DISALLOWED_BY } from './core/protocol/services.ts'
export type * from './core/protocol/settings.ts'
export { MODES, PRESENTATIONS, VERDICTS } from './core/protocol/settings.ts'
export { linkedController, MAX_DELAY_MS, sleep, steadyNow, untilAborted, within } from './core/protocol/signals.ts'
export type { Choice, CommandInfo, Reply } from './core/protocol/slash.ts'
export { invocationOf, isCommandName, withArguments } from './core/protocol/slash.ts'
export type { Checkpoint, Snapshots, WatchedCall, WatchOptions } from './core/protocol/snapshots.ts'
export { addCost, type Cost, type Spend, usedIn } from './core/protocol/spend.ts'
export type {
  CallPhase,
  CallState,
  History,
  SessionState,
  StepState,
  TurnResult,
  TurnState,
} from './core/protocol/state.ts'
export { messagesOf } from './core/protocol/state.ts'
export { type Batch, type Rewriter, rewriting, watching } from './core/protocol/streams.ts'
export { TASK_TOPIC, taskKey } from './core/protocol/tasks.ts'
export {
  compareText,
  count,
  describedList,
  estimateTokens,
  head,
  oneLine,
  printable,
  tail,
  wellFormed,
} from './core/protocol/text.ts'
export { actionOf, alsoActsAs, coversTool, isNameOf, namesOf, toolSpelt } from './core/protocol/tool-spellings.ts'
export type * from './core/protocol/tools.ts'
export { plainSpelling, realName } from './core/protocol/twins.ts'
export { VERSION } from './core/protocol/version.ts'
export type { SettledCall } from './core/tools/call-session.ts'
export type * from './core/wire/codec.ts'
export { agentFor, plainRequest, readText } from './core/wire/connection.ts'
export type { StreamCall } from './core/wire/seams.ts'
export { decodeText, type Encoding, encodeLike, encodingOf, isBinary, NOT_UTF8 } from './machine/encoding.ts'
export { currentBranch } from './machine/git-dirs.ts'
export {
  describeImage,
  type ImageFacts,
  looksLikeImage,
  MAX_IMAGE_BYTES,
  type StoredImage,
  storeImage,
} from './machine/images.ts'
export { blobFolder, realPath } from './machine/paths.ts'
export { writePrivateJson } from './machine/private-file.ts'
export { LiveOutput } from './machine/process/live-output.ts'
export { type LongProgram, startProgram } from './machine/process/program.ts'
export { shellWord } from './machine/process/shell.ts'
export { promptReader } from './machine/prompt-folders.ts'
export { repositoryRoot } from './machine/repository.ts'
export { runUserCommand, scriptsOf, type UserCommand, type UserRan } from './machine/user-commands/run.ts'
export { inProject, inWorktree, twinsIn, type Worktree, worktreeAt } from './machine/worktrees.ts'

/** Splits Markdown into its front matter's fields and its body. The parser loads at the first call. */
export async function readFrontMatter(
  text: string,
): Promise<{ fields: Readonly<Record<string, unknown>>; body: string }> {
  return (await import('./machine/prompt-files.ts')).parseMarkdown(text)
}

/** Parses JSON as people write it, with comments and trailing commas. The parser loads at the first call. */
export async function readCommentedJson(text: string): Promise<ParsedJson> {
  return (await import('./core/protocol/json-comments.ts')).parseCommentedJson(text)
}
