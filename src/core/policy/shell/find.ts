import type { Arg } from './analysis.ts'
import type { PathUse } from './paths.ts'
import { type Inner, orHere, reads, type Use, writes } from './program.ts'

const BARE =
  /^([()!,]|-(a|o|and|or|not|print0?|ls|prune|quit|empty|depth|xdev|mount|true|false|readable|writable|executable|daystart|nouser|nogroup))$/
const VALUED =
  /^-(i?(name|path|wholename|regex|lname)|x?type|(max|min)depth|[acm](time|min)|size|perm|user|group|[ug]id|links|inum|printf|regextype|newer[acm]t)$/

/** What `find` lists, writes and runs. */
export function find(args: readonly Arg[]): Use {
  const start = args.findIndex(({ value }) => !/^(-[HLP]|--)$/.test(value ?? ''))
  const rest = start < 0 ? [] : args.slice(start)
  const first = rest.findIndex(({ value }) => /^(-.|[(!]$)/.test(value ?? ''))
  const roots = orHere(first < 0 ? rest : rest.slice(0, first))
  const terms = first < 0 ? [] : rest.slice(first)
  const paths: PathUse[] = []
  const commands: Inner[] = []
  let readOnly = args.every(({ value }) => value !== undefined && value !== '-L')

  for (let at = 0; at < terms.length; at++) {
    const term = terms[at]?.value ?? ''
    if (VALUED.test(term)) at++
    else if (/^-([ac]?newer|samefile)$/.test(term)) paths.push({ action: 'read', path: terms[++at]?.value })
    else if (!BARE.test(term)) {
      readOnly = false
      if (term === '-delete') paths.push(...writes(roots))
      else if (/^-(fprint[0f]?|fls)$/.test(term)) paths.push({ action: 'write', path: terms[++at]?.value })
      else if (/^-(exec|ok)(dir)?$/.test(term)) {
        const words: Arg[] = []
        for (let word = terms[++at]; word && !ends(word, words.at(-1)); word = terms[++at]) {
          words.push(word.value?.includes('{}') ? { written: word.written } : word)
        }
        commands.push({ words, ...(term.endsWith('dir') && { folders: 'unknown' }) })
      }
    }
  }
  // A word that splits could hold a whole -exec.
  const opaque = args.some(({ splits }) => splits)
  return { readOnly, opaque, commands, paths: [...reads(roots, commands.length > 0 ? 'all' : undefined), ...paths] }
}

function ends({ value }: Arg, previous: Arg | undefined): boolean {
  return value === ';' || (value === '+' && previous?.written === '{}')
}
