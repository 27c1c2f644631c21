import { mkdtempSync, realpathSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { codeOf, RepriseError } from '../core/protocol/errors.ts'

/** Makes a private folder among the temporary ones, and gives its real path. */
export function makeTempFolder(prefix: string): string {
  try {
    return realpathSync(mkdtempSync(join(tmpdir(), prefix)))
  } catch (cause) {
    const way = 'Mend that, or set TMPDIR to another folder.'
    throw new RepriseError('TEMP_UNUSABLE', `nothing can be made in ${tmpdir()} (${codeOf(cause)}). ${way}`, { cause })
  }
}
