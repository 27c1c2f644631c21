import type { Plugin } from '../../src/plugins/api.ts'

/** Stands in for the permissions, and hides every path that `pattern` matches. */
export function hiding(pattern: RegExp): Plugin {
  return {
    name: 'hiding',
    provides: ['permissions'],
    apply: (ctx) => ctx.provide('permissions', { hidden: () => (path: string) => pattern.test(path) }),
  }
}
