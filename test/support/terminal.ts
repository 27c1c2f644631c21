import { execFileSync } from 'node:child_process'
import { expect, onTestFinished, vi } from 'vitest'
import { CLI, cliWorld } from './cli.ts'

/** The built command in a terminal of its own. After `line`, the screen shows its status and any change to the terminal. */
export async function terminal() {
  const w = await cliWorld()
  const tmux = (...args: string[]) =>
    execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', `${w.root}/tmux`, ...args], { env: w.env, encoding: 'utf8' })
  let started = false
  onTestFinished(() => void (started && tmux('kill-server')))
  const screen = () => tmux('capture-pane', '-p', '-J', '-S', '-')
  const sees = (text: string) => vi.waitFor(() => expect(screen()).toContain(text), 15_000)
  return {
    ...w,
    screen,
    open(line: string) {
      const script = w.write(
        '../script.sh',
        `reprise() { sh -c 'echo $$ > ../pid; exec "$@"' - '${process.execPath}' '${CLI}' "$@"; }
        trap : INT; before=$(stty -g)
        ${line}
        status=$?; [ "$before" = "$(stty -g)" ] && echo "exit $status, terminal as it was"; read _; read _`,
      )
      tmux('new-session', '-d', '-x', '100', '-y', '30', '-c', w.cwd, 'sh', script)
      started = true
    },
    keys: (...keys: string[]) => tmux('send-keys', ...keys),
    prompted: (n = 1, prompt = 'Allow? [') =>
      vi.waitFor(() => expect(screen().split(prompt).length - 1, screen()).toBe(n), 15_000),
    sees,
    exits: (status: number) => sees(`exit ${status}, terminal as it was`),
    answers: async () => (await w.events()).filter(({ type }) => type === 'approval/decided').map(({ data }) => data),
  }
}
