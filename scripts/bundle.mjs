import { readFileSync } from 'node:fs'
import { basename, join, relative, resolve } from 'node:path'
import { build } from 'esbuild'
import { bundleClient } from './bundle-client.mjs'
import { chunkScript } from './chunk-script.mjs'
import { thirdPartyNotices } from './licences.mjs'
import { dist, root, sourceStamp } from './stamp.mjs'

const ENTRY_POINTS = {
  cli: 'src/ui/cli/main.ts',
  index: 'src/index.ts',
  kit: 'src/kit.ts',
  testing: 'src/measure/testing/index.ts',
  'code-worker': 'src/plugins/code-mode/worker.ts',
  'image-worker': 'src/machine/image-worker.ts',
}
/** QuickJS and Photon each look for their file beside their own code, which is in a chunk. */
const WASM_FILES = ['@jitl/quickjs-wasmfile-release-sync/wasm', '@silvia-odwyer/photon-node/photon_rs_bg.wasm'].map(
  (specifier) => new URL(import.meta.resolve(specifier)),
)

/** Photon finds its file by `__dirname`. A chunk has none, only the `__importMeta` of chunk-script.mjs. */
const photonFolder = {
  name: 'photon-folder',
  setup({ onLoad }) {
    const folder = `require('url').fileURLToPath(new URL('.', __importMeta.url))`
    onLoad({ filter: /photon_rs\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace('__dirname', folder),
    }))
  },
}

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
      const isLazy =
        kind === 'dynamic-import' || (kind === 'entry-point' && [ENTRY_POINTS.testing, ENTRY_POINTS.kit].includes(file))
      return isLazy && file.startsWith('src/') ? { path: file, namespace: 'lazy' } : undefined
    })
    onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => {
      const loaded = path.startsWith('src/ui/') ? 'src/ui/cli/run-program.ts' : 'src/app/harness.ts'
      const hasDefault = /^export default /m.test(readFileSync(join(root, path), 'utf8'))
      const exported = hasDefault ? ['*', '{ default }'] : ['*']
      const lines = [`import './${loaded}'`, ...exported.map((names) => `export ${names} from './${path}'`)]
      return { contents: lines.join('\n'), resolveDir: root }
    })
  },
}

/** The name and text of the file that runs `chunk`. The command is CommonJS, which spares it Node's module loader. */
function entryFile(name, chunk, exports) {
  if (name === 'cli') return ['cli.cjs', `#!/usr/bin/env node\nrequire('./loader.cjs').load('${chunk}')\n`]
  if (exports.length === 0) return [`${name}.js`, `import loader from './loader.cjs'\nloader.load('${chunk}')\n`]
  const exported = `export const { ${exports.join(', ')} } = loader.load('${chunk}')`
  return [`${name}.js`, `import loader from './loader.cjs'\n${exported}\n`]
}

/** The bundle's files by their path in dist. One build makes all the entry points, so they share every module. */
export async function bundle() {
  const { dependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ENTRY_POINTS,
    outdir: join(dist, 'chunks'),
    entryNames: '[name]-[hash]',
    outExtension: { '.js': '.cjs' },
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    // Its main file is UMD, whose requires esbuild cannot follow.
    alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
    external: Object.keys(dependencies),
    plugins: [keepStartUpTogether, photonFolder],
    define: { SOURCE_STAMP: JSON.stringify(sourceStamp()) },
    legalComments: 'none',
    metafile: true,
    write: false,
    logLevel: 'warning',
  })
  const files = new Map([['loader.cjs', readFileSync(join(root, 'scripts/loader.cjs'))]])
  for (const { path, text, contents } of outputFiles) {
    files.set(relative(dist, path), path.endsWith('.cjs') ? await chunkScript(basename(path), text) : contents)
  }
  for (const [name, source] of Object.entries(ENTRY_POINTS)) {
    const isEntry = ([, { entryPoint }]) => entryPoint?.replace(/^lazy:/, '') === source
    const [chunk, { exports }] = Object.entries(metafile.outputs).find(isEntry)
    files.set(...entryFile(name, basename(chunk), exports))
  }
  for (const wasm of WASM_FILES) files.set(`chunks/${basename(wasm.pathname)}`, readFileSync(wasm))
  const client = await bundleClient()
  for (const [name, content] of client.files) files.set(name, content)
  files.set('THIRD-PARTY-NOTICES.txt', thirdPartyNotices([metafile, client.metafile]))
  return files
}
