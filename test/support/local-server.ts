import http from 'node:http'
import type { ScriptedModel } from '../../src/measure/testing/index.ts'
import { listen } from './proxy.ts'

/** A server that answers with `pages(body)` by path, and passes requests for replies on to `model`. */
export async function localServer(model: ScriptedModel, pages: (body) => Record<string, unknown>) {
  const asked: string[] = []
  const server = http.createServer(async (request, response) => {
    const { method, url, headers } = request
    if (url.endsWith('/chat/completions')) {
      const onward = http.request(model.url, { path: url, method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
      )
      return void request.pipe(onward)
    }
    asked.push(url)
    const body = Buffer.concat(await request.toArray()).toString()
    const page = pages(body ? JSON.parse(body) : {})[url.replace(/\?.*/, '')]
    response.writeHead(page ? 200 : 404).end(JSON.stringify(page))
  })
  return { ...(await listen(server)), asked }
}
