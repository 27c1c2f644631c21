import { messageOf } from '../../../core/protocol/errors.ts'
import { visible } from '../../view/visible.ts'
import { wrap } from '../render/index.ts'
import { CARET, type Dialog, Field, isCancel, type Opener } from './dialog.ts'

type Check<T> = (key: string, signal: AbortSignal) => Promise<T>

/** Asks for a provider's key without showing it, again and again until `check` takes one. */
export function keyDialog<T>(provider: string, check: Check<T>, repaint: () => void): Opener<T> {
  return (done): Dialog => {
    const cancel = new AbortController()
    let field = new Field()
    let checking = false
    let fault = ''
    const refused = (error: unknown): void => {
      fault = visible(messageOf(error)).replace(/^./, (first) => first.toUpperCase())
      field = new Field()
      checking = false
      repaint()
    }
    return {
      render({ theme, width }) {
        const dots = '•'.repeat(Math.max(0, Math.min(field.text.length, width - 6)))
        return [
          ...(fault ? [...wrap(fault, width).map(theme.red), ''] : []),
          theme.bold(`Paste the key for ${visible(provider)}`),
          `${theme.cyan('›')} ${dots}${checking ? '' : CARET}`,
          theme.dim(checking ? '  Checking the key…' : '  It stays hidden · Enter check and store · Esc back'),
        ]
      },
      key(key) {
        if (isCancel(key)) {
          cancel.abort()
          done()
        } else if (checking) return true
        else if (key.name !== 'enter' && key.name !== 'ctrl+j') field.key(key)
        else if (field.text.trim()) {
          checking = true
          fault = ''
          check(field.text, cancel.signal).then(done, refused)
        }
        return true
      },
    }
  }
}
