import { restrictingRules } from '../../../app/config/index.ts'
import { homeOf } from '../../../app/places.ts'
import { fileStore } from '../../../core/session/file-store.ts'
import { workspaceOf } from '../../../history/lookup.ts'
import { type ExportOptions, exportSession, formatOf, saveExport } from '../../../history/sharing/export.ts'
import { importSession } from '../../../history/sharing/import.ts'
import { configOf, knownSecrets, pricerOf } from '../config.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession, rebuilding } from '../named-session.ts'
import { jsonLine, print, warn } from '../terminal.ts'

interface ExportFlags extends PlaceFlags, Pick<ExportOptions, 'format' | 'redact'> {
  output?: string
  force?: boolean
}

/** `reprise export`. */
export async function exportTo(name: string, flags: ExportFlags): Promise<void> {
  const { output = '-', redact, force = false } = flags
  const { store, id } = await namedSession(name, flags)
  const format = flags.format ?? formatOf(output)
  const secrets = redact ? await knownSecrets(workspaceOfFlags(flags)) : []
  const holdsFiles = !redact && (format ?? 'bundle') === 'bundle'
  const config = holdsFiles ? await configOf((await workspaceOf(store, id)) ?? workspaceOfFlags(flags)) : undefined
  const rules = config && restrictingRules(config)
  const price = format === 'atif' ? await pricerOf(workspaceOfFlags(flags)) : undefined
  const pieces = exportSession(store, id, { format, redact, secrets, rules, price })
  if (output === '-') for await (const piece of pieces) await print(piece)
  else await saveExport(output, pieces, force)
  if (redact) warn('Masking goes by known keys and patterns, so read the result before you share it.')
}

/** `reprise import`. */
export async function importFrom(file: string, flags: PlaceFlags): Promise<void> {
  const cwd = workspaceOfFlags(flags)
  const { mode } = await configOf(cwd)
  const imported = await rebuilding(flags, (findCodec) =>
    importSession(fileStore(homeOf(process.env)), file, { cwd, mode }, findCodec),
  )
  if (imported.redacted) warn('This session was redacted, so it can no longer be verified or replayed.')
  await print(flags.json ? jsonLine(imported) : `${imported.id}\n`)
}
