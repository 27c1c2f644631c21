import { dirname, join } from 'node:path'
import { textAt, visibleEntry } from '../../../machine/inspect.ts'

/** The ignore rules that reach `cwd` from the repository around it: from above, those that match at any depth. */
export function outerIgnores(cwd: string): string {
  const files: string[] = []
  let root = cwd
  while (!visibleEntry(join(root, '.git'))) {
    if (dirname(root) === root) return ''
    root = dirname(root)
    files.unshift(join(root, '.gitignore'))
  }
  return [join(root, '.git/info/exclude'), ...files]
    .flatMap((file) => textAt(file)?.split(/\r?\n/) ?? [])
    .filter((rule) => root === cwd || !/\/./.test(rule.replace(/^!?\*\*\//, '')))
    .join('\n')
}
