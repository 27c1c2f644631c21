import { randomUUID } from 'node:crypto'
import { lstatSync } from 'node:fs'
import { rename, rm, writeFile } from 'node:fs/promises'
import { dirname, extname, join } from 'node:path'
import { codeOf, messageOf, RepriseError } from '../../core/protocol/errors.ts'
import { FILE_MODE } from '../../core/session/folders.ts'
import type { ExportOptions } from './export.ts'

const FORMATS: Record<string, ExportOptions['format']> = {
  '.md': 'markdown',
  '.markdown': 'markdown',
  '.html': 'html',
  '.htm': 'html',
}

/** The format that a file's name asks for, if any. */
export function formatOf(file: string): ExportOptions['format'] {
  return FORMATS[extname(file).toLowerCase()]
}

/** The file appears whole or not at all. */
export async function saveExport(file: string, pieces: AsyncIterable<string>, force: boolean): Promise<void> {
  const draft = join(dirname(file), `.reprise-${randomUUID()}.tmp`)
  try {
    checkTarget(file, force)
    await writeFile(draft, pieces, { flag: 'wx', mode: FILE_MODE })
    checkTarget(file, force)
    await rename(draft, file)
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {})
    if (cause instanceof RepriseError) throw cause
    // The system's message ends with the draft's name, which the user never gave.
    const fault = codeOf(cause) === 'ENOENT' ? 'its folder does not exist' : messageOf(cause).replace(/, \w+ '.*/s, '')
    throw new RepriseError('EXPORT_FAILED', `cannot write ${file} (${fault}). Name another.`, { cause })
  }
}

function checkTarget(file: string, force: boolean): void {
  const there = lstatSync(file, { throwIfNoEntry: false })
  if (there && !there.isFile()) throw new RepriseError('USAGE', `${file} is not a plain file. Name one.`)
  if (there && !force) throw new RepriseError('USAGE', `${file} exists. Name another file, or replace it with --force.`)
}
