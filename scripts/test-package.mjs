// Installs the work tree as users would, outside the checkout, and uses what was installed.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { root } from './stamp.mjs'

const { name, version, devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
const scratch = mkdtempSync(join(tmpdir(), 'reprise-package-'))
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([key]) => !/_API_KEY$|^GIT_/.test(key))),
  REPRISE_HOME: join(scratch, 'home'),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_prefer_offline: 'true',
}

function run(cwd, command, args, expectedStatus = 0) {
  const { status, stdout, stderr, error } = spawnSync(command, args, { cwd, env, encoding: 'utf8', timeout: 300_000 })
  assert.equal(status, expectedStatus, `${command} ${args.join(' ')}\n${error ?? stdout + stderr}`)
  return { stdout: stdout.trim(), stderr }
}

/** A new repository of the work tree, changes included. */
function snapshot() {
  const folder = join(scratch, 'checkout')
  const { stdout } = run(root, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'])
  for (const file of stdout.split('\0')) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(folder, file))
  }
  const settings = ['user.name=Test', 'user.email=test@example.org', 'commit.gpgsign=false'].flatMap((s) => ['-c', s])
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Snapshot']]) run(folder, 'git', [...settings, ...args])
  return folder
}

function checkFreshClone(checkout) {
  assert.equal(run(checkout, 'npm', ['start', '--silent', '--', '--version']).stdout, version)
  assert.doesNotMatch(run(checkout, 'npm', ['start', '--', '--no-such-flag'], 2).stderr, /Installing|Building/)
  console.log('ok: npm start on a fresh clone')
}

function pack(checkout) {
  const [{ filename, files }] = JSON.parse(
    run(checkout, 'npm', ['pack', '--json', '--pack-destination', scratch]).stdout,
  )
  const strays = files.filter(
    ({ path }) =>
      !/^(dist\/[^.]|descriptors\/|docs\/|examples\/|(package\.json|README\.md|CHANGELOG\.md|LICENSE)$)/.test(path),
  )
  assert.deepEqual(strays, [])
  return join(scratch, filename)
}

function checkInstall(source, spec) {
  const folder = join(scratch, `from ${source}`)
  mkdirSync(folder)
  writeFileSync(join(folder, 'package.json'), '{ "private": true, "type": "module" }')
  run(folder, 'npm', ['install', spec, `@types/node@${devDependencies['@types/node']}`])
  assert.ok(readdirSync(join(folder, 'node_modules', name, 'dist')).includes('THIRD-PARTY-NOTICES.txt'))
  assert.ok(readdirSync(join(folder, 'node_modules', name, 'dist/chunks')).some((file) => file.endsWith('.cache')))

  const bin = join(folder, 'node_modules/.bin/reprise')
  assert.equal(run(folder, bin, ['--version']).stdout, version)
  run(folder, bin, ['demo'])
  assert.match(run(folder, bin, ['probe', '--only', 'prefix']).stdout, /^prefix +pass$/m)

  cpSync(join(root, 'test/package/consumer.ts'), join(folder, 'consumer.ts'))
  const strict = [
    '--strict',
    '--skipLibCheck',
    'false',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    '--types',
    'node',
  ]
  run(folder, join(root, 'node_modules/.bin/tsc'), [...strict, 'consumer.ts'])
  run(folder, process.execPath, ['consumer.js'])
  console.log(`ok: installed from ${source}`)
}

try {
  const checkout = snapshot()
  checkFreshClone(checkout)
  checkInstall('a tarball', pack(checkout))
  checkInstall('git', `git+${pathToFileURL(checkout)}`)
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
