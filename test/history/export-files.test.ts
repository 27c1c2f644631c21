import { randomBytes } from 'node:crypto'
import { rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { undo } from '../../src/history/checkpoints/undo.ts'
import { fork } from '../../src/history/fork.ts'
import { verify } from '../../src/history/requests.ts'
import { type ExportOptions, exportSession } from '../../src/history/sharing/export.ts'
import { importSession } from '../../src/history/sharing/import.ts'
import { collect } from '../core/session/store-samples.ts'
import { world } from '../support/world.ts'

const SECRET = 'Zq81mVx0LpT47wKc93Hd'

async function played(files: Record<string, string>, ...commands: string[]) {
  const w = await world()
  for (const [path, content] of Object.entries(files)) w.write(path, content)
  for (const command of commands) await w.call('bash', { command })
  const session = await w.session()
  await session.close()
  const exported = async (options?: ExportOptions, id = session.id) =>
    (await collect(exportSession(w.store, id, options))).join('')
  async function imported() {
    const { id } = await importSession(w.store, w.write(`${w.home}/bundle`, await exported()), { cwd: w.cwd })
    return { id, undo: (span = {}) => undo(w.store, id, { home: w.home, env: process.env, cwd: w.cwd, ...span }) }
  }
  return { w, id: session.id, exported, imported }
}

function readable(bundle: string): string {
  const lines = bundle.trim().split('\n')
  return bundle + lines.map((line) => Buffer.from(JSON.parse(line).base64 ?? '', 'base64')).join('')
}

test.each<[string, Record<string, string>, string]>([
  ['an environment file', { '.env': `KEY=${SECRET}\n` }, 'echo A=1 >> .env'],
  ['a key', { 'tls/site.p12': SECRET }, 'rm -r tls'],
  ['a copy', { '.env': `API_KEY=${SECRET}\n` }, '(echo old; cut -d= -f2 .env) > notes.txt'],
  ['a moved one', { 'a.jks': SECRET }, 'mv a.jks a.txt'],
  ['an archive', { '.env': `KEY=${SECRET}\n`, 'old.db': `\0${SECRET}` }, 'rm old.db'],
  ['an ignored file', { '.gitignore': '*.local\n', 'a.local': SECRET }, 'rm a.local'],
  ['one that was ignored', { '.gitignore': '*.local\n', 'a.local': SECRET }, 'rm a.local .gitignore'],
  ['a setting', { 'app.conf': `port = 80\ndb_password = ${SECRET}\n` }, 'echo a=1 >> app.conf'],
  ['a value in code', { 'keys.py': `STRIPE_SECRET = "${SECRET}"\n` }, 'rm keys.py'],
  ['a file in a folder of secrets', { 'secrets/db': SECRET }, 'rm -r secrets'],
  ['a password in a URL', { 'db.yml': `url: postgres://me:${SECRET}@db/app\n` }, 'rm db.yml'],
])('no export holds %s that the model never saw', async (_, files, script) => {
  const { w, id, exported } = await played({ ...files, 'run.sh': script }, 'sh run.sh')
  expect(readable(await exported())).not.toContain(SECRET)
  expect(readable(await exported({}, await fork(w.store, id, { seq: 1 })))).not.toContain(SECRET)
  for (const format of ['markdown', 'html'] as const) expect(await exported({ format })).not.toContain(SECRET)
})

test('a bundle holds no file that a rule denies, nor any unseen one of a workspace that is gone', async () => {
  const { w, exported } = await played({ 'hr/pay.txt': SECRET }, 'rm -r hr')
  expect(readable(await exported())).toContain(SECRET)
  expect(readable(await exported({ rules: ['read(hr/**)'] }))).not.toContain(SECRET)
  rmSync(w.cwd, { recursive: true })
  expect(readable(await exported())).not.toContain(SECRET)
})

test('a bundle holds a manifest that only sounds secret', async () => {
  const { exported } = await played({ 'package.json': '{ "jsonwebtoken": "^9.0.2" }' }, 'rm package.json')
  expect(readable(await exported())).toContain('^9.0.2')
})

test('an import verifies, undoes the ordinary files, and names the others', async () => {
  const files = { '.env': `KEY=${SECRET}\n`, 'a.txt': 'a\n', 'run.sh': 'echo B=1 | tee -a .env a.txt' }
  const { w, imported } = await played(files, 'sh run.sh')
  const copy = await imported()
  expect((await verify(w.store, copy.id)).ok).toBe(true)
  expect((await copy.undo()).skipped).toEqual(['.env (left out of the export, as it may hold secrets)'])
  expect([w.read('a.txt'), w.read('.env')]).toEqual(['a\n', `KEY=${SECRET}\nB=1\n`])
})

test('a bundle holds the first and the newest versions of a file that changed often', async () => {
  const table = randomBytes(2e6).toString('hex').replace(/.{80}/g, '$&\n')
  const { w, exported, imported } = await played({ table }, ...Array(8).fill('echo row >> table'))
  expect((await exported()).match(/^\{"blob"/gm)).toHaveLength(5)
  const copy = await imported()
  await expect(copy.undo({ turn: 3 })).rejects.toThrow('its bundle left out this old version')
  await copy.undo({ after: 0 })
  expect(w.read('table') === table).toBe(true)
}, 60_000)
