// The fixture is `pg_dump --inserts` of a batch that version 0.1 ran until its worker was killed. Each task notes its prompt in a file.
import { readFileSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { verify } from 'reprise-harness'
import { expect, test } from 'vitest'
import { Database } from '../dist/postgres/database.js'
import { calling, describeFleet, fleet } from './world.ts'

const DUMP = gunzipSync(readFileSync(new URL('database-0.1.sql.gz', import.meta.url))).toString()
const [BATCH, BASE] = ['0bf2a7fe675e', 'c732af1da49f4617e9ea690c3d50b9b47ba1a5fa']
const STATES = ['completed', 'failed', 'parked', 'running', 'queued']

describeFleet('a database of version 0.1', () => {
  test('opens whole, and its tasks go on in their own workspaces', async () => {
    const f = await fleet((prompt, { length }) =>
      length === 0 ? calling('bash', { command: `echo ${prompt} >> notes.txt` }) : { text: 'Done.' },
    )
    // What the model was sent stays as it was, so that the logs still verify.
    const moved = DUMP.replace(/(?<!The workspace is )\/tmp\/fleet-0\.1-\w+/g, f.root)
      .replaceAll(`${f.root}/repository`, f.cwd)
      .replaceAll(BASE, f.git('rev-parse', 'HEAD').trim())
    const db = new Database(f.url)
    await db.query(`DROP SCHEMA reprise CASCADE; ${moved}`).finally(() => db.close())
    for (const [at, state] of STATES.slice(0, 4).entries()) {
      const workspace = `../volume/${BATCH}-${at + 1}/1000001`
      f.git('clone', '-q', '--bare', '.', `${workspace}.git`)
      f.git('clone', '-q', '--shared', `${workspace}.git`, workspace)
      if (state !== 'parked') f.write(`${workspace}/notes.txt`, `${state}\n`)
    }

    expect(await f.ok('status')).toMatch(/-3 +asks +write.*-2 +failed +QUOTA.*Stranded: 3 tasks/s)
    const before = await f.results()
    expect(before.map(({ outcome }) => outcome)).toEqual(STATES)
    await f.worker()
    expect(await f.ok('retry')).toContain('3 stranded, 1 that had ended')
    await f.reach('completed', 'completed', 'parked', 'completed', 'completed')
    await f.ok('approve', '--yes')
    await f.reach(...STATES.map(() => 'completed'))

    const after = await f.results()
    expect(after[0]).toEqual(before[0])
    expect(after.map(({ patch }) => patch.match(/^\+\w+$/gm))).toEqual(STATES.map((state) => [`+${state}`]))
    for (const { id } of after) expect(await verify(f.store, id)).toMatchObject({ ok: true })
    expect(f.model.requests).toHaveLength(5)
    const spent = after.reduce((sum, { cost }) => sum + cost, 0)
    expect(JSON.parse(await f.ok('status', '--json')).spent).toBeCloseTo(spent, 9)
  })
})
