import fs from 'node:fs'
import path from 'node:path'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { cliWorld } from '../../support/cli.ts'

test("add and remove edit the home's config, whose secrets config never prints", async () => {
  const w = await cliWorld()
  const own = () => fs.readFileSync(path.join(w.home, 'config.yml'), 'utf8')
  await w.cli('mcp', 'add', 'a', '--env', 'K=hush=1', '--deferred', '--', 'true', '--json', '1')
  await w.cli('mcp', 'add', 'b', w.model.url, '--header', 'X-Key: hush:2')
  expect(parse(own()).mcpServers).toEqual({
    a: { command: 'true', args: ['--json', '1'], env: { K: 'hush=1' }, deferred: true },
    b: { type: 'http', url: w.model.url, headers: { 'X-Key': 'hush:2' } },
  })
  expect(await w.cli('config')).toMatchObject({ code: 0, stdout: expect.not.stringContaining('hush') })
  expect((await w.cli('mcp', 'add', 'a', '--', 'other')).code).toBe(2)
  await w.cli('mcp', 'remove', 'a')
  await w.cli('mcp', 'remove', 'b')
  expect(own()).toBe('mcpServers:\n')
  expect((await w.cli('mcp', 'remove', 'a')).code).toBe(2)
})

test("a project's server is listed, but not started, until it is trusted", async () => {
  const w = await cliWorld()
  await w.cli('-C', '.', 'mcp', 'add', 'a', '--project', '--', 'touch', 'started')
  const states = async () => JSON.parse((await w.cli('mcp', 'list', '--json')).stdout).map(({ state }) => state)
  expect(await states()).toEqual(['untrusted'])
  expect(w.exists('started')).toBe(false)
  expect((await w.cli('trust')).stdout).toContain('command: touch')
  expect(await states()).toEqual([expect.not.stringMatching('untrusted')])
  await w.cli('mcp', 'remove', 'a')
  expect(JSON.parse(w.read('.mcp.json'))).toEqual({ mcpServers: {} })
})
