import { request } from 'node:http'
import { expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { workbench } from '../../support/workbench.ts'

/** `fetch` will not send a `Host` of our choosing. */
const statusOf = (url: string, headers = {}, method = 'GET') =>
  new Promise((resolve, reject) =>
    request(url, { headers, method }, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end(),
  )

test('the API needs the token or its cookie, and takes no foreign host or origin', async () => {
  const w = await workbench()
  const list = `${w.origin}/api/sessions`
  const authorization = `Bearer ${w.token}`
  const exchanged = await fetch(w.url, { redirect: 'manual' })
  expect([exchanged.status, exchanged.headers.get('location')]).toEqual([303, '/'])
  expect(exchanged.headers.get('set-cookie')).toMatch(/HttpOnly.*SameSite=Strict/)
  const [cookie] = exchanged.headers.get('set-cookie').split(';')
  const { port } = new URL(w.url)
  const cases = [
    [200, { authorization }],
    [200, { cookie }],
    [200, { cookie, origin: w.origin }],
    [200, { authorization, host: `localhost:${port}` }],
    [401, {}],
    [401, { authorization: 'Bearer wrong' }],
    [401, { authorization: `Bearer ${cookie.split('=')[1]}` }],
    [401, { cookie: `${cookie}x` }],
    [403, { authorization, host: `example.test:${port}` }],
    [403, { authorization, host: '127.0.0.1:1' }],
    [403, { cookie, origin: 'http://example.test' }],
    [403, { cookie, origin: 'http://127.0.0.1:1' }],
    [403, { cookie, origin: 'null' }],
    [403, { cookie, 'sec-fetch-site': 'same-site' }],
  ]
  for (const [status, headers] of cases) expect(await statusOf(list, headers), JSON.stringify(headers)).toBe(status)
  for (const path of [`/api/sessions?token=${w.token}`, '/%61pi/sessions', '/api', '/api/nothing'])
    expect(await statusOf(w.origin + path), path).toBe(401)
  expect(await statusOf(list, {}, 'POST')).toBe(401)
  expect(await statusOf(w.origin, { host: 'example.test' })).toBe(403)
  expect((await fetch(`${w.origin}/?token=wrong`, { redirect: 'manual' })).headers.get('set-cookie')).toBeNull()
})

test('the page comes under a strict policy, and only the files of the client are served', async () => {
  const w = await workbench()
  const page = await fetch(w.origin)
  expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none'.*img-src 'self' blob:;/)
  const [, script] = /src="([^"]+)"/.exec(await page.text())
  expect((await fetch(w.origin + script)).headers.get('content-type')).toContain('javascript')
  for (const path of ['/..%2findex.js', '/index.js', '/%2e%2e/index.js'])
    expect(await statusOf(w.origin + path)).toBe(404)
})

test('the browser is given a token that works once', async () => {
  const w = await cliWorld()
  const opener = '#!/bin/sh\necho "$1 $DEEPSEEK_API_KEY" > "$HOME/draft"; mv "$HOME/draft" "$HOME/opened"'
  for (const name of ['xdg-open', 'open', 'wslview']) w.write(`../bin/${name}`, opener, 0o755)
  w.env.PATH = `${w.root}/bin:${w.env.PATH}`
  w.start(['web'])
  await expect.poll(() => w.exists('../opened'), { timeout: 20_000 }).toBe(true)
  const [url, key] = w.read('../opened').split(' ')
  const cookieFrom = async () => (await fetch(url, { redirect: 'manual' })).headers.get('set-cookie')
  expect([await cookieFrom(), await cookieFrom(), key.trim()]).toEqual([expect.any(String), null, ''])
})

test('a browser gets no cookie, and only the stream takes the token in its URL', async () => {
  const w = await workbench()
  for (const headers of [{ 'sec-fetch-dest': 'document' }, { 'upgrade-insecure-requests': '1' }]) {
    const page = await fetch(w.url, { headers, redirect: 'manual' })
    expect([page.status, page.headers.get('set-cookie')]).toEqual([200, null])
  }
  const stream = `${w.origin}/api/sessions/nothing/events?token=`
  expect([await statusOf(stream + w.token), await statusOf(`${stream}wrong`)]).toEqual([404, 401])
  expect(await statusOf(`${w.origin}/api/token`, { authorization: 'Bearer wrong' }, 'POST')).toBe(401)
})

test('a chunked body under the limit is read whole', async () => {
  const w = await workbench()
  const body = new Blob(['{"mode":', '"plan"}']).stream()
  const response = await w.send('/sessions', { method: 'POST', body, duplex: 'half' })
  expect([response.status, (await response.json()).mode]).toEqual([201, 'plan'])
})

test('bad input is refused with its cause, and the server goes on', async () => {
  const w = await workbench()
  const { id } = await w.api('/sessions', {})
  const refusal = async (path, body, more = {}) => {
    const response = await w.send(path, body === undefined ? {} : { method: 'POST', body, ...more })
    return `${response.status} ${(await response.json()).error.message}`
  }
  const messages = `/sessions/${id}/messages`
  const image = { blob: '0'.repeat(64), mediaType: 'image/png' }
  expect(await refusal(messages, '{')).toMatch(/^400 .*not JSON/)
  expect(await refusal(messages, '{"text":1}')).toMatch(/^400 body\.text/)
  expect(await refusal(messages, '{"text":" "}')).toMatch(/^400 .*empty/)
  expect(await refusal(messages, JSON.stringify({ text: 'See.', images: [image] }))).toMatch(/^404/)
  expect(await refusal(`/sessions/${id}/images`, '<svg/>')).toMatch(/^400 .*not a PNG/)
  expect(await refusal(`/sessions/${id}/answer`, '{"prompt":1,"answer":"once"}')).toMatch(/^409/)
  expect(await refusal('/sessions', '{"cwd":"/no/such/folder"}')).toMatch(/^400/)
  expect(await refusal('/sessions/nothing/events')).toMatch(/^404 .*names no session/)
  expect(await refusal(`/sessions/${id}/log?from=x`)).toMatch(/^400 from/)
  const large = JSON.stringify({ text: 'x'.repeat(8 << 20) })
  expect(await refusal(messages, large)).toMatch(/^413 .*8 MB/)
  expect(await refusal(messages, new Blob([large]).stream(), { duplex: 'half' })).toMatch(/^413/)
  expect(await w.api('/sessions')).toEqual([])
  const taken = await w.cli('web', '--no-open', '--port', new URL(w.url).port)
  expect([taken.code, taken.stderr]).toEqual([2, expect.stringContaining('EADDRINUSE')])
})
