import { diagnose } from '../../../app/doctor.ts'
import { visible } from '../../view/visible.ts'
import { type HarnessFlags, harnessOptions, workspaceOfFlags } from '../flags.ts'
import { jsonLine, paintFor, print } from '../terminal.ts'

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red' } as const

/** `reprise doctor`. */
export async function doctor(flags: HarnessFlags & { offline?: boolean }): Promise<number> {
  const cwd = workspaceOfFlags(flags)
  const checks = await diagnose({ ...harnessOptions(flags, cwd), cwd }, flags.offline === true)
  const ok = checks.every(({ status }) => status !== 'failed')
  const paint = paintFor(process.stdout)
  const lines = checks.map(
    ({ name, status, detail }) =>
      `${paint[COLOURS[status]](status.padEnd(8))} ${name.padEnd(8)} ${visible(detail.replace(/\s*\n\s*/g, ' '))}\n`,
  )
  await print(flags.json ? jsonLine({ ok, checks }, 2) : lines.join(''))
  return ok ? 0 : 1
}
