import { RepriseError } from '../../../core/protocol/errors.ts'
import { oneLine, printable } from '../../../core/protocol/text.ts'
import type { SessionInfo } from '../../../core/session/store.ts'
import { searchSessions } from '../../../history/search.ts'
import type { Theme } from '../../view/theme.ts'
import { ago } from '../../view/wording.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { spansFolders, storeOfFlags } from '../named-session.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

/** `reprise sessions`. */
export async function sessions(flags: PlaceFlags & { all?: boolean; search?: string }): Promise<void> {
  const { all = spansFolders(flags), search, json } = flags
  if (search?.trim() === '') throw new RepriseError('USAGE', '--search needs some text to look for.')
  const store = await storeOfFlags(flags)
  const cwd = all ? undefined : workspaceOfFlags(flags)
  const paint = paintFor(process.stdout)
  const row = (info: SessionInfo): string => `${sessionRow(info, all, paint)}\n`
  const found = search === undefined ? await store.list({ cwd, topLevel: true }) : []
  if (search !== undefined) {
    for await (const match of searchSessions(store, search, { cwd })) {
      found.push(match)
      if (!json) await print(`${row(match)}    ${paint.dim(printable(match.snippet))}\n`)
    }
  }
  if (json) await print(jsonLine(found))
  else if (found.length === 0) warn(nothingFound(all, search))
  else if (search === undefined) await print(found.map(row).join(''))
}

/** A session on one line. */
export function sessionRow({ id, updated, title, cwd }: SessionInfo, withWorkspace: boolean, paint: Theme): string {
  const workspace = withWorkspace ? `${paint.dim(printable(oneLine(cwd, 200)))}  ` : ''
  return `${paint.cyan(id)}  ${paint.dim(ago(updated).padEnd(14))}  ${workspace}${printable(title)}`
}

function nothingFound(all: boolean, search: string | undefined): string {
  if (search !== undefined)
    return `No prompt or answer holds that text.${all ? '' : ' --all searches every workspace.'}`
  return `${all ? 'There is' : 'This folder has'} no session yet. Start one with: reprise run "TASK"`
}
