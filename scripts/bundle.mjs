import { readFileSync } from 'node:fs'
import { join, relative, resolve } from 'node:path'
import { build } from 'esbuild'
import { thirdPartyNotices } from './licences.mjs'
import { dist, root } from './stamp.mjs'

const ENTRY_POINTS = { cli: 'src/cli/main.ts', index: 'src/index.ts', testing: 'src/testing/index.ts' }

/**
 * esbuild gives a chunk to each set of entry points that share a module, so every lazy import would cut the start-up
 * path into more files, at about 2 ms each. If each lazy module also imports all that is loaded before it anyway,
 * those modules stay together.
 */
const keepStartUpTogether = {
  name: 'keep-start-up-together',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) => {
      const file = relative(root, resolve(resolveDir, path))
      const isLazy = kind === 'dynamic-import' || (kind === 'entry-point' && file === ENTRY_POINTS.testing)
      return isLazy && file.startsWith('src/') ? { path: file, namespace: 'lazy' } : undefined
    })
    onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => {
      const loaded = path.startsWith('src/cli/') ? 'src/cli/program.ts' : 'src/app/harness.ts'
      const hasDefault = /^export default /m.test(readFileSync(join(root, path), 'utf8'))
      const exported = hasDefault ? ['*', '{ default }'] : ['*']
      const lines = [`import './${loaded}'`, ...exported.map((names) => `export ${names} from './${path}'`)]
      return { contents: lines.join('\n'), resolveDir: root }
    })
  },
}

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
    plugins: [keepStartUpTogether],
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
