import { randomBytes } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { RepriseError } from 'reprise-harness'
import { findProgram, sha256, writePrivateJson } from 'reprise-harness/kit'
import { findPostgres, ping, startPostgres } from '../dev/postgres.ts'
import { freePort, type Server } from '../dev/server.ts'
import { startTemporal } from '../dev/temporal.ts'
import { type DevSettings, devFile, devSettings, settingsOf } from '../settings.ts'
import { runWorker } from '../worker/worker.ts'
import { say } from './output.ts'
import { drainOnSignal } from './worker.ts'

const HOW_TO_INSTALL = {
  postgres:
    'Postgres is not installed. On Debian or Ubuntu: apt-get install postgresql. On macOS: brew install postgresql.',
  temporal:
    'The command "temporal" is not on PATH. From conda-forge: micromamba create -p ~/temporal -c conda-forge temporalio-cli, and add ~/temporal/bin to PATH. On macOS: brew install temporal.',
}

/** `reprise-fleet dev`. What it stores is still there at its next start. */
export async function dev({ slots, data }: { slots: number; data?: string }): Promise<number> {
  const [programs, temporalProgram] = [findPostgres(), findProgram('temporal', process.env.PATH)]
  if (!programs || !temporalProgram) {
    const missing = [!programs && HOW_TO_INSTALL.postgres, !temporalProgram && HOW_TO_INSTALL.temporal]
    throw new RepriseError('USAGE', missing.filter(Boolean).join('\n'))
  }
  const file = devFile(process.env)
  const folder = dirname(file)
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const last = devSettings(process.env)
  const { password = '', port = '' } = last ? new URL(last.store) : { password: randomBytes(18).toString('hex') }
  if (last && port && (await ping(last.store).catch(() => false))) {
    const way = `If it was killed, its servers are left: stop the Postgres on port ${port} and the Temporal on ${last.temporal}.`
    throw new RepriseError(
      'USAGE',
      `"dev" already runs for this home. For another worker, run "reprise-fleet worker". ${way}`,
    )
  }
  // The user that Postgres runs as cannot reach into root's home.
  const underRoot = process.getuid?.() === 0 ? `/var/lib/reprise-fleet-${sha256(folder).slice(0, 8)}` : undefined
  const place = {
    programs,
    password,
    folder: resolve(data ?? last?.data ?? underRoot ?? join(folder, 'postgres')),
    log: join(folder, 'postgres.log'),
  }
  // Beside the home and not in it, since tasks are kept out of that.
  const volume = `${dirname(folder)}-fleet`
  const remember = (store: string, temporal: string, data?: string): void =>
    writePrivateJson(file, { store, temporal, volume, data } satisfies DevSettings)
  // Before the database is made with it, so that the password cannot be lost.
  if (!last) remember(`postgres://reprise:${password}@127.0.0.1/postgres`, '127.0.0.1:7233')

  const draining = drainOnSignal()
  const servers: Server[] = []
  try {
    const postgres = await startPostgres({ ...place, port: await freePort(Number(port)) })
    servers.push(postgres)
    const temporal = await startTemporal(
      temporalProgram,
      folder,
      await freePort(Number(last?.temporal.split(':')[1] ?? 7233)),
    )
    servers.push(temporal)
    remember(postgres.url, temporal.address, place.folder)
    say(`Postgres and Temporal run on 127.0.0.1, with their settings in ${file}. In another terminal:`)
    say('  reprise-fleet submit tasks.jsonl --watch\n  reprise-fleet web')
    const working = runWorker(settingsOf({ store: postgres.url }, { REPRISE_HOME: dirname(folder) }), {
      slots,
      draining,
      say,
    })
    const fallen = Promise.race(servers.map(({ ended }) => ended)).then(() => true)
    if (await Promise.race([working, fallen]))
      throw new RepriseError('SERVER_FAILED', `a server has stopped. Its log is in ${folder}.`)
    return 0
  } finally {
    await Promise.all(servers.map((server) => server.stop()))
  }
}
