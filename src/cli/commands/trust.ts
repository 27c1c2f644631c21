import { homeOf } from '../../app/places.ts'
import { projectTrust, type Trust } from '../../app/trust.ts'
import { trustAccount } from '../../app/trust-account.ts'
import { recordTrust, revokeTrust } from '../../app/trust-store.ts'
import { visible } from '../../view/visible.ts'
import { type PlaceFlags, workspaceOfFlags } from '../flags.ts'
import { Keyboard } from '../keyboard.ts'
import { jsonLine, paintFor, print, warn } from '../terminal.ts'

export interface TrustFlags extends PlaceFlags {
  yes?: boolean
  revoke?: boolean
}

/** `reprise trust`. */
export async function trust(flags: TrustFlags): Promise<number> {
  const [home, cwd] = [homeOf(process.env), workspaceOfFlags(flags)]
  if (flags.revoke) {
    // It reads no config, so that a broken one cannot keep a project trusted.
    const revoked = revokeTrust(home, cwd)
    const text = `${visible(cwd)} ${revoked ? 'is no longer' : 'was not'} trusted.\n`
    await print(flags.json ? jsonLine({ workspace: cwd, status: 'untrusted', trusted: false, revoked }) : text)
    return 0
  }
  const found = await projectTrust(home, cwd)
  if (flags.json) return report(found, home, cwd, flags.yes === true)
  if (found.configs.length === 0) {
    await print(`${visible(cwd)} has no .reprise/config.yml or .mcp.json of its own, so there is nothing to trust.\n`)
    return 0
  }
  const keyboard = flags.yes || found.status === 'trusted' ? undefined : Keyboard.open()
  const text = `${trustAccount(found, cwd, paintFor(keyboard ? process.stderr : process.stdout)).join('\n')}\n\n`
  if (!keyboard) await print(text)
  else if (!/^y(es)?$/i.test((await keyboard.ask(text, 'Trust it? [y/N] ').finally(() => keyboard.close())) ?? '')) {
    warn('Nothing was recorded.')
    return 1
  }
  // What is recorded is what was shown, even if a file has changed while the question was up.
  recordTrust(home, cwd, found.fingerprint)
  await print(`${visible(cwd)} is trusted until one of these files changes. To undo it: reprise trust --revoke\n`)
  return 0
}

async function report(found: Trust, home: string, cwd: string, record: boolean): Promise<number> {
  const recording = record && found.configs.length > 0
  if (recording) recordTrust(home, cwd, found.fingerprint)
  const { status, changed } = recording ? { status: 'trusted', changed: [] } : found
  const files = Object.keys(found.fingerprint)
  await print(jsonLine({ workspace: cwd, status, trusted: status === 'trusted', files, changed }))
  return 0
}
