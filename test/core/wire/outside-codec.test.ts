import fs from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { builtInCodec } from '../../../src/core/wire/codecs.ts'
import { cliWorld } from '../../support/cli.ts'
import { world } from '../../support/world.ts'

const DOCS = fs.readFileSync(new URL('../../../docs/reference/plugins.md', import.meta.url), 'utf8')
const PLUGIN = /## Codecs[\s\S]*?```js\n([\s\S]*?)```/.exec(DOCS)[1]

test("the docs' codec carries a session, which can be rebuilt for as long as its plugin is configured", async () => {
  const bodies: string[] = []
  const server = createServer(async (request, response) => {
    bodies.push(Buffer.concat(await request.toArray()).toString())
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: At \n\ndata: ${request.url}\n\n`)
  })
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve))
  onTestFinished(() => void server.close())
  const { cli, root, home } = await cliWorld()
  const [path, baseUrl] = [`${root}/plain.mjs`, `http://127.0.0.1:${(server.address() as AddressInfo).port}`]
  const configure = (config: object) => fs.writeFileSync(`${home}/config.yml`, JSON.stringify(config))
  fs.writeFileSync(path, PLUGIN)
  configure({ model: 'own/m', plugins: [{ id: 'plain', path }], providers: { own: { protocol: 'plain', baseUrl } } })

  expect(await cli('run', 'Hello.')).toMatchObject({ code: 0, stdout: 'At /talk\n' })
  expect((await cli('request', 'last', '1')).stdout).toBe(bodies[0])
  expect((await cli('why', 'last', '1')).stdout).toContain('Hello.')
  for (const command of ['verify', 'replay', 'stats']) expect(await cli(command, 'last')).toMatchObject({ code: 0 })

  fs.writeFileSync(path, PLUGIN.replace("export const replay = 'pure'", ''))
  expect((await cli('replay', 'last')).stderr).toMatch(/no codec for the protocol "plain".*Not run.*plain/)
  configure({})
  for (const args of [
    ['verify', 'last'],
    ['why', 'last', '1'],
    ['repair', 'last'],
  ]) {
    expect(await cli(...args)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no codec for the protocol "plain".*--plugin/),
    })
    expect(await cli(...args, '--plugin', path)).toMatchObject({ code: 0 })
  }
}, 90_000)

test.each([
  [{}, '"core" has registered it already'],
  [{ protocol: 'own', revision: 0 }, 'its revision must be'],
  [{ protocol: 'own', decoder: undefined }, 'it needs the function decoder'],
])('a codec with %o is refused as its plugin loads', async (fields, fault) => {
  const apply = (ctx) => ctx.providers.registerCodec({ ...builtInCodec('anthropic'), ...fields })
  await expect((await world()).harness.load({ name: 'own', apply })).rejects.toThrow(fault)
})
