import { execFileSync } from 'node:child_process'
import { expect, onTestFinished, vi } from 'vitest'
import type { Wire } from '../../src/testing/index.ts'
import { CLI, cliWorld } from './cli.ts'

const PATIENCE = { timeout: 20_000, interval: 40 }
export const IDLE = 'Give a task'
/** The hint that an approval shows once it takes keys. */
export const ARMED = 'Enter choose'

/** The built command in a tmux of its own. When it ends, the screen shows its status and any change to the terminal. */
export async function tui({ columns = 80, rows = 24 } = {}) {
  const w = await cliWorld()
  Object.assign(w.env, { LANG: 'C.UTF-8' })
  const tmux = (...args: string[]) =>
    execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', `${w.root}/tmux`, ...args], { env: w.env, encoding: 'utf8' })
  let started = false
  onTestFinished(() => void (started && tmux('kill-server')))
  const screen = () => tmux('capture-pane', '-p')
  const all = () => tmux('capture-pane', '-p', '-J', '-S', '-').replace(/ +$/gm, '')
  const until = (check: () => unknown) => vi.waitFor(check, PATIENCE)
  const sees = (text: string | RegExp) => until(() => expect(screen()).toMatch(text))
  const keys = (...names: string[]) => void tmux('send-keys', ...names)
  const type = (text: string) => void tmux('send-keys', '-l', '--', text)
  const ready = () => sees(new RegExp(`${IDLE}.*\\n\\n.* · (auto|ask|plan|full)`))
  const pane = (format: string) => tmux('display', '-p', format).trim()

  /** Runs a shell line in a new window, with `reprise` defined. */
  function open(line: string) {
    const script = w.write(
      '../script.sh',
      `reprise() { sh -c 'echo $$ > ../pid; exec "$@"' - '${process.execPath}' '${CLI}' "$@"; }
      trap : INT; before=$(stty -g)
      ${line}
      status=$?; [ "$before" = "$(stty -g)" ] && echo "exit $status, terminal as it was"; read _; read _`,
    )
    const how = started ? ['new-window'] : ['new-session', '-d', '-x', `${columns}`, '-y', `${rows}`]
    tmux(...how, '-c', w.cwd, 'sh', script)
    started = true
  }
  return {
    ...w,
    ...{ tmux, screen, all, until, sees, keys, type, ready, pane, open },
    lacks: (text: string | RegExp) => until(() => expect(screen()).not.toMatch(text)),
    pid: () => Number(w.read('../pid')),
    async launch(flags = '') {
      open(`reprise ${flags}`)
      await ready()
    },
    send(text: string) {
      type(text)
      keys('Enter')
    },
    paste(text: string) {
      tmux('load-buffer', w.write('../paste', text))
      tmux('paste-buffer', '-p')
    },
    async exits(status: number) {
      await sees(`exit ${status}, terminal as it was`)
      expect(pane('#{cursor_flag} #{wrap_flag} #{alternate_on}')).toBe('1 1 0')
    },
    /** Queues a reply that the test itself streams, once it is asked for. */
    held: () => new Promise<Wire>((resolve) => w.model.push(resolve)),
    /** The last message of the newest request. */
    lastSent: () => w.model.requests.at(-1).json.messages.at(-1).content,
    logged: async (kind: string) => (await w.events()).filter(({ type }) => type === kind).map(({ data }) => data),
  }
}

export const bash = (command: string) => ({ calls: [{ name: 'bash', arguments: { command } }] })
