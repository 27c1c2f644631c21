import { homeOf } from '../../../app/places.ts'
import { RepriseError } from '../../../core/protocol/errors.ts'
import { count, printable } from '../../../core/protocol/text.ts'
import { type Grant, listGrants, revokeGrant } from '../../../plugins/permissions/grants.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

type GrantFlags = PlaceFlags & { all?: boolean }

/** `reprise grants`. With `--all`, those of every workspace. */
export async function list(flags: GrantFlags): Promise<void> {
  const grants = listGrants(homeOf(process.env), flags.all ? undefined : workspaceOfFlags(flags))
  const paint = paintFor(process.stdout)
  // A number revokes within one workspace, so the list of all has none.
  const row = ({ rule, workspace, time }: Grant, at: number): string =>
    flags.all
      ? `${printable(rule)}  ${paint.dim(printable(workspace))}\n`
      : `${paint.cyan(String(at + 1))}  ${printable(rule)}  ${paint.dim(new Date(time).toLocaleDateString())}\n`
  await print(flags.json ? jsonLine(grants) : grants.map(row).join(''))
  if (grants.length === 0 && !flags.json) warn('There are no grants. Answering "always" to an approval saves one.')
}

/** `reprise grants revoke`. With `--all`, every grant of this workspace. */
export async function revoke(which: readonly string[], flags: GrantFlags): Promise<number> {
  const home = homeOf(process.env)
  const grants = listGrants(home, workspaceOfFlags(flags))
  if (which.length === 0 && !flags.all)
    throw new RepriseError('USAGE', 'name a grant by its rule or number, or give --all.')
  const named = (name: string): Grant => {
    const grant = grants.find(({ rule }, at) => rule === name || String(at + 1) === name)
    if (grant) return grant
    throw new RepriseError(
      'USAGE',
      `this workspace has no grant "${name}", so none was revoked. "reprise grants" lists them.`,
    )
  }
  const chosen = flags.all ? grants : [...new Set(which.map(named))]
  for (const grant of chosen) revokeGrant(home, grant)
  const rules = chosen.map(({ rule }) => `  ${printable(rule)}\n`).join('')
  await print(flags.json ? jsonLine(chosen) : `Revoked ${count(chosen.length, 'grant')}.\n${rules}`)
  return 0
}
