// Installs and builds whatever a checkout lacks, and keeps stdin and stdout free for what runs next.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { isBuilt, root } from './stamp.mjs'

function packagesIn(lockFile) {
  return JSON.parse(readFileSync(join(root, lockFile), 'utf8')).packages
}

/** npm writes its record of node_modules last, so an interrupted install does not pass. */
function isInstalled() {
  if (!existsSync(join(root, 'node_modules/.package-lock.json'))) return false
  const installed = packagesIn('node_modules/.package-lock.json')
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, { version, optional }]) =>
      path === '' || optional || (installed[path]?.version === version && existsSync(join(root, path))),
  )
}

function run(doing, command, args) {
  console.error(`${doing}...`)
  const { status, signal, error } = spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2] })
  if (status === 0) return
  console.error(
    `${doing} failed: ${error?.message ?? `"${[command, ...args].join(' ')}" ended with ${signal ?? status}`}.`,
  )
  process.exit(1)
}

// An outer npm passes its settings down, and they may be for a global or a production install.
const here = ['--global=false', '--prefix', root, '--include=dev']
if (!isInstalled()) run('Installing', 'npm', ['ci', ...here, '--ignore-scripts', '--no-audit', '--no-fund'])
if (!isBuilt()) run('Building', process.execPath, ['scripts/build.mjs', '--no-types'])
