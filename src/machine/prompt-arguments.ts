/** `body` with `$ARGUMENTS` and `$1` to `$9` filled in, in one pass. If it takes none, they are appended. */
export function withArguments(body: string, args: string): string {
  const words = [...args.matchAll(/"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g)].map((word) => word[1] ?? word[2] ?? word[0])
  let taken = false
  // `$10` and `$1.50` are prices, and a `$2` with no second word may be a shell's.
  const filled = body.replace(
    /\$(?:ARGUMENTS\[(\d+)\]|ARGUMENTS\b|([1-9])(?![.,]?\d))/g,
    (placeholder, index?: string, position?: string) => {
      const value = index ? words[Number(index)] : position ? words[Number(position) - 1] : args
      taken ||= value !== undefined
      return value ?? placeholder
    },
  )
  return taken || !args ? filled : `${filled}\n\n${args}`
}
