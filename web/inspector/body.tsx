import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { VirtualList } from '../ui/virtual-list.tsx'
import { type BodyLine, outlineOf, piecesOf } from './body-lines.ts'

/** The body of a request, raw or as an outline. Copy and Download always give the exact bytes. */
export function Body({ bytes, fileName }: { bytes: ArrayBuffer; fileName: string }): JSX.Element {
  const [isRaw, setRaw] = useState(false)
  const [copied, setCopied] = useState('')
  const text = useMemo(() => new TextDecoder().decode(bytes), [bytes])
  const lines = useMemo(
    (): BodyLine[] => (isRaw ? piecesOf(text).map((piece) => ({ depth: 0, text: piece })) : outlineOf(text)),
    [text, isRaw],
  )
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text)
      setCopied('Copied')
    } catch {
      setCopied('The browser refused to copy')
    }
  }
  const download = (): void => {
    const href = URL.createObjectURL(new Blob([bytes], { type: 'application/json' }))
    Object.assign(document.createElement('a'), { href, download: fileName }).click()
    setTimeout(() => URL.revokeObjectURL(href), 60_000)
  }
  const row = (index: number): JSX.Element => {
    const { depth = 0, name, text } = lines[index] ?? {}
    return (
      <pre class={isRaw ? 'inspector-code raw' : 'inspector-code'} style={{ marginLeft: `${depth * 2}ch` }}>
        {name !== undefined && <b>{name} </b>}
        {text}
      </pre>
    )
  }
  return (
    <>
      <div class="timeline-tools">
        <button type="button" aria-pressed={!isRaw} onClick={() => setRaw(false)}>
          Readable
        </button>
        <button type="button" aria-pressed={isRaw} onClick={() => setRaw(true)}>
          Raw
        </button>
        <span class="muted" role="status">
          {copied}
        </span>
        <button type="button" onClick={copy}>
          Copy
        </button>
        <button type="button" onClick={download}>
          Download
        </button>
      </div>
      <VirtualList key={isRaw} label="Body" count={lines.length} estimate={isRaw ? 320 : 19} renderRow={row} />
    </>
  )
}
