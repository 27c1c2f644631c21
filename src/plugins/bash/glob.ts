import picomatch from 'picomatch'
import { entryAt, namesIn } from '../../host/sandbox/inspect.ts'

const MAX_ENTRIES = 20_000
/** With more in one name, a regular expression could backtrack for minutes. */
const MAX_STARS = 4
const AS_BASH = { nobrace: true, noextglob: true, noglobstar: true, nonegate: true, posix: true }

/** Expands absolute patterns as bash does by default. Past a budget of names it throws, which makes the command opaque. */
export function boundedGlob(): (pattern: string) => string[] {
  let budget = MAX_ENTRIES
  return (pattern) => {
    let paths = ['']
    for (const segment of pattern.split('/').filter(Boolean)) {
      if (!/[*?[]/.test(segment.replace(/\\./g, ''))) {
        paths = paths.map((path) => `${path}/${segment.replace(/\\(.)/g, '$1')}`)
        continue
      }
      if (segment.split('*').length > MAX_STARS + 1) throw new RangeError(`${pattern} has too many wildcards`)
      const matches = picomatch(
        segment.replace(/\\.|[()|+@"]/g, (part) => (part.length > 1 ? part : `\\${part}`)),
        AS_BASH,
      )
      paths = paths.flatMap((path) => {
        const names = budget < 0 ? [] : namesIn(path || '/')
        budget -= names.length + 1
        return names.filter((name) => matches(name)).map((name) => `${path}/${name}`)
      })
      if (budget < 0) throw new RangeError(`${pattern} reaches too many files`)
    }
    return paths.filter((path) => entryAt(pattern.endsWith('/') ? `${path}/` : path)).sort()
  }
}
