import { statSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { scriptedModel } from '../../../src/measure/testing/index.ts'
import { localServer } from '../../support/local-server.ts'
import { describeWith, TMUX } from '../../support/programs.ts'
import { ARMED, tui } from '../../support/tui.ts'

describeWith(TMUX, 'starting the terminal UI', () => {
  test('a first run checks a hidden key, asks again for a wrong one, and then sends the prompt', async () => {
    const t = await tui()
    const key = 'sk-right-0123456789abcdef'
    const model = await scriptedModel(() => ({ text: 'Hello there.' }), { apiKey: key })
    onTestFinished(() => model.close())
    Object.assign(t.env, { DEEPSEEK_API_KEY: undefined, DEEPSEEK_BASE_URL: model.url })
    t.open('reprise "say hello"')
    await t.sees('❯ deepseek')
    t.keys('Enter')
    await t.sees('Paste the key for deepseek')
    t.send('sk-wrong-0123456789abcdef')
    await t.sees('The key was not stored')
    t.paste(key)
    await t.sees('•'.repeat(key.length))
    t.keys('Enter')
    await t.sees('Hello there.')
    expect(t.all()).not.toContain('0123456789abcdef')
    expect(t.read('../home/credentials.json')).toContain(key)
    expect(statSync(`${t.home}/credentials.json`).mode & 0o777).toBe(0o600)
  })

  test('a first run offers the models of a local server, and uses the one that is chosen', async () => {
    const t = await tui()
    const { host } = await localServer(t.model, () => ({ '/api/tags': { models: [{ name: 'qwen3:8b' }] } }))
    Object.assign(t.env, { DEEPSEEK_API_KEY: undefined, OLLAMA_HOST: host })
    t.model.push({ text: 'Hello there.' })
    t.open('reprise "say hello"')
    await t.sees('❯ ollama/qwen3:8b')
    t.keys('Enter')
    await t.sees('Hello there.')
    expect(t.model.requests[0].json.model).toBe('qwen3:8b')
  })

  test('a first run can take the demo', async () => {
    const t = await tui()
    t.env.DEEPSEEK_API_KEY = undefined
    t.open('reprise')
    await t.sees('Choose a provider')
    t.send('demo')
    await t.until(() => expect(t.all()).toContain('Reprise demo.'))
    await t.exits(0)
  })

  test('an unknown model is asked for again', async () => {
    const t = await tui()
    t.open('reprise -m nonsense')
    await t.sees('Choose a model')
    t.send('deepseek/my-own')
    await t.sees('deepseek/my-own · auto')
  })

  test("a project's config is shown, and applies only once it is trusted", async () => {
    const t = await tui()
    t.write('.reprise/config.yml', 'permissions: { mode: full }\n')
    t.open('reprise')
    await t.sees(ARMED)
    expect(t.screen()).toMatch(/Decide what the agent may do without asking.*mode: full/s)
    t.keys('Enter')
    await t.sees(/not\s+trusted.* · auto/s)

    t.open('reprise')
    await t.sees(ARMED)
    t.keys('y')
    await t.sees(' · full')
    await t.launch()
    expect(t.all()).not.toContain('Trust this project?')
  })

  test('it shows what was loaded, and keeps what was on the terminal', async () => {
    const t = await tui()
    t.write('AGENTS.md', 'Be brief.\n')
    t.write('.agents/skills/tidy/SKILL.md', '---\nname: tidy\ndescription: Tidies up\n---\nTidy.\n')
    t.open('seq 100; printf unfinished; reprise --sandbox off')
    await t.ready()
    expect(t.all()).toMatch(/^1\n2\n.*100\nunfinished\s+Reprise .*Instructions +AGENTS.md\nSkills +tidy\nSandbox +off/s)
  })

  test('what is typed while a slow plugin loads is kept', async () => {
    const t = await tui()
    const wait = "while (!existsSync('go')) await new Promise((resolve) => setTimeout(resolve, 20))"
    t.write(
      'slow.mjs',
      `import { existsSync } from 'node:fs'\nexport const name = 'slow'\nexport async function apply() { ${wait} }`,
    )
    t.model.push({ text: 'Got it.' })
    t.open('reprise --plugin slow.mjs')
    await t.sees('Starting…')
    t.send('first thing')
    t.type('a draft')
    await t.sees(/Queued: +first thing.*› a draft/s)
    t.write('go', '')
    await t.sees(/Got it\..*› a draft/s)
  })

  test.each([
    ['reprise sesions', 'is not a command'],
    ['reprise --patch missing.yml', 'CONFIG_INVALID'],
  ])('%s fails as it does without a terminal', async (line, text) => {
    const t = await tui()
    t.open(line)
    await t.exits(2)
    expect(t.all()).toContain(text)
  })

  test.each(['reprise "say hi" | cat', 'TERM=dumb reprise "say hi"'])('%s runs one turn and ends', async (line) => {
    const t = await tui()
    t.model.push({ text: 'Hi.' })
    t.open(line)
    await t.exits(0)
    expect(t.all()).toContain('Hi.')
  })
})
