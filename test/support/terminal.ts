import { expect, vi } from 'vitest'
import { tmuxWorld } from './tmux.ts'

/** A terminal for commands that ask line by line. Its `screen` includes the scrollback. */
export async function terminal() {
  const w = await tmuxWorld(100, 30)
  const screen = () => w.tmux('capture-pane', '-p', '-J', '-S', '-')
  const sees = (text: string) => vi.waitFor(() => expect(screen()).toContain(text), 15_000)
  return {
    ...w,
    screen,
    prompted: (n = 1, prompt = 'Allow? [') =>
      vi.waitFor(() => expect(screen().split(prompt).length - 1, screen()).toBe(n), 15_000),
    sees,
    exits: (status: number) => sees(`exit ${status}, terminal as it was`),
    answers: () => w.logged('approval/decided'),
  }
}
