import dns from 'node:dns/promises'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import { text } from 'node:stream/consumers'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type { Agent } from '../../src/core/protocol/agent.ts'
import type { ApprovalAnswer, ApprovalRequest } from '../../src/core/protocol/tools.ts'
import {
  audit,
  exportSession,
  fork,
  type HarnessOptions,
  importSession,
  repair,
  replay,
  verify,
} from '../../src/index.ts'
import { openNetwork } from '../../src/machine/network/index.ts'
import { withProxy } from '../../src/machine/network/link.ts'
import { Names } from '../../src/machine/network/names.ts'
import { makeNamespace, type Namespace } from '../../src/machine/network/namespace.ts'
import { type Backend, probe } from '../../src/machine/sandbox/probe.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { listen, proxyServer } from '../support/proxy.ts'
import { world } from '../support/world.ts'

const portOf = ({ host }: { host: string }) => Number(host.split(':')[1])
const allowing = (...allow: string[]) => ({ rules: { allow } })

async function site(text = 'hello') {
  const asked: string[] = []
  const server = http.createServer((request, response) => {
    asked.push(`${request.headers.host}${request.url}`)
    request.resume().on('end', () => response.end(text))
  })
  server.on('upgrade', (_, socket) => {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n')
    socket.pipe(socket)
  })
  return { port: portOf(await listen(server)), asked }
}

/** It answers only once the client has closed its side. */
const SHOUT = `net.createServer({ allowHalfOpen: true }, (s) => {
  let text = ''; s.write('ready '); s.on('data', (d) => text += d).on('end', () => s.end(text.toUpperCase()))
})`

async function shout(host: string, port: number): Promise<string> {
  return (await net.connect(port, host).end('hi').toArray()).join('')
}

async function freePort(): Promise<number> {
  const server = net.createServer()
  const port = portOf(await listen(server))
  await once(server.close(), 'close')
  return port
}

/** A session in auto mode. No lookup leaves the test: a name that ends in `.corp.test` leads to the loopback, others nowhere. */
async function sandboxed(options: HarnessOptions = {}, answer?: (request: ApprovalRequest) => unknown) {
  const lookedUp: string[] = []
  const spy = vi.spyOn(dns, 'lookup').mockImplementation((async (name: string) => {
    lookedUp.push(name)
    return name.endsWith('.corp.test') ? [{ address: '127.0.0.1', family: 4 }] : []
  }) as never)
  onTestFinished(() => spy.mockRestore())
  const questions: ApprovalRequest[] = []
  const person = {
    name: 'person',
    apply: (ctx) =>
      ctx.on('approval/request', async (asked: ApprovalRequest) => {
        const request = (await asked.inFull?.()) ?? asked
        questions.push(request)
        return (await answer(request)) as ApprovalAnswer
      }),
  }
  const w = await world({ mode: 'auto', plugins: answer ? [person] : [], ...options })
  const opened = new Promise<Agent>((resolve) => w.harness.on('agent/opened', ({ agent }) => resolve(agent)))
  const agent = () => w.session().then(() => opened)
  let scripts = 0
  const script = (text: string, extension = 'sh') => {
    w.write(`${++scripts}.${extension}`, text)
    return `${extension === 'sh' ? 'sh' : process.execPath} ${scripts}.${extension}`
  }
  const sh = async (text: string, more = {}) => (await w.call('bash', { command: script(text), ...more })).content
  const node = async (text: string, more = {}) =>
    (await w.call('bash', { command: script(text, 'cjs'), ...more })).content
  return Object.assign(w, { agent, lookedUp, questions, script, sh, node })
}

/** A user's proxy that answers every plain request itself. */
async function behindProxy(password = '') {
  const { port, asked } = await site('from afar')
  return { asked, port, env: { HTTP_PROXY: `http://${password}127.0.0.1:${port}`, NO_PROXY: '127.0.0.1' } }
}

const says = (answer: string, feedback?: string) => () => ({ answer, feedback })

describeWith(BUBBLEWRAP, 'connections from the sandbox', () => {
  test("an allowed host is reached through the user's proxy, whose password stays outside", async () => {
    const [{ port }, proxy] = [await site(), await proxyServer()]
    const url = `http://ann:s3cret-word@${proxy.host}`
    const env = { HTTP_PROXY: url, HTTPS_PROXY: url, JAVA_FLAGS: `-Dp=${url}`, NO_PROXY: '127.0.0.1' }
    const w = await sandboxed({ env, ...allowing('fetch(a.test)') })
    const said = await w.sh(
      `curl -sS http://a.test:${port}/x; curl -sSp http://a.test:${port}/; env | grep -c s3cret; true`,
    )
    expect(said).toBe('hellohello0\n')
    expect(proxy.seen).toEqual([
      { method: 'GET', target: `http://a.test:${port}/x`, credentials: 'ann:s3cret-word' },
      { method: 'CONNECT', target: `a.test:${port}`, credentials: 'ann:s3cret-word' },
    ])
  })

  test('a client that ignores proxy variables is judged and served too', async () => {
    const { env, asked } = await behindProxy()
    const w = await sandboxed({ env, ...allowing('fetch(a.test)') })
    const said = await w.node(`(async () => {
      console.log(await (await fetch('http://a.test/x')).text(), (await fetch('http://b.test/')).status)
      await fetch('https://c.test/').catch(() => console.log('failed'))
    })()`)
    expect(said).toMatch(/^from afar 403\nfailed\n.*b\.test:80 was refused.*c\.test:443 was refused/s)
    expect(asked).toEqual(['a.testhttp://a.test/x'])
  })

  test("a client that names the user's proxy itself is judged all the same", async () => {
    const { env, asked, port } = await behindProxy()
    const w = await sandboxed({ env, ...allowing('fetch(a.test)', 'fetch(localhost)') })
    const said = await w.sh(`for host in a b; do curl -s -x 127.0.0.1:${port} http://$host.test/; done`)
    expect(said).toMatch(/^from afarThe connection to b\.test:80 was refused/)
    expect(asked).toHaveLength(1)
  })

  test('so is one that finds the proxy by its name', async () => {
    const w = await sandboxed({ env: { HTTPS_PROXY: 'http://proxy.test:3128' } })
    expect(await w.sh('curl -s -x proxy.test:3128 https://b.test/')).toMatch(
      /\[The connection to b\.test:443 was refused/,
    )
  })

  test('a name that comes to lead to a special address is refused, and then judged anew', async () => {
    const { port, asked } = await site()
    const w = await sandboxed(allowing('fetch(*)'))
    vi.mocked(dns.lookup).mockResolvedValueOnce([] as never)
    const said = await w.sh(`for try in 1 2; do curl -s http://a.corp.test:${port}/; done`)
    expect(said).toMatch(/now leads to 127\.0\.0\.1.*needs approval/s)
    expect(asked).toEqual([])
  })

  test('with nobody to ask it is refused, the model is told, and not even the name leaves', async () => {
    const { env, asked } = await behindProxy()
    const w = await sandboxed({ env })
    expect(await w.sh('curl -s http://a.test/ >/dev/null; true')).toMatch(/a\.test:80 was refused.*nobody/)
    expect([asked, w.lookedUp, (await w.session()).state.lastTurn.unanswered]).toEqual([[], [], 1])
  })

  test('a client with no way out fails at once, and the model learns why', async () => {
    const w = await sandboxed()
    const said = await w.node("require('net').connect(5432, 'db.test').on('error', (e) => console.log(e.code))")
    expect(said).toMatch(/^ECONNREFUSED\n.*looked up db\.test.*unsandboxed/s)
    expect(w.lookedUp).toEqual([])
  })

  test('many connections make one question, and its answer lasts for the session alone', async () => {
    const { env, asked } = await behindProxy()
    const w = await sandboxed({ env }, says('once'))
    await w.sh('for n in $(seq 20); do curl -s http://a.test/ & done; wait')
    expect(await w.sh('curl -s http://a.test/')).toBe('from afar')
    expect(asked).toHaveLength(21)
    expect(w.questions).toMatchObject([
      { lasts: true, grants: ['fetch(a.test)'], preview: { text: 'a.test:80\nfor the command: sh 1.sh' } },
    ])
    await w.reopen({ mode: 'auto' })
    await w.sh('curl -s http://a.test/')
    expect(w.questions).toHaveLength(2)
  })

  test('a rejection holds for the command, and its words reach the model', async () => {
    const w = await sandboxed({}, says('reject', 'Use the mirror.'))
    expect(await w.sh('curl -s https://a.test/; curl -s https://a.test/; true')).toContain('They said: Use the mirror.')
    expect(w.questions).toHaveLength(1)
  })

  test('a deny rule, and plan mode, refuse with no question and no lookup', async () => {
    const w = await sandboxed({ rules: { deny: ['fetch(*.test)'] } }, says('once'))
    expect(await w.sh('curl -s https://A.test./')).toContain('the deny rule fetch(*.test)')
    const agent = await w.agent()
    agent.setMode('plan')
    const intents = [{ action: 'fetch', resource: 'a.example', sandboxed: true }]
    const request = {
      name: 'connect',
      arguments: {},
      intents,
      text: '',
      scope: '',
      signal: new AbortController().signal,
    }
    expect(await agent.permit(request)).toMatchObject({ verdict: 'deny', by: { mode: 'plan' } })
    expect([w.questions, w.lookedUp]).toEqual([[], []])
  })

  test('a name that leads to a special address takes one question, which shows it, even in full mode', async () => {
    const { port } = await site()
    const w = await sandboxed({}, says('always'))
    const get = `curl -s http://mirror.corp.test:${port}/`
    expect(await w.sh(get)).toBe('hello')
    await w.reopen({ mode: 'auto' })
    expect(await w.sh(get)).toBe('hello')
    expect(w.questions).toMatchObject([{ reason: expect.stringContaining('leads to 127.0.0.1') }])
    await w.reopen({ mode: 'full', sandbox: 'on', plugins: [] })
    expect(await w.sh(`curl -s http://other.corp.test:${port}/`)).toContain('was refused')
  })

  test('a wildcard does not reach a special address, and a rule that names the host does', async () => {
    const { port, asked } = await site()
    const w = await sandboxed(allowing('fetch(*)', 'fetch(b.corp.test)'))
    await w.sh(`for host in a.corp.test b.corp.test localhost; do curl -s http://$host:${port}/; done`)
    expect(asked).toEqual([`b.corp.test:${port}/`])
  })

  test('a connection can be upgraded through the proxy', async () => {
    const { port } = await site()
    const w = await sandboxed(allowing('fetch(a.corp.test)'))
    const said = await w.node(`const { hostname: host, port } = new URL(process.env.HTTP_PROXY)
      require('http').get({ host, port, path: 'http://a.corp.test:${port}/', headers: { connection: 'upgrade', upgrade: 'echo' } })
        .on('upgrade', (_, socket) => socket.end('ping').pipe(process.stdout))`)
    expect(said).toBe('ping')
  })

  test("the wait for a person does not count against the command's timeout", async () => {
    const { env } = await behindProxy()
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true })
    onTestFinished(() => void vi.useRealTimers())
    const w = await sandboxed({ env }, () => {
      vi.advanceTimersByTime(60_000)
      return { answer: 'once' }
    })
    expect(await w.sh('curl -s http://a.test/', { timeout_ms: 30_000 })).toBe('from afar')
  })

  test('a question goes away when its command ends', async () => {
    const w = await sandboxed({}, ({ call }) => {
      w.write('asked', '')
      return once(call.signal, 'abort').then(() => undefined)
    })
    const said = await w.sh('curl -s https://a.test/ & until [ -e asked ]; do sleep 0.02; done')
    expect(said).toContain('a.test still waited')
    expect(await w.events('permit/decided')).toMatchObject([{ data: { verdict: 'undecided' } }])
  })

  test("a job's connection is asked about while the agent is idle, and is told at the next step", async () => {
    const w = await sandboxed({}, says('reject'))
    await w.sh('until [ -e go ]; do sleep 0.02; done; curl -s https://a.test/; sleep 60', { run_in_background: true })
    await w.sh('sleep 60', { run_in_background: true })
    w.write('go', '')
    await expect
      .poll(async () => JSON.stringify((await w.session()).state.inbox), { timeout: 10_000 })
      .toContain('a.test')
    expect(w.questions[0].preview.text).toBe('a.test:443\nfor the job: sh 1.sh')
    await w.run('And?')
    expect(w.model.requests.at(-1).body.toString()).toContain('a.test:443 was refused')
  })

  test('a session with connections is audited, and verifies, replays, forks, repairs and imports', async () => {
    const { env } = await behindProxy()
    const w = await sandboxed({ env, ...allowing('fetch(a.test)') }, says('reject'))
    await w.sh('curl -s http://a.test/; curl -s http://b.test/')
    const { id } = await w.session()
    await w.harness.close()
    expect((await audit(w.store, id)).slice(1)).toMatchObject([
      { name: 'connect', verdict: 'allow', by: { rule: 'fetch(a.test)' }, intents: [{ resource: 'a.test' }] },
      { name: 'connect', verdict: 'deny', by: { kind: 'person' }, approval: { answer: 'reject' } },
    ])
    const report = await replay(id, { home: w.home, cwd: w.cwd, config: w.model.config, env: {} })
    expect([report.divergence, report.checked.requests]).toEqual([undefined, 2])
    await fs.promises.writeFile(w.path('bundle'), exportSession(w.store, id))
    const copies = [{ id: await fork(w.store, id, {}) }, await importSession(w.store, w.path('bundle'), { cwd: w.cwd })]
    fs.appendFileSync(await w.store.locate(id), 'damage\ndamage\n')
    for (const copy of [...copies, await repair(w.store, id, w.cwd)]) {
      expect(await verify(w.store, copy.id)).toMatchObject({ ok: true })
      expect(await audit(w.store, copy.id)).toHaveLength(3)
    }
  })
})

describeWith(BUBBLEWRAP, 'servers', () => {
  test("a job's port is reached from both sides until the job ends", async () => {
    const [w, port] = [await sandboxed(), await freePort()]
    await w.node(`const net = require('net'); ${SHOUT}.listen(${port}, '127.0.0.1')`, { run_in_background: true })
    await expect.poll(() => shout('127.0.0.1', port), { timeout: 10_000 }).toBe('ready HI')
    expect(await w.node(`require('net').connect(${port}).end('in').pipe(process.stdout)`)).toBe('ready IN')
    await w.call('job', { action: 'kill', id: 1 })
    await expect(shout('127.0.0.1', port)).rejects.toThrow('ECONNREFUSED')
    expect(await w.events('permit/decided')).toEqual([])
  })

  test("a subagent's commands, and web_fetch, reach a job's server", async () => {
    const [w, port] = [await sandboxed(allowing('fetch(localhost)')), await freePort()]
    const url = `http://localhost:${port}/`
    await w.node(`require('http').createServer((_, r) => r.end('my app')).listen(${port})`, { run_in_background: true })
    await expect.poll(() => fetch(url).then(({ ok }) => ok), { timeout: 10_000 }).toBe(true)
    vi.mocked(dns.lookup).mockRestore()
    expect((await w.call('web_fetch', { url })).content).toContain('my app')
    const calling = (name: string, args: object) => ({ calls: [{ name, arguments: args }] })
    const command = w.script(`curl -s ${url} > got`)
    await w.run('Go.', [
      calling('subagent', { prompt: 'Look.' }),
      calling('bash', { command }),
      { text: 'Seen.' },
      { text: 'Done.' },
    ])
    expect(w.read('got')).toBe('my app')
  })

  test("the user's services are asked about port by port, also one that starts later", async () => {
    const w = await sandboxed({}, ({ preview }) => ({ answer: w.questions.length === 1 ? 'once' : 'reject', preview }))
    await w.sh('true')
    const shouter = net.createServer({ allowHalfOpen: true }, async (socket) => {
      socket.write('ready ')
      socket.on('data', (data) => socket.write(data.toString().toUpperCase())).on('end', () => socket.end())
    })
    const [port, other] = [portOf(await listen(shouter)), await site()]
    expect(await w.node(`require('net').connect(${port}).end('db').pipe(process.stdout)`)).toBe('ready DB')
    expect(await w.sh(`curl -s localhost:${other.port}`)).toContain(`localhost:${other.port} was refused`)
    expect([other.asked, w.questions.map(({ grants }) => grants)]).toEqual([
      [],
      [['fetch(localhost)'], ['fetch(localhost)']],
    ])
  })

  test('a port that the user has given up is free in the sandbox', async () => {
    const server = net.createServer()
    const [w, port] = [await sandboxed(), portOf(await listen(server))]
    await w.sh('true')
    await once(server.close(), 'close')
    expect(
      await w.node(`const s = require('net').createServer().listen(${port}, () => s.close(() => console.log('free')))`),
    ).toBe('free\n')
  })
})

for (const relay of ['the relay that this machine has', 'the relay in Node']) {
  describeWith(BUBBLEWRAP, relay, () => {
    async function namespace(): Promise<Namespace> {
      const backend = (await probe(process.env.PATH, [], false)) as Backend
      const made = await makeNamespace(relay.endsWith('Node') ? { ...backend, perl: undefined } : backend)
      if ('cause' in made) throw new Error(made.cause)
      onTestFinished(made.close)
      return made
    }

    test('makes servers and many connections at once, in its own network', async () => {
      const [{ listen, connect }, port] = [await namespace(), await freePort()]
      const server = await listen('127.0.0.1', port)
      onTestFinished(() => void server.close())
      server.on('connection', (socket) => socket.end('inside'))
      const hosts = Array(10).fill(['127.0.0.1', 'localhost', '0.0.0.0']).flat()
      const said = await Promise.all(hosts.map(async (host) => text(await connect(host, port))))
      expect(said).toEqual(hosts.map(() => 'inside'))
      await expect(shout('127.0.0.1', port)).rejects.toThrow('ECONNREFUSED')
    })

    test('names the cause of a failure, and goes on', async () => {
      const { listen, connect, bindUdp } = await namespace()
      await expect(connect('127.0.0.1', 80)).rejects.toThrow('ECONNREFUSED')
      const server = await listen('127.0.0.1', 80)
      await expect(listen('127.0.0.1', 80)).rejects.toThrow('EADDRINUSE')
      const datagrams = await bindUdp('127.0.0.1', 53)
      datagrams.send('ping', 53, '127.0.0.1')
      expect(`${(await once(datagrams, 'message'))[0]}`).toBe('ping')
      for (const each of [server, datagrams]) each.close()
    })
  })
}

describe('without namespaces', () => {
  test('each command has a proxy on the loopback, for as long as it runs', async () => {
    const { env, asked } = await behindProxy()
    const w = await sandboxed(allowing('fetch(a.test)'))
    const network = openNetwork({ kind: 'seatbelt', program: '' }, env, w.root)
    onTestFinished(() => network.close())
    const link = await network.join({ agent: await w.agent(), isJob: false })
    const status = async (path: string) => {
      const [reply] = await once(http.get({ host: '127.0.0.1', port: link.proxyPort, path, agent: false }), 'response')
      return reply.resume().statusCode
    }
    const paths = ['http://a.test/', 'http://b.test/', 'http://localhost:1/', '/', 'http://a*.test/']
    expect(await Promise.all(paths.map(status))).toEqual([200, 403, 403, 400, 400])
    expect([asked.length, link.env({}).HTTPS_PROXY]).toEqual([1, `http://127.0.0.1:${link.proxyPort}`])
    expect(link.leave()).toContain('b.test:80 was refused')
    await expect(status('http://a.test/')).rejects.toThrow('ECONNREFUSED')
  })
})

test("an application's own variables are not taken for the proxy's", () => {
  const own = { GOPROXY: 'direct', TRUST_PROXY: '1', PROXY: 'x' }
  expect(withProxy({ ...own, npm_config_https_proxy: 'http://u:p@h', ALL_PROXY: 'socks://h' }, undefined)).toEqual(own)
})

test('a query that is cut short gets no answer, and a name keeps its address', () => {
  const names = new Names()
  const query = Buffer.from('00010100000100000000000001410474657374000001' + '0001', 'hex')
  for (let size = 0; size < query.length; size++) expect(names.answer(query.subarray(0, size))).toBeUndefined()
  const { address } = names.answer(query)
  expect([names.answer(query).address, names.nameAt(address)]).toEqual([address, 'a.test'])
})
