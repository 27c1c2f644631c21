import { describe, expect, test } from 'vitest'
import { everything, everythingOverHttp, filesystem, mcpWorld } from '../support/mcp.ts'
import { until } from '../support/processes.ts'

const SUM = ['mcp__e__get-sum', { a: 2, b: 3 }] as [string, object]
const LONG = 'mcp__e__trigger-long-running-operation'

describe.each(['stdio', 'http'])('the reference servers, with everything over %s', (transport) => {
  async function start(deferred: boolean, options = {}) {
    const e = transport === 'http' ? (await everythingOverHttp()).config : everything
    const patient = { deferred, startupMs: 60_000 }
    const w = await mcpWorld({ e: { ...e, ...patient }, f: { ...filesystem, ...patient } }, options)
    w.write('note', 'quince')
    return w
  }

  test('give text, images, resources and progress natively', async () => {
    const w = await start(false)
    const [sum, image, resource, links, , note] = await w.calls(
      SUM,
      ['mcp__e__get-tiny-image', {}],
      ['mcp__e__get-resource-reference', {}],
      ['mcp__e__get-resource-links', { count: 1 }],
      [LONG, { duration: 0.2, steps: 2 }],
      ['mcp__f__read_text_file', { path: w.path('note') }],
    )
    expect(sum.content).toContain('is 5')
    expect(image.images).toMatchObject([{ mediaType: 'image/png' }])
    for (const { content } of [resource, links]) expect(content).toContain('[Resource demo://')
    expect(w.live).toContainEqual(expect.objectContaining({ type: 'progress', text: '1/2\n' }))
    expect(note.content).toBe('quince')
    expect(w.warnings).toEqual([])
  })

  test('work deferred', async () => {
    const w = await start(true)
    const sum = { name: SUM[0], arguments: SUM[1] }
    const read = { name: 'mcp__f__read_text_file', arguments: { path: w.path('note') } }
    expect((await w.call('call_tool', sum)).isError).toBe(true)
    await w.calls(['find_tools', { query: sum.name }], ['find_tools', { query: read.name }])
    expect((await w.call('call_tool', sum)).content).toContain('is 5')
    expect((await w.call('call_tool', read)).content).toBe('quince')
  })

  test('give typed values to a program', async () => {
    const w = await start(false, { tools: 'code' })
    const code = `
      const weather = await tools['mcp__e__get-structured-content']({ location: 'Chicago' })
      const note = await tools.mcp__f__read_text_file({ path: ${JSON.stringify(w.path('note'))} })
      return [typeof weather.temperature, note.content, await tools.mcp__e__echo({ message: 'hi' })].join()`
    await w.call('run_code', { code })
    expect((await w.events('tool/result')).at(-1).data.content).toContain('number,quince,Echo: hi')
  })
})

test('an HTTP server that dies in mid-call fails that call, and the next reconnects', async () => {
  const server = await everythingOverHttp()
  const w = await mcpWorld({ e: { ...server.config, deferred: false } })
  const call = w.call(LONG, { duration: 60, steps: 600 })
  await until(() => w.live.some(({ type }) => type === 'progress'))
  await server.kill()
  expect((await call).code).toBe('MCP_DISCONNECTED')
  await everythingOverHttp(server.port)
  expect((await w.call(...SUM)).content).toContain('is 5')
})

test('the older SSE transport works', async () => {
  const w = await mcpWorld({ e: { ...(await everythingOverHttp(0, 'sse')).config, deferred: false } })
  expect((await w.call(...SUM)).content).toContain('is 5')
})
