import { realpathSync } from 'node:fs'
import nodeModule, { type ResolveHookContext } from 'node:module'
import { pathToFileURL } from 'node:url'
import { importGraph } from './plugin-imports.ts'

/** The packages that a plugin gets from the running harness, wherever it lies and whatever is installed there. */
const SHARED = /^(reprise-harness|zod)(\/|$)/
const TYPESCRIPT = /\.m?ts$/

const redirected = new Set<string>()

/** Imports a plugin's module, in JavaScript or TypeScript. */
export async function loadModule(file: string): Promise<unknown> {
  const users = [...importGraph([file])].filter(([, specifiers]) => specifiers.some((name) => SHARED.test(name)))
  redirectShared(users.flatMap(([path]) => (TYPESCRIPT.test(path) ? [] : pathToFileURL(realpathSync(path)).href)))
  if (!TYPESCRIPT.test(file)) return import(pathToFileURL(file).href)

  const virtualModules: Record<string, unknown> = {}
  for (const name of new Set(users.flatMap(([, specifiers]) => specifiers))) {
    // A name that does not resolve may stand in a comment. If it does not, jiti reports it.
    if (SHARED.test(name))
      await import(name).then((module) => Object.assign(virtualModules, { [name]: module }), ignore)
  }
  const { createJiti } = await import('jiti')
  // Its cache would lie in the project or the shared temp folder, where others could plant code that trust never saw.
  const options = { fsCache: false, tryNative: false, virtualModules }
  return createJiti(import.meta.url, options).import(realpathSync(file))
}

function ignore(): void {}

type Resolve = (
  specifier: string,
  context: ResolveHookContext,
  next: (name: string, context: object) => unknown,
) => unknown

/** Has Node resolve the shared packages from here, for the modules at `urls` alone. Hooks slow every later import. */
function redirectShared(urls: readonly string[]): void {
  const fresh = urls.filter((url) => !redirected.has(url))
  if (fresh.length === 0) return
  for (const url of fresh) redirected.add(url)
  // Before Node 22.15, hooks run on a thread of their own, and so must be given as a module.
  const { registerHooks } = nodeModule as { registerHooks?(hooks: { resolve: Resolve }): void }
  if (registerHooks) {
    const resolve: Resolve = (specifier, context, next) => {
      const isShared = SHARED.test(specifier) && fresh.includes(context.parentURL ?? '')
      return next(specifier, isShared ? { ...context, parentURL: import.meta.url } : context)
    }
    registerHooks({ resolve })
    return
  }
  const source = `export const resolve = (specifier, context, next) =>
    next(specifier, ${SHARED}.test(specifier) && ${JSON.stringify(fresh)}.includes(context.parentURL)
      ? { ...context, parentURL: ${JSON.stringify(import.meta.url)} }
      : context)`
  nodeModule.register(`data:text/javascript,${encodeURIComponent(source)}`)
}
