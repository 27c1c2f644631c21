const MAX_WORDS = 256

/** Expands the braces of a pattern in which a backslash quotes. Gives nothing for too many words or an unusual range. */
export function expandBraces(pattern: string): string[] | undefined {
  if (pattern.length > 4096 && /^(?:\\.|[^\\{])*\{/s.test(pattern)) return undefined
  const done: string[] = []
  const pending = [pattern]
  for (let word = pending.pop(); word !== undefined; word = pending.pop()) {
    const group = innermostGroup(word)
    if (!group) {
      done.push(word)
      continue
    }
    const choices = group.pieces.length > 1 ? group.pieces : range(group.pieces.join())
    if (!choices || done.length + pending.length + choices.length > MAX_WORDS) return undefined
    for (const choice of choices.toReversed()) pending.push(group.before + choice + group.after)
  }
  return done
}

function innermostGroup(word: string): { before: string; pieces: string[]; after: string } | undefined {
  const open: number[][] = []
  for (let at = 0; at < word.length; at++) {
    if (word[at] === '\\') at++
    else if (word[at] === '{') open.push([at])
    else if (word[at] === ',') open.at(-1)?.push(at)
    else if (word[at] === '}') {
      const cuts = open.pop() ?? []
      const pieces = cuts.map((cut, index) => word.slice(cut + 1, cuts[index + 1] ?? at))
      const group = { before: word.slice(0, cuts[0]), pieces, after: word.slice(at + 1) }
      // Bash reads on past a first `}`, as in `{a},b}`. No pieces make no range, so the word counts as computed.
      if (pieces.length === 1 && /^[^,]*,.*\}/s.test(group.after)) return { ...group, pieces: [] }
      if (pieces.length > 1 || pieces[0]?.includes('..')) return group
    }
  }
  return undefined
}

function range(text: string): string[] | undefined {
  const match = /^(0|[1-9]\d{0,8})\.\.(0|[1-9]\d{0,8})$/.exec(text)
  if (!match) return undefined
  const [from, to] = [Number(match[1]), Number(match[2])]
  const length = Math.abs(to - from) + 1
  if (length > MAX_WORDS) return undefined
  return Array.from({ length }, (_, step) => String(from + step * Math.sign(to - from)))
}
