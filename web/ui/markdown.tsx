import type { JSX } from 'preact'

export function Markdown({ text }: { text: string }): JSX.Element {
  return <pre>{text}</pre>
}
