import http from 'node:http'
import { expect, test } from 'vitest'
import { PRESETS } from '../../../src/core/wire/presets.ts'
import { listen } from '../../support/proxy.ts'
import { world } from '../../support/world.ts'

const hosted = Object.entries(PRESETS).filter(([, { defaultModel }]) => defaultModel)

test.each(hosted)('the first request to the default model of %s is under 8,000 bytes', async (provider, preset) => {
  const bodies: Buffer[] = []
  const { host } = await listen(
    http.createServer(async (request, response) => {
      if (request.method === 'POST') bodies.push(Buffer.concat(await request.toArray()))
      response.writeHead(401).end()
    }),
  )
  const w = await world({
    mode: undefined,
    model: `${provider}/${preset.defaultModel}`,
    env: { [preset.baseUrlEnv]: `http://${host}/v1`, [preset.apiKeyEnv]: 'made-up-key-0123456789' },
  })
  await (await w.session()).run('Hello.')
  // The temporary folder's name differs between systems, and this is the length of a usual one.
  const body = `${bodies[0]}`.replaceAll(w.cwd, '/home/someone/projects/some-project')
  expect(body).toContain('"bash"')
  expect(Buffer.byteLength(body)).toBeLessThan(8000)
})
