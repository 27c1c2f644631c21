// Real servers for tests and benchmarks, started as `reprise-fleet dev` starts them.
import { chmodSync, mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { findProgram } from 'reprise-harness/kit'
import { findPostgres, startPostgres } from '../dist/dev/postgres.js'
import { freePort } from '../dist/dev/server.js'
import { startTemporal } from '../dist/dev/temporal.js'
import { Database } from '../dist/postgres/database.js'

export const INITDB = join(findPostgres() ?? '', 'initdb')

export async function startServers({ withTemporal = true } = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'reprise-servers-')))
  // Under root, Postgres runs as another user.
  chmodSync(folder, 0o711)
  const place = {
    programs: findPostgres(),
    folder: join(folder, 'postgres'),
    port: await freePort(),
    password: 'password-of-the-store',
    log: join(folder, 'postgres.log'),
  }
  let postgres = await startPostgres(place)
  const port = await freePort()
  const emptyTemporal = () =>
    startTemporal(findProgram('temporal', process.env.PATH), mkdtempSync(join(folder, 'temporal-')), port)
  let temporal = withTemporal && (await emptyTemporal())
  let databases = 0
  return {
    address: temporal?.address,
    /** The URL of a new, empty database. */
    async database() {
      const [db, name] = [new Database(postgres.url), `fleet${++databases}`]
      await db.query(`CREATE DATABASE ${name}`).finally(() => db.close())
      return postgres.url.replace(/postgres$/, name)
    },
    async restartPostgres() {
      await postgres.stop()
      postgres = await startPostgres(place)
    },
    /** Starts Temporal again at its address, with none of its state. */
    async wipeTemporal() {
      await temporal.stop()
      temporal = await emptyTemporal()
    },
    async stop() {
      await Promise.all([postgres.stop(), temporal?.stop?.()])
      rmSync(folder, { recursive: true, force: true })
    },
  }
}
