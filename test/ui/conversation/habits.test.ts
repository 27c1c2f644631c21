import { expect, test } from 'vitest'
import { findSession } from '../../../src/history/lookup.ts'
import { replay, stats, verify } from '../../../src/index.ts'
import { listGrants, saveGrant } from '../../../src/plugins/permissions/grants.ts'
import { calling, held, talk, writing } from '../../support/conversation.ts'

const DONE = { text: 'Done.' }
const lastSent = (t) => JSON.stringify(t.model.requests.at(-1).json.messages)

test('/init has the model write AGENTS.md, with the wishes of the person', async () => {
  const t = await talk()
  await t.say('/init in French', writing('AGENTS.md', 'Bonjour.\n'), DONE)
  expect(lastSent(t)).toMatch(/improve this project's AGENTS.md.*in French/)
  expect(t.read('AGENTS.md')).toBe('Bonjour.\n')
})

test.each(['init', 'permissions', 'rename', 'btw'])("a person's own /%s outranks ours", async (name) => {
  const t = await talk({}, (place) => place.write(`../home/commands/${name}.md`, 'My own $ARGUMENTS.'))
  await t.say(`/${name} way`, DONE)
  expect(lastSent(t)).toContain('My own way.')
  expect(t.c.commands.filter((each) => each.name === name)).toHaveLength(1)
  expect(t.c.transcript.notices).toEqual([])
})

test('/permissions shows the mode, the rules with their sources, and grants, and revokes one', async () => {
  const t = await talk({}, (place) => place.write('../home/config.yml', 'permissions:\n  deny: ["bash(rm *)"]\n'))
  for (const rule of ['bash(npm test *)', 'bash(make)']) saveGrant(t.home, { rule, workspace: t.cwd, time: 1 })
  const [{ rows }] = await t.say('/permissions')
  expect(rows.map(([kind, what]) => `${kind} ${what}`)).toEqual([
    'mode full',
    'deny bash(rm *)',
    'grant bash(make)',
    'grant bash(npm test *)',
  ])
  expect(rows[1][2]).toContain('config.yml')
  await expect(t.c.submit('/permissions revoke bash(rm *)')).rejects.toThrow('no grant')
  await t.say((await t.say('/permissions revoke'))[0].choices[1].command)
  expect(listGrants(t.home, t.cwd)).toMatchObject([{ rule: 'bash(make)' }])
})

test('a name is listed, resumes its session, and belongs to no other', async () => {
  const t = await talk()
  const { id } = t.c.status
  await t.say('/rename first try')
  await t.say('Hi.', DONE)
  await t.say('/rename "Login bug"')
  await t.say('/fork')
  expect((await t.store.list()).map(({ title }) => title).sort()).toEqual(['Hi.', 'Login bug'])
  for (const name of ['login BUG', 'last', id, '', 'x'.repeat(81)])
    await expect(t.c.submit(`/rename ${name}`), name).rejects.toMatchObject({ code: 'USAGE' })
  // A name outranks the start of an id.
  await t.say(`/rename ${id.slice(0, 4)}`)
  expect(await findSession(t.store, id.slice(0, 4), t.cwd)).toBe(t.c.status.id)
  await t.say('/resume login bug')
  expect(t.c.status.id).toBe(id)
  expect(await findSession(t.store, 'Login bug', t.root)).toBe(id)
})

test('/btw is answered during a reply, during a call and at rest, and only the log keeps it', async () => {
  const t = await talk()
  const { id } = t.c.status
  async function ask(n) {
    t.model.push({ text: `Aside ${n}.`, usage: { input: 1000 + n, output: n } })
    expect((await t.c.submit(`/btw why ${n}?`))[0].text).toContain(`Aside ${n}.`)
    expect(lastSent(t)).toMatch(new RegExp(`Begin.*why ${n}`))
  }
  await expect(t.c.submit('/btw why?')).rejects.toThrow('no conversation')
  const { reply, release } = held('Thinking')
  t.model.push(reply)
  await t.c.submit('Begin.')
  await t.until(() => expect(t.lines()).toContain('text: Thinking'))
  await ask(1)
  release()
  await t.rest()
  t.model.push(calling('bash', { command: 'until [ -e go ]; do sleep 0.05; done' }))
  await t.c.submit('Wait.')
  await t.until(() => expect(t.c.transcript.entries.at(-1).status).toBe('running'))
  await ask(2)
  t.model.push({ ...DONE, usage: { input: 7, output: 7 } })
  t.write('go', '')
  await t.rest()
  await ask(3)
  await t.say('Next.', DONE)
  expect(lastSent(t)).not.toMatch(/why \d|Aside/)
  expect((await t.reread()).entries).toEqual(t.c.transcript.entries)
  expect(t.lines().filter((line) => line.startsWith('text'))).toEqual(['text: Thinking', 'text: Done.', 'text: Done.'])
  const { requests } = await stats(t.store, id)
  expect(requests.flatMap(({ purpose, usage }) => (purpose ? usage.input : []))).toEqual([1001, 1002, 1003])
  expect(
    t.c.transcript.tally.spends.filter(({ usage }) => usage.output <= 3 && usage.input > 1000).length,
  ).toBeGreaterThanOrEqual(3)
  expect(await verify(t.store, id)).toMatchObject({ ok: true })
  const options = { home: t.home, cwd: t.cwd, env: { PATH: process.env.PATH, HOME: t.root }, config: t.model.config }
  expect((await replay(id, options)).divergence).toBeUndefined()
})

test('a /btw that fails or is stopped leaves the conversation as it was', async () => {
  const t = await talk()
  await t.say('Begin.', DONE)
  t.model.push(calling('bash', { command: 'touch made' }), held('Well').reply)
  await expect(t.c.submit('/btw make it')).rejects.toThrow('called a tool')
  const asked = t.c.submit('/btw why?')
  await t.until(() => expect(t.model.requests).toHaveLength(3))
  t.c.stop()
  expect((await asked)[0].text).toContain('stopped')
  await t.say('Next.', DONE)
  expect([t.exists('made'), t.lines()]).toEqual([false, ['user: Begin.', 'text: Done.', 'user: Next.', 'text: Done.']])
  expect(await verify(t.store, t.c.status.id)).toMatchObject({ ok: true })
})

const SERVE = calling('bash', { command: 'sleep 600', run_in_background: true })

test('/reload keeps a job running, and takes up rules, commands, skills and the secrets of servers', async () => {
  const t = await talk()
  await t.say('Serve.', SERVE, DONE)
  t.write('../home/config.yml', 'permissions:\n  deny: ["bash(touch"]\n')
  await expect(t.c.submit('/reload')).rejects.toMatchObject({ code: 'CONFIG_INVALID' })
  const token = 'q8Zr2LmV7xKp4Tn9Wc3Hd6Ys'
  const server = `mcpServers:\n  shop: { command: "false", env: { SHOP_TOKEN: ${token} } }\n`
  t.write('../home/config.yml', `permissions:\n  deny: ["bash(touch *)"]\n${server}`)
  t.write('../home/commands/greet.md', 'Hello.')
  t.write('.agents/skills/ship/SKILL.md', '---\nname: ship\ndescription: Ships it.\n---\nShip.')
  expect(await t.say('/reload')).toHaveLength(1)
  expect(t.c.commands.map(({ name }) => name)).toEqual(expect.arrayContaining(['greet', 'ship']))
  expect(JSON.stringify(await t.say('/mcp'))).toContain('shop')
  t.write('note.txt', `it is ${token}`)
  await t.say('Go.', calling('bash', { command: 'touch made' }), calling('bash', { command: 'cat note.txt' }), DONE)
  expect(t.exists('made')).toBe(false)
  expect(lastSent(t)).toContain('it is ')
  expect(lastSent(t)).not.toContain(token)
  expect(t.c.status.jobs).toEqual([{ id: 1, label: 'sleep 600' }])

  t.write('../home/config.yml', 'sandbox:\n  network: true\n')
  expect((await t.say('/reload'))[1].text).toContain('The change to sandbox is not in force')
  expect(t.c.status.jobs).toHaveLength(1)
})

test('/reload with a job running drops the warning about a config that has been mended', async () => {
  const t = await talk()
  await t.say('Go.', calling('bash', { command: 'sleep 600', background: true }), DONE)
  t.write('../home/config.yml', 'sandbox: 5\n')
  await t.say('On.', DONE)
  const warnings = () => t.c.transcript.notices.map(({ text }) => text).join()
  expect(warnings()).toContain('sandbox does not fit')
  t.write('../home/config.yml', '{}\n')
  await t.say('/reload')
  expect([warnings(), t.c.status.jobs.length]).toEqual([expect.not.stringContaining('does not fit'), 1])
})

test('/login keeps a job running, and its key is used at once', async () => {
  const t = await talk()
  await t.say('Serve.', SERVE, DONE)
  t.model.push({ text: 'OK' })
  expect(await t.c.logIn('scripted', 'made-up-key-0123456789')).toHaveLength(1)
  await t.say('Again.', DONE)
  expect(t.model.requests.at(-1).headers.authorization).toBe('Bearer made-up-key-0123456789')
  expect(t.c.status.jobs).toHaveLength(1)
})
