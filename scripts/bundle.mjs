import { readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { build } from 'esbuild'
import { thirdPartyNotices } from './licences.mjs'
import { dist, root } from './stamp.mjs'

const ENTRY_POINTS = { cli: 'src/cli/main.ts', index: 'src/index.ts', testing: 'src/testing/index.ts' }

/** The bundle's files by their path in dist. One build makes all the entry points, so they share every module. */
export async function bundle() {
  const { dependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ENTRY_POINTS,
    outdir: dist,
    chunkNames: 'chunks/[name]-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    external: Object.keys(dependencies),
    // Bundled CommonJS packages require Node's own modules.
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
    legalComments: 'none',
    metafile: true,
    write: false,
    logLevel: 'warning',
  })
  const files = new Map(outputFiles.map(({ path, text }) => [relative(dist, path), text]))
  files.set('cli.js', files.get('cli.js').replace(/^(#!.*\n)?/, '#!/usr/bin/env node\n'))
  files.set('THIRD-PARTY-NOTICES.txt', thirdPartyNotices(metafile))
  return files
}
