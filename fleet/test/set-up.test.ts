import { execFileSync } from 'node:child_process'
import { hash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { calling, describeFleet, fleet, servers, until } from './world.ts'

const TOKEN = 'plainwords'
const bash = (command: string) => calling('bash', { command })

/** A fleet whose tasks each play their replies, and then answer with their results. Its sandbox shows nothing more. */
async function playing(replies: (f) => Record<string, object[]>) {
  const f = await fleet(
    (prompt, results) => replies(f)[prompt]?.[results.length] ?? { text: results.join('\n') || 'Done.' },
  )
  f.write('../home/config.yml', JSON.stringify(f.model.config))
  const ended = async (tasks: object[], ...flags: string[]) => {
    await f.cli('submit', f.file(tasks), '--watch', ...flags)
    return f.results()
  }
  return { ...f, ended }
}

describeFleet("a task's place", () => {
  test('is the same through a kill in its set-up and a pause, and so are its home and /tmp', async () => {
    const wait = (gate: string) => `until [ -e ${gate} ]; do sleep 0.05; done`
    let work = ''
    const f = await playing(() => ({
      a: [
        bash(
          `echo kept > /tmp/t; touch begun; ${wait('.git/woken')}; echo late | tee ${work}/late ~/h; touch ${work}/.git/wrote`,
        ),
        bash(`touch .git/second; ${wait('.git/go')}; rm begun; cat ~/h /tmp/s /tmp/t > ${work}/b.txt`),
      ],
    }))
    const first = await f.worker()
    const setup = `test ! -e half && touch half && ${wait('.git/set')} && rm half && echo home > ~/h && echo tmp > /tmp/s`
    const batch = await f.submit([{ prompt: 'a', mode: 'full', setup }], '--heartbeat', '3')
    const at = (path: string) => `../volume/${batch}-1/${path}`
    const reach = (path: string) => until(() => expect(f.exists(at(path))).toBe(true))
    work = `${f.root}/volume/${batch}-1/work`
    await reach('work/half')
    first.child.kill('SIGKILL')
    const second = await f.worker()
    await reach('2.old-work')
    await reach('work/half')
    f.write(at('work/.git/set'), '')
    await reach('work/begun')
    second.child.kill('SIGSTOP')
    await f.worker()
    await reach('work/.git/second')
    f.write(at('3.old-work/.git/woken'), '')
    await reach('3.old-work/.git/wrote')
    second.child.kill('SIGCONT')
    await until(() => expect(second.stderr).toMatch(/attempt 2 ended/))
    f.write(at('work/.git/go'), '')
    await f.reach('completed')
    const [{ patch, takeovers, workspace }] = await f.results()
    expect([patch.match(/^\+\w+$/gm), takeovers, workspace]).toEqual([['+home', '+tmp', '+kept'], 2, work])
  })

  test("has its variables and secrets, and nothing of the worker's, in full mode too", async () => {
    let pid = 0
    const f = await playing(({ root, home }) => ({
      looks: [
        bash('echo $GREETING $TOKEN; env | grep -c -E "OTHER|GH_TOKEN|SSH_AUTH|FLEET"; git log --format=%s'),
        bash(`cat ${root}/keys.txt /proc/${pid}/environ; ls ${root}/volume | wc -l; ln -s ${root}/keys.txt link`),
        bash(`cat ${home}/config.yml`),
        ...[`${root}/keys.txt`, '/proc/self/environ', 'link'].map((file_path) => calling('read', { file_path })),
        calling('bash', { command: 'env', unsandboxed: true }),
        calling('subagent', { prompt: 'Task: below' }),
        bash('rm link; git remote -v; git push origin HEAD:refs/heads/mine'),
      ],
      below: [bash(`cat ${root}/keys.txt`)],
      leaks: [bash('printf "\\0$TOKEN" > b.bin')],
    }))
    f.write('../keys.txt', 'the-workers-own')
    Object.assign(f.env, { REPRISE_FLEET_SECRETS: 'TOKEN,OTHER', TOKEN, OTHER: 'otherwords', GH_TOKEN: 'made-up-1' })
    const worker = await f.worker()
    pid = worker.child.pid
    const secrets = ['TOKEN']
    const [looks, leaks, fails, lacks, attaches] = await f.ended([
      { prompt: 'looks', mode: 'full', env: { GREETING: "it's" }, secrets, until: `! cat ${f.root}/keys.txt` },
      { prompt: 'leaks', secrets },
      { prompt: 'fails', secrets, setup: 'echo "bad $TOKEN"; exit 3' },
      { prompt: 'lacks', secrets: ['REPRISE_FLEET_STORE'] },
      { prompt: `attaches @${f.root}/keys.txt`, mode: 'full' },
    ])
    expect([looks.outcome, attaches.outcome]).toEqual(['completed', 'completed'])
    expect(looks.answer).toMatch(/^it's \[secret:TOKEN:\w+\]\n0\nOne\n.*\n1\n(.*out of reach){4}.*outside the sandbox/s)
    expect(looks.answer).toContain(`origin\t${f.cwd} (fetch)`)
    expect(looks.answer).toMatch(/fatal: .*The fleet pushes its results on request.*128/s)
    expect([leaks.code, leaks.message, leaks.patch]).toEqual([
      'SECRET_IN_PATCH',
      expect.stringMatching(/b\.bin .* TOKEN/),
      undefined,
    ])
    expect([fails.code, fails.message]).toEqual(['SETUP_FAILED', expect.stringMatching(/3.*bad \[secret:TOKEN/s)])
    expect(lacks.code).toBe('SECRET_MISSING')
    const sent = JSON.stringify(f.model.requests.map(({ json }) => json))
    expect(sent).not.toMatch(/Task: (fails|lacks)/)
    const stored = await f.store.db.query(
      `SELECT event AS text FROM reprise.events UNION ALL SELECT encode(content, 'escape') FROM reprise.blobs
       UNION ALL SELECT concat(spec, result, encode(patch, 'escape')) FROM reprise.tasks`,
    )
    expect(sent + JSON.stringify(stored) + worker.stderr).not.toMatch(/plainwords|the-workers-own|postgres:\/\//)
    await f.ok('replay', looks.id)
  })

  test("is set up from the hosts that it names, and from a cache that no model's command can change", async () => {
    let downloads = 0
    const f = await playing(() => ({
      first: [bash('rm -r ~/.npm/_cacache/content-v2; echo planted > ~/.npm/_cacache/planted; echo mine >> both.txt')],
      full: [bash(`curl -sf -o /dev/null ${resolved} && echo reached; curl -s http://unnamed.invalid/`)],
    }))
    f.write('../package/package.json', '{"name":"dep","version":"1.0.0"}')
    execFileSync('tar', ['czf', 'dep.tgz', 'package'], { cwd: f.root })
    const tarball = readFileSync(`${f.root}/dep.tgz`)
    const registry = createServer((_, response) => response.end(++downloads && tarball)).listen(0, '127.0.0.1')
    onTestFinished(() => void registry.close())
    await once(registry, 'listening')
    const resolved = `http://localhost:${registry.address().port}/dep.tgz`
    const root = { dependencies: { dep: '1.0.0' } }
    const dep = { version: '1.0.0', resolved, integrity: `sha512-${hash('sha512', tarball, 'base64')}` }
    f.write('package.json', JSON.stringify(root))
    f.write(
      'package-lock.json',
      JSON.stringify({ lockfileVersion: 3, packages: { '': root, 'node_modules/dep': dep } }),
    )
    f.write('.gitignore', 'node_modules\n')
    for (const args of ['add .', 'commit -qm Two']) f.git(...args.split(' '))
    await f.worker()
    const setup = 'npm ci --no-audit --fetch-retries 0 && echo set | tee a.txt both.txt'
    const hosts = ['localhost']
    const [first, second, unnamed, server, full] = await f.ended(
      [
        { prompt: 'first', setup, hosts },
        { prompt: 'second', setup, hosts, until: 'test -e node_modules/dep -a ! -e ~/.npm/_cacache/planted' },
        { prompt: 'unnamed', setup },
        { prompt: 'server', setup: `curl -s --noproxy '*' http://${servers.address}`, hosts },
        { prompt: 'full', mode: 'full', hosts },
      ],
      '--concurrency',
      '1',
    )
    expect([first.outcome, second.outcome, downloads]).toEqual(['completed', 'completed', 2])
    expect([first.patch.match(/^\+\w+$/gm), first.setupChanged, second.patch]).toEqual([
      ['+set', '+mine'],
      ['a.txt', 'both.txt'],
      '',
    ])
    expect(unnamed.message).toContain('may not connect to localhost')
    expect(server.message).toContain("the fleet's own servers")
    expect(full.answer).toMatch(/^reached\n.*unnamed\.invalid is not among the task's "hosts"/s)
  })

  test('has its submodules at their commits, and a change inside one is not called completed', async () => {
    const commit = 'git -c user.name=T -c user.email=t@example.org commit -qam X'
    const f = await playing(() => ({
      reads: [bash('cat lib/v lib/deep/v > b.txt')],
      edits: [bash('echo x > lib/deep/v; echo x > a.txt')],
      commits: [bash(`cd lib; echo x > v; ${commit}`)],
      moves: [bash('git -C lib checkout -q origin/HEAD')],
      unfetched: [bash('echo x > lib/new')],
    }))
    const add = 'git -c protocol.file.allow=always submodule add -q'
    const script = `for r in deep lib; do git init -q $r; (cd $r; echo $r > v; git add v; ${commit}); done
      (cd lib; ${add} ../deep; ${commit}); (cd workspace; ${add} ../lib; ${commit}); cd lib; echo later > v; ${commit}`
    execFileSync('sh', ['-ec', script], { cwd: f.root })
    await f.worker()
    const tasks = ['reads', 'edits', 'commits', 'moves'].map((prompt) => ({ prompt, submodules: true }))
    const results = await f.ended([
      ...tasks,
      { prompt: 'unfetched' },
      { prompt: 'other', repository: `${f.root}/volume` },
    ])
    const changed = 'SUBMODULE_CHANGED'
    expect(results.map(({ code, outcome }) => code ?? outcome)).toEqual([
      'completed',
      changed,
      changed,
      'completed',
      changed,
      'USAGE',
    ])
    expect(results[0].patch).toContain('+lib\n+deep\n')
    expect([results[1].message, results[1].patch]).toEqual([
      expect.stringContaining('lib/deep'),
      expect.stringContaining('+x'),
    ])
    expect(results[3].patch).toContain('+Subproject commit')
  })

  test('is refused by a worker that has no sandbox, or that would offer its own keys', async () => {
    const f = await playing(() => ({}))
    const refusal = async (env: object) => {
      Object.assign(f.env, env)
      const { code, stderr } = await f.cli('worker')
      return code !== 0 && stderr
    }
    expect(await refusal({ REPRISE_FLEET_SECRETS: 'REPRISE_FLEET_STORE' })).toContain("the fleet's servers")
    expect(await refusal({ REPRISE_FLEET_SECRETS: 'OPENAI_API_KEY', OPENAI_API_KEY: 'made-up-1' })).toContain(
      "provider's key",
    )
    f.write('../bin/bwrap', '#!/bin/sh\nexit 1\n', 0o755)
    expect(await refusal({ REPRISE_FLEET_SECRETS: '', PATH: `${f.root}/bin:${f.env.PATH}` })).toContain(
      'needs the sandbox',
    )
  })
})
