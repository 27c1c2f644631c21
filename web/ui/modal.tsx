import type { ComponentChildren, JSX } from 'preact'
import { useId, useLayoutEffect, useRef } from 'preact/hooks'

interface Props {
  title: string
  onClose(): void
  /** A `footer` among them holds the buttons. */
  children: ComponentChildren
}

/** A dialog that is open for as long as it is rendered. Esc closes it, and the focus returns to where it was. */
export function Modal({ title, onClose, children }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null)
  const heading = useId()
  useLayoutEffect(() => {
    const { activeElement } = document
    dialog.current?.showModal()
    return () => queueMicrotask(() => activeElement instanceof HTMLElement && activeElement.focus())
  }, [])
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <h2 id={heading}>{title}</h2>
      {children}
    </dialog>
  )
}
