import picomatch from 'picomatch'

const MAX_ENTRIES = 20_000
/** With more in one name, a regular expression could backtrack for minutes. */
const MAX_STARS = 4
const AS_BASH = { nobrace: true, noextglob: true, noglobstar: true, nonegate: true, posix: true }

/** Expands absolute patterns as bash does by default. Past a budget of names it gives nothing. */
export function boundedGlob(
  namesIn: (folder: string) => string[],
  isThere: (path: string) => boolean,
): (pattern: string) => string[] | undefined {
  let budget = MAX_ENTRIES
  return (pattern) => {
    let paths = ['']
    for (const segment of pattern.split('/').filter(Boolean)) {
      if (!/[*?[]/.test(segment.replace(/\\./g, ''))) {
        paths = paths.map((path) => `${path}/${segment.replace(/\\(.)/g, '$1')}`)
        continue
      }
      if (segment.split('*').length > MAX_STARS + 1) return undefined
      const matches = picomatch(
        segment.replace(/\\.|[()|+@"]/g, (part) => (part.length > 1 ? part : `\\${part}`)),
        AS_BASH,
      )
      paths = paths.flatMap((path) => {
        const names = budget < 0 ? [] : namesIn(path || '/')
        budget -= names.length + 1
        return names.filter((name) => matches(name)).map((name) => `${path}/${name}`)
      })
      if (budget < 0) return undefined
    }
    return paths.filter((path) => isThere(pattern.endsWith('/') ? `${path}/` : path)).sort()
  }
}
