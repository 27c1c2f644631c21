import { recordTrust, type Trust } from '../../app/trust.ts'
import { trustAccount } from '../../app/trust-account.ts'
import { Decision } from './dialogs/decision.ts'
import type { Display } from './display.ts'
import { wrap } from './render/index.ts'

/** Shows what a project's config would do, and records the trust if it is given. */
export async function askTrust(display: Display, found: Trust, home: string, cwd: string): Promise<void> {
  const title = found.status === 'changed' ? 'This project has changed. Trust it again?' : 'Trust this project?'
  const trusted = await display.ask<boolean>(
    (done) =>
      new Decision({
        body: ({ theme, width }) =>
          [theme.bold(theme.yellow(title)), '', ...trustAccount(found, cwd, theme)].flatMap((line) =>
            wrap(line, width),
          ),
        options: [
          { label: 'No, apply only its deny and ask rules', shortcut: 'n', take: () => done(false) },
          { label: 'Yes, until one of these files changes', shortcut: 'y', take: () => done(true) },
        ],
        escape: 'no',
        onEscape: () => done(false),
      }),
  )
  // What is recorded is what was shown, even if a file has changed while the question was up.
  if (trusted) recordTrust(home, cwd, found.fingerprint)
}
