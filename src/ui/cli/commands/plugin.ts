import type { Command } from 'commander'
import { INLINE } from '../../../app/config/index.ts'
import { pluginCatalog } from '../../../app/harness.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { isRecord, type JsonObject, readJson } from '../../../core/protocol/json.ts'
import { printable } from '../../../core/protocol/text.ts'
import type { PluginChange } from '../../../plugins/plugin-manager.ts'
import { tableLines } from '../../view/wording.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { jsonLine, print, warn } from '../terminal.ts'

/** `reprise plugin list`. */
export async function list(flags: PlaceFlags): Promise<void> {
  const plugins = await pluginCatalog({ cwd: workspaceOfFlags(flags), onWarning: warn }).list()
  const rows = plugins.map(({ id, state, source, origin }) =>
    [id, state, origin ? `${source}  (${origin})` : source].map(printable),
  )
  await print(flags.json ? jsonLine(plugins) : `${tableLines(rows).join('\n')}\n`)
}

/** `reprise plugin add`, `enable`, `disable` and `remove`. A path is relative to where the command was typed. */
export async function change(
  plugin: string,
  flags: PlaceFlags & { id?: string; config?: string },
  typed: Command,
): Promise<void> {
  const action = typed.name() as PluginChange['action']
  const config = flags.config === undefined ? undefined : objectIn(flags.config)
  const catalog = pluginCatalog({ cwd: workspaceOfFlags(flags), onWarning: warn })
  const id = await catalog.change({ action, plugin, id: flags.id, config }, process.cwd()).catch(namingTheFlag)
  const done = { add: 'Added', enable: 'Enabled', disable: 'Disabled', remove: 'Removed' }[action]
  await print(flags.json ? jsonLine({ action, id }) : `${done} ${printable(id)}.\n`)
}

/** The row that is tried out is in no file yet, and its config is what `--config` gave. */
function namingTheFlag(error: unknown): never {
  const place = `${INLINE}: config`
  if (!(error instanceof RepriseError && error.message.startsWith(place))) throw error
  const way = 'Give its config as JSON, with "reprise plugin add --config".'
  throw new RepriseError(error.code, `config${error.message.slice(place.length)} ${way}`)
}

function objectIn(text: string): JsonObject {
  const { value, fault = 'is no object' } = readJson(text)
  if (isRecord(value)) return value as JsonObject
  throw new RepriseError('USAGE', `--config ${fault}. It must be a JSON object, such as '{"limit": 3}'.`)
}
