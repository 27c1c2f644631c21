import type { JSX } from 'preact'
import { useLayoutEffect, useState } from 'preact/hooks'

const YEAR_S = 365 * 24 * 60 * 60

/** The choice is kept in a cookie, which unlike local storage is still there on another port. */
export function ThemeSwitch(): JSX.Element {
  const [theme, setTheme] = useState(/\breprise-theme=(light|dark)\b/.exec(document.cookie)?.[1] ?? 'system')
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme
    // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is asynchronous, and not in every browser
    document.cookie = `reprise-theme=${theme}; max-age=${YEAR_S}; samesite=strict`
  }, [theme])
  return (
    <select aria-label="Theme" value={theme} onChange={({ currentTarget }) => setTheme(currentTarget.value)}>
      <option value="system">System</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  )
}
