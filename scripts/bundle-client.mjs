import { readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { build } from 'esbuild'
import { dist, root } from './stamp.mjs'

const ENTRY = 'web/main.tsx'

/** The browser client's files by their path in dist. The page comes last, since it names the others. */
export async function bundleClient() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [ENTRY],
    outdir: join(dist, 'web'),
    entryNames: '[name]-[hash]',
    bundle: true,
    splitting: true,
    minify: true,
    format: 'esm',
    target: ['chrome120', 'firefox121', 'safari17.2'],
    legalComments: 'none',
    metafile: true,
    write: false,
    logLevel: 'warning',
  })
  const [script, { cssBundle }] = Object.entries(metafile.outputs).find(([, { entryPoint }]) => entryPoint === ENTRY)
  const page = readFileSync(join(root, 'web/index.html'), 'utf8')
    .replace('main.tsx', basename(script))
    .replace('main.css', basename(cssBundle))
  const files = new Map(outputFiles.map(({ path, contents }) => [`web/${basename(path)}`, contents]))
  files.set('web/icon.svg', readFileSync(join(root, 'web/icon.svg')))
  return { files: files.set('web/index.html', page), metafile }
}
