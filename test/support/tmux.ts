import { execFileSync } from 'node:child_process'
import { onTestFinished } from 'vitest'
import { CLI, cliWorld } from './cli.ts'
import { isAlive, until } from './processes.ts'

/** The built command in a tmux of its own. When it ends, the screen shows its status and any change to the terminal. */
export async function tmuxWorld(columns: number, rows: number) {
  const w = await cliWorld()
  const tmux = (...args: string[]) =>
    execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', `${w.root}/tmux`, ...args], { env: w.env, encoding: 'utf8' })
  let started = false
  w.write('../pids', '')
  onTestFinished(async () => {
    if (started) tmux('kill-server')
    // A command that loses its terminal still closes its turn in the log, which must not be removed under it.
    const pids = w.read('../pids').split('\n').filter(Boolean).map(Number)
    await until(() => !pids.some(isAlive))
  })
  return {
    ...w,
    tmux,
    /** Runs a shell line in a new window, with `reprise` defined. */
    open(line: string) {
      const script = w.write(
        '../script.sh',
        `reprise() { sh -c 'echo $$ > ../pid; echo $$ >> ../pids; exec "$@"' - '${process.execPath}' '${CLI}' "$@"; }
        trap : INT; before=$(stty -g)
        ${line}
        status=$?; [ "$before" = "$(stty -g)" ] && echo "exit $status, terminal as it was"; read _; read _`,
      )
      const how = started ? ['new-window'] : ['new-session', '-d', '-x', `${columns}`, '-y', `${rows}`]
      tmux(...how, '-c', w.cwd, 'sh', script)
      started = true
    },
    keys: (...names: string[]) => void tmux('send-keys', ...names),
    logged: async (kind: string) => (await w.events()).filter(({ type }) => type === kind).map(({ data }) => data),
  }
}
