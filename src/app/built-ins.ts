import type { Plugin } from '../core/agent/plugin.ts'
import type { Guest } from '../core/protocol/machine.ts'
import * as acpAgents from '../plugins/acp-agents/index.ts'
import * as bash from '../plugins/bash/index.ts'
import * as checkpoints from '../plugins/checkpoints/index.ts'
import * as codeMode from '../plugins/code-mode/index.ts'
import * as commands from '../plugins/commands.ts'
import * as compaction from '../plugins/compaction/index.ts'
import * as deferredTools from '../plugins/deferred-tools.ts'
import * as diagnostics from '../plugins/diagnostics/index.ts'
import * as environment from '../plugins/environment.ts'
import * as files from '../plugins/files/index.ts'
import * as goals from '../plugins/goals/index.ts'
import * as textCalls from '../plugins/habits/text-calls.ts'
import * as thinkTags from '../plugins/habits/think-tags.ts'
import * as hooks from '../plugins/hooks/index.ts'
import * as promptHooks from '../plugins/hooks/of-prompts.ts'
import * as instructions from '../plugins/instructions/index.ts'
import * as mcp from '../plugins/mcp/index.ts'
import * as permissions from '../plugins/permissions/index.ts'
import * as planning from '../plugins/planning.ts'
import * as pluginManager from '../plugins/plugin-manager.ts'
import * as references from '../plugins/references.ts'
import * as refusals from '../plugins/refusals.ts'
import * as retry from '../plugins/retry.ts'
import * as search from '../plugins/search/index.ts'
import * as skills from '../plugins/skills/index.ts'
import { dshStreamGuard, streamGuard } from '../plugins/stream-guard/index.ts'
import * as subagents from '../plugins/subagents/index.ts'
import * as systemPrompt from '../plugins/system-prompt.ts'
import * as telemetry from '../plugins/telemetry/index.ts'
import * as toolRetry from '../plugins/tool-retry.ts'
import * as toolTimeout from '../plugins/tool-timeout.ts'
import * as webFetch from '../plugins/web-fetch/index.ts'
import * as webSearch from '../plugins/web-search/index.ts'
import type { LoadedConfig } from './config/index.ts'

/** The plugins that every harness starts with. A config row with a plugin's name configures or disables it. */
export const BUILT_INS: readonly Plugin[] = [
  systemPrompt,
  environment,
  instructions,
  permissions,
  retry,
  streamGuard,
  textCalls,
  thinkTags,
  toolRetry,
  toolTimeout,
  files,
  search,
  bash,
  deferredTools,
  checkpoints,
  diagnostics,
  telemetry,
  ...goals.plugins,
  references,
  webFetch,
  webSearch,
  planning,
  compaction,
  refusals,
  subagents,
  acpAgents,
  hooks,
  promptHooks,
  codeMode,
  mcp,
  commands,
  skills,
]

/** Those of them that suit any agent. None adds to a request until it is configured or needed. */
export const GENERAL: readonly Plugin[] = [
  systemPrompt,
  permissions,
  retry,
  streamGuard,
  textCalls,
  thinkTags,
  toolRetry,
  toolTimeout,
  deferredTools,
  ...goals.plugins,
  compaction,
  refusals,
  hooks,
  codeMode,
  mcp,
]

/** Built in too, but off until a row names them. */
export const OPT_INS: readonly Plugin[] = [dshStreamGuard, pluginManager]

/** The plugin that `eval` adds to each attempt. A replay takes its denials from the log. */
export const EVAL_GUARD = 'eval'

/** Without these, a deny rule would mean nothing. */
export const REQUIRED: readonly string[] = [permissions.name]

/** The built-in plugins whose config has a top-level key of its own, and so is not given by a row. */
export function topLevelConfig(
  config: LoadedConfig,
  controls: readonly string[],
  guest?: Guest,
): Record<string, { key: string; config: object | undefined }> {
  return {
    [permissions.name]: {
      key: 'permissions',
      config: {
        rules: config.rules,
        controls,
        keptFromGuest: guest && (guest.hidden ?? []),
        shownToGuest: guest?.readable,
      },
    },
    [mcp.name]: { key: 'mcpServers', config: { servers: config.mcpServers ?? {} } },
    [acpAgents.name]: { key: 'agents', config: { agents: config.agents ?? {} } },
    [hooks.name]: { key: 'hooks', config: { hooks: config.hooks ?? {}, writable: config.sandbox?.writable } },
    [promptHooks.name]: {
      key: 'hooks',
      config: {
        isOff: config.disableAllHooks || config.plugins.some(({ id, disabled }) => id === hooks.name && disabled),
        writable: config.sandbox?.writable,
      },
    },
  }
}
