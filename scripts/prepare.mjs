// npm runs this before it packs the checkout or installs it from git, and after `npm ci`.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { root } from './stamp.mjs'

if (!existsSync(join(root, 'node_modules/esbuild'))) {
  // For a global install from git, npm links to its temporary clone and then deletes it, unless told to copy.
  const { npm_config_global: global, npm_config_install_links: copies } = process.env
  if (global === 'true' && copies !== 'true' && root.includes('git-clone')) {
    console.error('To install globally from git, add a flag: npm install --global --install-links URL')
    process.exit(1)
  }
  await import('./ready.mjs')
}
await import('./build.mjs')
