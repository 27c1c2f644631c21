import type { RefObject } from 'preact'
import { useEffect, useRef } from 'preact/hooks'

/** A zoom by `factor` about `pivot`, and a pan by `shift`. The last two are shares of the width. */
export interface Move {
  factor?: number
  pivot?: number
  shift?: number
}

const DRAG_PX = 4
const LINE_PX = 16

/** The wheel and a pinch zoom; a drag, a sideways wheel and Shift with the wheel pan. */
export function useGestures(surface: RefObject<HTMLElement | null>, onMove: (move: Move) => void): void {
  const latest = useRef(onMove)
  latest.current = onMove
  useEffect(() => {
    const element = surface.current
    if (!element) return
    const left = new AbortController()
    const options = { signal: left.signal, passive: false }
    const pivotAt = (x: number): number => (x - element.getBoundingClientRect().left) / element.clientWidth
    const pointers = new Map<number, number>()
    let isDragging = false

    const wheel = (event: WheelEvent): void => {
      event.preventDefault()
      const unit = event.deltaMode === 0 ? 1 : LINE_PX
      const [x, y] = [event.deltaX * unit, event.deltaY * unit]
      if (event.shiftKey || Math.abs(x) > Math.abs(y)) latest.current({ shift: (x || y) / element.clientWidth })
      else latest.current({ factor: Math.exp(y / (event.ctrlKey ? 100 : 400)), pivot: pivotAt(event.clientX) })
    }
    const down = ({ button, pointerId, clientX }: PointerEvent): void => {
      if (pointers.size === 0) isDragging = false
      if (button === 0) pointers.set(pointerId, clientX)
    }
    const move = ({ pointerId, clientX }: PointerEvent): void => {
      const was = pointers.get(pointerId)
      if (was === undefined || (!isDragging && Math.abs(clientX - was) < DRAG_PX)) return
      isDragging = true
      // Captured only now, so that a plain click still reaches its bar, and a drag does not.
      element.setPointerCapture(pointerId)
      pointers.set(pointerId, clientX)
      const other = [...pointers].find(([id]) => id !== pointerId)?.[1]
      if (other === undefined) return latest.current({ shift: (was - clientX) / element.clientWidth })
      const apart = (x: number): number => Math.max(20, Math.abs(x - other))
      latest.current({ factor: apart(was) / apart(clientX), pivot: pivotAt(other) })
    }
    const up = ({ pointerId }: PointerEvent): void => void pointers.delete(pointerId)

    element.addEventListener('wheel', wheel, options)
    element.addEventListener('pointerdown', down, options)
    element.addEventListener('pointermove', move, options)
    addEventListener('pointerup', up, options)
    addEventListener('pointercancel', up, options)
    return () => left.abort()
  }, [surface])
}
