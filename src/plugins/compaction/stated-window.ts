const NUMBER = String.raw`(\d{1,3}(?:,\d{3})+|\d+)`

/** Each captures the limit, and never the size of the request, which most of these messages give too. */
const WORDINGS = [
  String.raw`maximum (?:allowed )?(?:context|prompt|model|input) (?:length|limit)(?: is | of |: | \(| )#`,
  'tokens > # maximum',
  String.raw`context limit: \d+ \+ \d+ > #`,
  String.raw`maximum (?:number of tokens allowed|allowed length) \(?#`,
  String.raw`context (?:length|window|size) (?:(?:is|of) (?:only )?|\()#`,
  'token limit:? #',
  '(?:the|configured|exceeds) limit of #',
  '(?:while|tokens,) limit is #',
  'must (?:be <=|have less than) #',
  'with # maximum context',
  String.raw`input length should be \[\d+, ?#`,
  String.raw`>= n_ctx\W+#`,
  'max (?:input tokens|size): #',
].map((wording) => new RegExp(`${wording.replace('#', NUMBER)}(?!\\d| ?(?:bytes|[kM]i?B|char))`, 'i'))

/** No model's window is smaller, so such a number means something else. */
const SMALLEST = 1000

/** The window, in tokens, that a provider's overflow error states. */
export function statedWindow(message: string): number | undefined {
  return WORDINGS.map((wording) => Number(wording.exec(message)?.[1]?.replaceAll(',', ''))).find((n) => n >= SMALLEST)
}
