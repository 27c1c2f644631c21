import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { cliWorld } from '../../support/cli.ts'

it('lists the models that are set up, offline, whatever an unused variable holds', async () => {
  const w = await cliWorld()
  w.env.OPENAI_BASE_URL = 'nonsense'
  mkdirSync(w.home, { recursive: true })
  writeFileSync(join(w.home, 'config.yml'), 'providers: { ollama: { models: { gpt-5: { contextWindow: 4096 } } } }')
  const { code, stdout } = await w.cli('models')
  expect(code).toBe(0)
  expect(stdout).toMatch(/^\* deepseek\/deepseek-flash +1,000,000 +\$0\.\d+/m)
  expect(stdout).toMatch(/^ {2}ollama\/gpt-5 +4,096 +unknown +unknown +unknown$/m)
  expect(stdout).not.toContain('openai/')
  expect((await w.cli('config')).code).toBe(0)
  expect(w.model.requests).toEqual([])
})

it("filters every preset's chat models with --all", async () => {
  const w = await cliWorld()
  const ids = JSON.parse((await w.cli('models', 'OpenAI/', '--all', '--json')).stdout).map(({ id }) => id)
  expect(ids).toContain('openai/gpt-5')
  expect(ids.filter((id) => !id.includes('openai/') || /embedding|whisper|tts/.test(id))).toEqual([])
  expect((await w.cli('models', 'gpt-5')).stderr).toContain('--all')
})
