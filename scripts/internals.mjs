// Lets a script use parts of src/ that the package does not export.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { build } from 'esbuild'
import { root } from './stamp.mjs'

function leaveOut({ path, kind }) {
  if (kind === 'dynamic-import') return { path, external: true }
  return path.startsWith('.') ? undefined : { path: import.meta.resolve(path), external: true }
}

/** The exports of these files of src/. What they load lazily is left out. */
export async function internals(...files) {
  const scratch = mkdtempSync(join(tmpdir(), 'reprise-internals-'))
  const outfile = join(scratch, 'internals.mjs')
  try {
    await build({
      stdin: { contents: files.map((file) => `export * from './${file}'`).join('\n'), resolveDir: join(root, 'src') },
      plugins: [{ name: 'leave-out', setup: (bundler) => bundler.onResolve({ filter: /./ }, leaveOut) }],
      bundle: true,
      format: 'esm',
      platform: 'node',
      outfile,
    })
    return await import(pathToFileURL(outfile))
  } finally {
    rmSync(scratch, { recursive: true, force: true })
  }
}
