import { expect, test } from 'vitest'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'
import { scratch, world } from '../support/world.ts'

const SETTINGS = {
  '.npmrc':
    // biome-ignore lint/suspicious/noTemplateCurlyInString: npm expands it
    'registry=https://r.example/\n//r.example/:_authToken=madeupwords\n//r.example/:_auth=bWFkZXVwOm1hZGV1cA==\n//r.example/a/:_authToken=${NPM_TOKEN}\n',
  '.config/pip/pip.conf': '[global]\nindex-url = https://madeup@r.example/simple\n',
  '.yarnrc.yml': 'npmRegistryServer: "https://r.example"\nnpmAuthIdent: "ann:madeupwords"\n',
  '.m2/settings.xml': '<server><id>r.example</id><password>madeupwords</password></server>\n',
  '.gradle/init.d/mirror.gradle': "url = 'https://r.example'\npassword = 'madeupwords'\n",
  '.bundle/config': 'BUNDLE_MIRROR__ALL: "https://r.example"\nBUNDLE_R__EXAMPLE: "ann:madeupwords"\n',
  '.gitconfig': '[url "https://madeup@r.example/"]\ninsteadOf = https://old.example/\n',
}

describeWith(BUBBLEWRAP, 'a guest', () => {
  test("finds the user's registries, without their credentials", async () => {
    const user = await scratch()
    for (const [name, text] of Object.entries(SETTINGS)) user.write(name, text)
    const env = {
      HOME: user.cwd,
      GOPROXY: 'https://ann:madeup@r.example,direct',
      NODE_AUTH_TOKEN: 'madeupwords',
      // It lies in a toolchain, which the sandbox shows.
      UV_CONFIG_FILE: user.write('.pyenv/uv.toml', 'index-url = "https://ann:madeup@r.example"\n'),
    }
    const w = await world({ env, guest: {} })
    // Masking would hide a leak.
    const files = Object.keys(SETTINGS).map((name) => `~/${name}`)
    await w.call('bash', {
      command: `cat ${files.join(' ')} $UV_CONFIG_FILE > seen; env >> seen`.replaceAll('~', '$HOME'),
    })
    const seen = w.read('seen')
    expect(seen.match(/.*(madeup|bWFkZXVw).*/g)).toBeNull()
    expect(seen.match(/(https:\/\/|<id>)r\.example/g)).toHaveLength(files.length + 2)
    expect(seen).toMatch(/_authToken=\$\{NPM_TOKEN\}/)
  })

  test('reads software with file tools, but no key that lies among it', async () => {
    const user = await scratch()
    const [code, named, hidden] = ['code.py', 'key.txt', 'company/a.txt'].map((name) =>
      user.write(`.pyenv/${name}`, 'words'),
    )
    const env = { HOME: user.cwd, GOOGLE_APPLICATION_CREDENTIALS: named }
    const w = await world({ env, guest: {}, config: { sandbox: { hidden: ['~/.pyenv/company'] } } })
    const results = await w.calls(...[code, named, hidden].map((file_path) => ['read', { file_path }]))
    expect(results.map((result) => result.code)).toEqual([undefined, 'DENIED', 'DENIED'])
    expect((await w.call('grep', { pattern: 'words', path: user.path('.pyenv') })).content).toBe(`${code}:1:words`)
  })

  test('reads what it is given, though that lies in a hidden folder', async () => {
    const user = await scratch()
    const files = [user.write('given/a.txt', 'words'), user.write('b.txt', 'words')]
    const w = await world({ guest: { hidden: [user.cwd], readable: [user.path('given')] } })
    const results = await w.calls(...files.map((file_path) => ['read', { file_path }]))
    expect(results.map(({ code }) => code)).toEqual([undefined, 'DENIED'])
  })

  test('searches its workspace and its /tmp, however much matches', async () => {
    const w = await world({ guest: {} })
    w.write('a.txt', 'found\n'.repeat(200_000))
    await w.call('bash', { command: 'mkdir /tmp/d; echo found > /tmp/d/b.txt' })
    const results = await w.calls(
      ['grep', { pattern: 'found', output: 'count' }],
      ['grep', { pattern: 'found', path: '/tmp/d' }],
      ['grep', { pattern: "it's" }],
      ['grep', { pattern: 'found' }],
    )
    expect(results.map(({ content }) => content)).toEqual([
      'a.txt:200000',
      '/tmp/d/b.txt:1:found',
      'No matches.',
      expect.stringContaining('The first 200 of at least'),
    ])
  })
})
