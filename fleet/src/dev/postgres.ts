import { execFileSync } from 'node:child_process'
import { chownSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { messageOf, RepriseError } from 'reprise-harness'
import { findProgram } from 'reprise-harness/kit'
import { Database } from '../postgres/database.ts'
import { type Server, startServer } from './server.ts'

/** Debian keeps the server's programs off PATH. */
const DEBIAN = '/usr/lib/postgresql'

/** The folder of Postgres's server programs. */
export function findPostgres(): string | undefined {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : []
  const initdb = findProgram(
    'initdb',
    [process.env.PATH, ...versions.map((each) => join(DEBIAN, each, 'bin'))].join(delimiter),
  )
  return initdb && dirname(initdb)
}

export interface PostgresPlace {
  programs: string
  /** It is made at the first start. Under root it goes to an unprivileged user, who must be able to reach it. */
  folder: string
  port: number
  password: string
  log: string
}

/** Runs a Postgres of our own on loopback, and gives its URL. */
export async function startPostgres({
  programs,
  folder,
  port,
  password,
  log,
}: PostgresPlace): Promise<Server & { url: string }> {
  const user = process.getuid?.() === 0 ? unprivileged() : undefined
  const [data, passwordFile] = [join(folder, 'data'), join(folder, 'password')]
  const options = { ...user, cwd: '/', env: { PATH: process.env.PATH, LC_ALL: 'C' } }
  if (!existsSync(join(data, 'PG_VERSION'))) {
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    writeFileSync(passwordFile, password, { mode: 0o600 })
    if (user) for (const path of [folder, passwordFile]) chownSync(path, user.uid, user.gid)
    const args = [
      '-D',
      data,
      '-U',
      'reprise',
      '-A',
      'scram-sha-256',
      '--pwfile',
      passwordFile,
      '-E',
      'UTF8',
      '--no-locale',
    ]
    try {
      execFileSync(join(programs, 'initdb'), args, { ...options, stdio: 'pipe' })
    } catch (error) {
      throw new RepriseError('SERVER_FAILED', `Postgres could not be set up in ${folder}: ${messageOf(error)}`)
    } finally {
      rmSync(passwordFile)
    }
  }
  const url = `postgres://reprise:${password}@127.0.0.1:${port}/postgres`
  const isReady = (): Promise<unknown> => ping(url)
  const args = ['-D', data, '-h', '127.0.0.1', '-p', String(port), '-k', '']
  return { ...(await startServer([join(programs, 'postgres'), ...args], { ...options, log, isReady })), url }
}

/** Fails unless the server answers. */
export function ping(url: string): Promise<unknown> {
  const db = new Database(url)
  return db.query('SELECT').finally(() => db.close())
}

/** Postgres refuses to run as root. */
function unprivileged(): { uid: number; gid: number } {
  const id = (flag: string, name: string): number => Number(execFileSync('id', [flag, name], { stdio: 'pipe' }))
  try {
    return { uid: id('-u', 'postgres'), gid: id('-g', 'postgres') }
  } catch {
    return { uid: id('-u', 'nobody'), gid: id('-g', 'nobody') }
  }
}
