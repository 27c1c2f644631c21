import type { Key } from './keys.ts'
import type { Look } from './render/index.ts'
import type { Scene } from './scene.ts'
import { queuedLines } from './status-lines.ts'

export const INVITATION = 'Give a task · / commands · @ files · ! shell'

/** The scene until the session is open. What is sent meanwhile waits here. */
export class StartScene implements Scene {
  readonly cwd: string
  readonly placeholder = INVITATION
  readonly isMoving = false
  readonly waiting: { content: string; followUp: boolean }[] = []
  onKey: (key: Key) => boolean = () => false

  constructor(cwd: string) {
    this.cwd = cwd
  }

  above(look: Look): string[] {
    const queued = this.waiting.map(({ content }) => ({ kind: 'follow-up', content }))
    return queued.length > 0 ? ['', ...queuedLines(queued, look)] : []
  }

  footer({ theme }: Look): string[] {
    return [theme.dim('  Starting…')]
  }

  key(key: Key): boolean {
    return this.onKey(key)
  }

  submit(content: string, followUp: boolean): void {
    this.waiting.push({ content, followUp })
  }
}
