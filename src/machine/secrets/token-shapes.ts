const TOKEN_SHAPES = [
  /sk-[\w-]{16,}/,
  /[sr]k_(?:live|test)_\w{16,}/,
  /(?:gh[pousr]|github_pat|npm|hf|gsk|whsec|dop_v1)_\w{20,}/,
  /(?:glpat|xox[a-z]|xapp|xai|pypi)-[\w-]{16,}/,
  /(?:AKIA|ASIA)[A-Z0-9]{16}/,
  /AIza[\w-]{30,}/,
  /ya29\.[\w-]{20,}/,
  /SG\.[\w-]{16,}\.[\w-]{16,}/,
  /eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/,
  /hooks\.slack\.com\/services\/[\w/]+/,
]

/** A token of a well-known service. It starts a word, which in escaped text may follow `\n`. */
export const TOKEN = new RegExp(
  String.raw`(?<=^|[^\w-]|\\[nrt]|(?:^|\s)-)(?:${TOKEN_SHAPES.map(({ source }) => source).join('|')})`,
  'g',
)
