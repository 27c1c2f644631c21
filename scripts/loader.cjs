// Runs the bundle's chunks, each with V8's code cache if the build left one that fits. It ships as dist/loader.cjs.
const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const { pathToFileURL } = require('node:url')
const { Script } = require('node:vm')
const { crc32 } = require('node:zlib')

const SEAL_BYTES = 4

/** Many modules import these, and most runs have no use for them before their first request. */
const ON_FIRST_USE = ['node:child_process', 'node:fs/promises', 'node:module', 'node:timers/promises']

/** The chunks that have run, by name. Every entry point comes through here, so they share each module. */
const chunks = new Map()
/** A chunk asks for `node:path` once for each module in it. */
const required = new Map()

/** V8 checks only a source's length and its own version, and crashes on a cache that is damaged. */
function sealOf(source, code) {
  const seal = Buffer.alloc(SEAL_BYTES)
  seal.writeUInt32BE(crc32(code, crc32(source, crc32(`${process.version} ${process.platform} ${process.arch}`))))
  return seal
}

/** A cache is as good as code, so it is only ever read from beside the code. */
function cachedCode(file, source) {
  try {
    const cache = readFileSync(`${file}.cache`)
    const code = cache.subarray(0, -SEAL_BYTES)
    return sealOf(source, code).equals(cache.subarray(-SEAL_BYTES)) ? code : undefined
  } catch {
    return undefined
  }
}

function run(name) {
  const file = join(__dirname, 'chunks', name)
  const source = readFileSync(file)
  const script = new Script(source.toString(), { filename: file, cachedData: cachedCode(file, source) })
  const module = { exports: {} }
  const meta = {
    get url() {
      return pathToFileURL(file).href
    },
  }
  script.runInThisContext()(module, requireFromChunk, importFromChunk, meta)
  return { file, script, exports: module.exports }
}

/** The exports of a chunk, which runs the first time. */
function load(name) {
  if (!chunks.has(name)) chunks.set(name, run(name))
  return chunks.get(name).exports
}

function chunkNamed(specifier) {
  return /^\.\/([^/]+\.cjs)$/.exec(specifier)?.[1]
}

/** Stands for a module's exports, which a chunk looks up at each use. */
function onFirstUse(specifier) {
  return Object.create(new Proxy({}, { get: (_, name) => require(specifier)[name] }))
}

function requireFromChunk(specifier) {
  if (!required.has(specifier)) {
    const name = chunkNamed(specifier)
    if (ON_FIRST_USE.includes(specifier)) required.set(specifier, onFirstUse(specifier))
    else required.set(specifier, name ? load(name) : require(specifier))
  }
  return required.get(specifier)
}

/** A script that comes from a cache cannot use `import()` itself. */
async function importFromChunk(specifier, options) {
  const name = chunkNamed(specifier)
  return name ? load(name) : import(specifier, options)
}

/** For the build: a cache for each chunk that has run, holding every function that has been called. */
function caches() {
  return [...chunks].map(([name, { file, script }]) => {
    const code = script.createCachedData()
    return [`${name}.cache`, Buffer.concat([code, sealOf(readFileSync(file), code)])]
  })
}

module.exports = { load, caches }
