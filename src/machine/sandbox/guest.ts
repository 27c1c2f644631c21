// How a guest's command differs from one of the user's own.
import type { Guest } from '../../core/protocol/machine.ts'
import type { Program } from '../process/launch.ts'
import { secretsInSetting } from '../secrets/values.ts'

/** What says where the toolchains, their caches, the registries and the certificates are. */
const INHERITED = [
  /^(PATH|LANG|LANGUAGE|TZ|USER|LOGNAME|SHELL|CI|VIRTUAL_ENV|GO[A-Z\d]+)$/,
  /_(HOME|ROOT|BUNDLE|CAINFO)$|CERT(S|_FILE|_DIR)?$/,
  /^(LC|NPM_CONFIG|YARN|COREPACK|NODE|NVM|ASDF|MISE|PIP|UV|CONDA|CARGO|RUSTUP|CCACHE|MAVEN|GRADLE|JAVA)_/i,
]

/** Runs once the mounts are made. If the lease is still there, they are of the folders that it was given for. */
const WHILE_HELD = '[ -e "$0" ] || { echo "The workspace has been taken over, so nothing ran."; exit 125; }; exec "$@"'

/**
 * `program` with only those of the user's variables that builds need or that are `given`. The guest's own are set
 * inside the sandbox, since one such as LD_PRELOAD would otherwise act on bubblewrap.
 */
export function asGuest<P extends Pick<Program, 'argv' | 'env'>>(program: P, guest: Guest, given: string[]): P {
  const kept = Object.entries(program.env).filter(
    ([name, value]) =>
      given.includes(name) || (INHERITED.some((each) => each.test(name)) && secretsInSetting(name, value).length === 0),
  )
  const own = Object.entries(guest.env ?? {}).map(([name, value]) => `${name}=${value}`)
  return {
    ...program,
    argv: ['/bin/sh', '-c', WHILE_HELD, guest.lease ?? '/', '/usr/bin/env', ...own, ...program.argv],
    env: { ...Object.fromEntries(kept), ...guest.secrets },
  }
}
