// Node can keep the compiled code of a script but not of a module, so each chunk becomes a script for loader.cjs.
import { init, parse } from 'es-module-lexer'
import { transform } from 'esbuild'

// The lexer's codes for what is not a dynamic import.
const STATIC = -1
const META = -2

/** A function expression that does what the module `code` does. It fails on a top-level `await`. */
export async function chunkScript(name, code) {
  await init
  // Every start reads, sums and keeps the source. Names stay, and lines stay short, for the sake of stack traces.
  const compact = { minifyWhitespace: true, lineLimit: 160 }
  const rewritten = withPlainExports(name, withLoaderCalls(name, code))
  const { code: body } = await transform(rewritten, { format: 'cjs', sourcefile: name, ...compact })
  return `(function (module, require, __import, __importMeta) { 'use strict';\n${inAscii(body)}})\n`
}

/** esbuild leaves regular expressions as they are, and one wide character makes a whole source slower to load. */
function inAscii(code) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  // After a backslash, or in a raw template, an escape would mean something else.
  return /\\[\x80-\uffff]|String\.raw`[^`]*[\x80-\uffff]/.test(code) ? code : code.replace(/[\x80-\uffff]/g, escaped)
}

/** esbuild would define each export twice, one call at a time. One literal does the same in a tenth of the time. */
function withPlainExports(name, code) {
  const [, exports] = parse(code, name)
  const getters = exports.map(({ n, ln }) => `get ${JSON.stringify(n)}() { return ${ln} }`)
  // The bundler ends a chunk with its only `export` statement.
  return code.replace(/^export \{[^}]*\};\n$(?![\s\S])/m, () => `module.exports = { ${getters.join()} }`)
}

function withLoaderCalls(name, code) {
  const [imports] = parse(code, name)
  let rewritten = ''
  let done = 0
  for (const { ss: start, d: kind } of imports.toSorted((a, b) => a.ss - b.ss)) {
    if (kind === STATIC) continue
    const [written, replacement] = kind === META ? ['import.meta', '__importMeta'] : ['import', '__import']
    if (kind === META && !code.startsWith('import.meta.url', start)) {
      const use = code.slice(start, code.indexOf('\n', start))
      throw new Error(`Only import.meta.url can be bundled. Use it, or createRequire with it, in place of: ${use}`)
    }
    rewritten += code.slice(done, start) + replacement
    done = start + written.length
  }
  return rewritten + code.slice(done)
}
