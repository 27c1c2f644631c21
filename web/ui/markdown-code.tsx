import type { JSX } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'

/** Some grammars are worse than linear. */
const MAX_LENGTH = 20_000
const LONG_LINE = /^.{1000}/m

let library: typeof import('./markdown-highlight.tsx') | undefined

/** A block of code, which is plain until the highlighter has loaded. */
export function Code({ code, language }: { code: string; language: string }): JSX.Element {
  const [loaded, setLoaded] = useState(library)
  const [copied, setCopied] = useState<string>()
  useEffect(() => {
    if (loaded || !language) return
    import('./markdown-highlight.tsx').then(
      (module) => {
        library = module
        setLoaded(module)
      },
      () => {},
    )
  }, [language])
  const spans = useMemo(
    () => (loaded && code.length <= MAX_LENGTH && !LONG_LINE.test(code) ? loaded.highlight(code, language) : code),
    [loaded, code, language],
  )
  const copy = (): unknown =>
    navigator.clipboard.writeText(code).then(
      () => setCopied(code),
      () => {},
    )
  return (
    <div class="md-code">
      <pre>{spans}</pre>
      <button type="button" onClick={copy} onBlur={() => setCopied(undefined)}>
        {copied === code ? 'Copied' : 'Copy'}
      </button>
    </div>
  )
}
