import { randomUUID } from 'node:crypto'
import { lstatSync } from 'node:fs'
import { rename, rm, writeFile } from 'node:fs/promises'
import { dirname, extname, join } from 'node:path'
import { type LoadedConfig, loadConfig, type TrustCheck } from '../../app/config/index.ts'
import { storedKeys } from '../../app/credentials.ts'
import { homeOf } from '../../app/places.ts'
import { type ExportOptions, exportSession } from '../../history/sharing/export.ts'
import { importSession } from '../../history/sharing/import.ts'
import { namesSecret } from '../../history/sharing/secrets.ts'
import { messageOf, RepriseError } from '../../protocol/errors.ts'
import { isRecord } from '../../protocol/json.ts'
import { secretsOf } from '../../providers/keys.ts'
import { fileStore } from '../../session/file-store.ts'
import { FILE_MODE } from '../../session/folders.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { namedSession } from '../named-session.ts'
import { jsonLine, print, warn } from '../terminal.ts'

interface ExportFlags extends PlaceFlags, Pick<ExportOptions, 'format' | 'redact'> {
  output?: string
  force?: boolean
}

const FORMATS: Record<string, ExportOptions['format']> = {
  '.md': 'markdown',
  '.markdown': 'markdown',
  '.html': 'html',
  '.htm': 'html',
}

/** `reprise export`. */
export async function exportTo(name: string, flags: ExportFlags): Promise<number> {
  const { output = '-', redact, force = false } = flags
  const { store, id } = await namedSession(name, flags)
  const format = flags.format ?? FORMATS[extname(output).toLowerCase()]
  const secrets = redact ? await knownSecrets(workspaceOfFlags(flags)) : []
  const pieces = exportSession(store, id, { format, redact, secrets })
  if (output === '-') for await (const piece of pieces) await print(piece)
  else await save(output, pieces, force)
  if (redact) warn('Masking goes by known keys and patterns, so read the result before you share it.')
  return 0
}

/** `reprise import`. */
export async function importFrom(file: string, flags: PlaceFlags): Promise<number> {
  const cwd = workspaceOfFlags(flags)
  const { mode } = await configOf(cwd)
  const imported = await importSession(fileStore(homeOf(process.env)), file, { cwd, mode })
  if (imported.redacted) warn('This session was redacted, so it can no longer be verified or replayed.')
  await print(flags.json ? jsonLine(imported) : `${imported.id}\n`)
  return 0
}

/** The file appears whole or not at all. */
async function save(file: string, pieces: AsyncIterable<string>, force: boolean): Promise<void> {
  const draft = join(dirname(file), `.reprise-${randomUUID()}.tmp`)
  try {
    checkTarget(file, force)
    await writeFile(draft, pieces, { flag: 'wx', mode: FILE_MODE })
    checkTarget(file, force)
    await rename(draft, file)
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {})
    if (cause instanceof RepriseError) throw cause
    throw new RepriseError('EXPORT_FAILED', `cannot write ${file} (${messageOf(cause)}). Name another with -o.`, {
      cause,
    })
  }
}

function checkTarget(file: string, force: boolean): void {
  const there = lstatSync(file, { throwIfNoEntry: false })
  if (there && !there.isFile())
    throw new RepriseError('USAGE', `${file} is not a plain file. Name one, or leave out -o to write to stdout.`)
  if (there && !force) throw new RepriseError('USAGE', `${file} exists. Name another file, or replace it with --force.`)
}

/** The providers' keys, and the values of variables and headers that are named like secrets. */
async function knownSecrets(cwd: string): Promise<string[]> {
  const { env } = process
  const { providers, mcpServers = {} } = await configOf(cwd)
  const holders: object[] = [...Object.values(providers), ...Object.values(mcpServers)]
  const tables = [env, ...holders.flatMap((holder) => Object.values(holder)).filter(isRecord)]
  const named = tables
    .flatMap((table) => Object.entries(table))
    .flatMap(([name, value]) => (namesSecret(name) && typeof value === 'string' ? value.replace(/^Bearer /, '') : []))
    .map((apiKey) => ({ apiKey }))
  return secretsOf([...Object.values(providers), ...named], { env, storedKeys: storedKeys(homeOf(env)) })
}

function configOf(cwd: string): Promise<LoadedConfig> {
  const home = homeOf(process.env)
  const trusted = async (...files: Parameters<TrustCheck>): Promise<boolean> =>
    (await (await import('../../app/trust.ts')).trustIn(home, cwd, files)).status === 'trusted'
  return loadConfig({ cwd, home, env: process.env, trusted })
}
