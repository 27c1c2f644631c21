// Moves the file tools, the searches, bash and its jobs to another machine. That one needs Linux, bash, GNU coreutils
// and findutils, and ripgrep for the searches. `ssh` must log in without asking. Secrets in that machine's files and
// environment are masked, but its git history is not searched for them. See docs/reference/plugins.md.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import {
  type FileKind,
  type Launch,
  type MachineDriver,
  type PluginContext,
  type Process,
  within,
  shellWord as word,
} from 'reprise-harness'

interface Config {
  host: string
  /** Absolute, or relative to the home there. */
  folder: string
  /** More arguments for ssh, such as `['-p', '2222']`. */
  args: string[]
}

export const name = 'ssh'
export const replay = 'recorded'

export const configSchema = {
  type: 'object',
  properties: {
    host: { type: 'string', pattern: '^[^-]' },
    folder: { type: 'string', minLength: 1 },
    args: { type: 'array', items: { type: 'string' }, default: [] },
  },
  required: ['host', 'folder'],
  additionalProperties: false,
}

const KINDS: Record<number, FileKind> = { 1: 'pipe', 4: 'folder', 8: 'file', 10: 'link', 12: 'socket' }
const VERSION = "'%i:%s:%y:%z'"
const CODES: Record<string, string> = {
  'No such file or directory': 'ENOENT',
  'Not a directory': 'ENOTDIR',
  'File exists': 'EEXIST',
  'Permission denied': 'EACCES',
  'Read-only file system': 'EROFS',
  'No space left on device': 'ENOSPC',
  'File name too long': 'ENAMETOOLONG',
  'Too many levels of symbolic links': 'ELOOP',
  'Read it again': 'FILE_CHANGED',
}
/** sshd allows ten sessions on a connection, and commands need theirs too. Past ten, ssh opens a second one. */
const AT_ONCE = 4

export async function apply(ctx: PluginContext, config: Config): Promise<void> {
  const connection = new Connection(config, ctx.host.env())
  ctx.onDispose(() => connection.close())
  const { cwd, home } = await connection.open()
  const variables = (await connection.ask('unset LC_ALL; env -0')).matchAll(/([^=\0]+)=([^\0]*)/g)

  ctx.machine.register({
    cwd,
    home,
    env: Object.fromEntries([...variables].map(([, key, value]) => [key, value])),
    realPath: async (path) => (await connection.ask(`realpath -mz ${word(path)}`)).slice(0, -1),

    async stat(path, { follow } = {}) {
      const found = await connection
        .ask(`stat ${follow ? '-L' : ''} --printf '%f %s %h '${VERSION} ${word(path)}`)
        .catch((error) => (['ENOENT', 'ENOTDIR'].includes(error.code) ? undefined : Promise.reject(error)))
      if (!found) return undefined
      const [hex = '', size, links, ...version] = found.split(' ')
      const bits = Number.parseInt(hex, 16)
      const kind = KINDS[bits >> 12] ?? 'device'
      return { kind, mode: bits & 0o7777, size: Number(size), links: Number(links), version: version.join(' ') }
    },

    async list(folder) {
      const found = await connection.ask(`find ${word(`${folder}/`)} -mindepth 1 -maxdepth 1 -printf '%y%f\\0' || true`)
      const entries = found.split('\0').slice(0, -1)
      return entries.map((entry) => ({ name: entry.slice(1), isFolder: entry[0] === 'd' }))
    },

    // If a link or a pipe has taken the file's place since it was judged, it is neither followed nor waited for.
    read: (path, { signal } = {}) =>
      connection.stream(`dd if=${word(path)} iflag=nofollow,nonblock bs=1M status=none`, undefined, signal),

    async write(path, bytes, { expected, mode, signal } = {}) {
      const script = `set -e; file=${word(path)}; mkdir -p "\${file%/*}/"
        draft=\${file%/*}/.reprise-${crypto.randomUUID()}.tmp; trap 'rm -f "$draft"' EXIT
        if [ -e "$file" ]; then
          [ -w "$file" ] || { echo 'Permission denied' >&2; exit 1; }
          (umask 077; : > "$draft")
        fi
        ${mode === undefined ? '' : '(umask 077; : > "$draft")'}
        cat > "$draft"
        ${mode === undefined ? '' : `chmod ${mode.toString(8)} "$draft"`}
        [ "$(stat -c %s "$draft")" = ${bytes.length} ]
        if [ -e "$file" ]; then chown --reference="$file" "$draft" 2>/dev/null || true; chmod --reference="$file" "$draft"; fi
        ${requireVersion(expected)}
        mv -fT "$draft" "$file"`
      await connection.ask(script, bytes, signal)
    },

    async remove(path, { expected } = {}) {
      await connection.ask(`file=${word(path)}; ${requireVersion(expected)}; rm -d "$file" </dev/null`)
    },

    spawn: (launch) => startCommand(connection, cwd, launch),
  } satisfies MachineDriver)
}

/** A line of script that fails unless `$file` has this version, or for null is absent. */
function requireVersion(expected: string | null | undefined): string {
  if (expected === undefined) return 'true'
  return `[ "$(stat --printf ${VERSION} "$file" 2>/dev/null)" = ${word(expected ?? '')} ] ||
    { echo 'another program changed it meanwhile. Read it again' >&2; exit 1; }`
}

/** One SSH connection, on which each script gets a session of its own. */
class Connection {
  readonly #config: Config
  readonly #env: Record<string, string>
  readonly #folder = mkdtempSync(join(tmpdir(), 'reprise-ssh-'))
  readonly #clients = new Set<ChildProcessWithoutNullStreams>()
  readonly #lanes: Promise<unknown>[] = Array.from({ length: AT_ONCE }, () => Promise.resolve())
  #doomed: { ids: string[]; ended: Promise<boolean> } | undefined

  constructor(config: Config, env: Record<string, string>) {
    this.#config = config
    this.#env = env
  }

  /** The first session stays for as long as its stdin does, so the connection cannot outlive this process. */
  async open(): Promise<{ cwd: string; home: string }> {
    const { host, folder } = this.#config
    const script = `cd -P -- ${word(folder.replace(/^~\/?(?!\w)/, './'))} && printf '\\0%s\\0%s\\0' "$PWD" "$(realpath ~)" && cat`
    const master = this.start(script, { isMaster: true })
    const complaint = buffer(master.stderr)
    let said = ''
    for await (const chunk of master.stdout.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
      said += chunk
      const [greeting, cwd = '', home = '', end] = said.split('\0')
      if (greeting)
        throw new Error(`The shell of ${host} prints text as it starts. Keep it quiet when it has no terminal.`)
      if (end !== undefined) return { cwd, home }
    }
    throw new Error(`Cannot open ${folder} on ${host}: ${`${await complaint}`.trim() || this.#log()}`)
  }

  close(): void {
    for (const client of this.#clients) client.kill()
    rmSync(this.#folder, { recursive: true, force: true })
  }

  /** Starts a bash script. It travels on stdin, so the login shell there, whichever it is, sees only fixed words. */
  start(script: string, { id = 'none', isMaster = false } = {}): ChildProcessWithoutNullStreams {
    if (script.includes('\0')) throw new Error('A path or a command cannot hold a NUL character.')
    const { host, args } = this.#config
    const options = [`ControlMaster=${isMaster ? 'yes' : 'no'}`, 'ControlPersist=no', 'BatchMode=yes']
    const own = ['-T', '-S', join(this.#folder, 's'), '-E', join(this.#folder, 'log')]
    // For ssh the first value counts, so these are defaults that `args` can change.
    const defaults = ['-oConnectTimeout=20', '-oServerAliveInterval=15']
    const remote = `exec env REPRISE_SSH_RUN=${id} bash -c 'IFS= read -r -d "" script && eval "$script"'`
    const argv = [...own, ...options.map((each) => `-o${each}`), ...args, ...defaults, '--', host, remote]
    // Detached, so that Ctrl-C in the terminal does not end the connection.
    const client = spawn('ssh', argv, { env: this.#env, detached: true })
    this.#clients.add(client)
    client.on('error', (error) => client.stderr.unshift(error.message)).on('close', () => this.#clients.delete(client))
    client.stdin.on('error', () => {}).write(`${script}\0`)
    return client
  }

  /** What a script prints. If it fails, the error has the code that its last words stand for. */
  async *stream(script: string, input?: Uint8Array, signal?: AbortSignal): AsyncGenerator<Buffer> {
    signal?.throwIfAborted()
    const client = this.start(`export LC_ALL=C; ${script}`)
    const stop = (): boolean => client.kill()
    signal?.addEventListener('abort', stop)
    try {
      client.stdin.end(input)
      const ended = Promise.all([buffer(client.stderr), new Promise((resolve) => client.on('close', resolve))])
      yield* client.stdout
      const [complaint, status] = await ended
      if (status === 0) return
      signal?.throwIfAborted()
      const message = `${complaint}`.trim()
      const code = Object.entries(CODES).find(([words]) => message.endsWith(words))?.[1]
      throw code ? Object.assign(new Error(message), { code }) : this.failure(message)
    } finally {
      signal?.removeEventListener('abort', stop)
      stop()
    }
  }

  async ask(script: string, input?: Uint8Array, signal?: AbortSignal): Promise<string> {
    const answer = Promise.resolve(this.#lanes.shift()).then(() => buffer(this.stream(script, input, signal)))
    this.#lanes.push(answer.catch(() => {}))
    return `${await answer}`
  }

  /** Ends all that the command `id` started, and says whether none is left. Those asked for together go together. */
  sweep(id: string): Promise<boolean> {
    this.#doomed ??= {
      ids: [],
      ended: Promise.resolve().then(() => {
        const script = sweepScript(this.#doomed?.ids ?? [])
        this.#doomed = undefined
        return buffer(this.stream(script)).then(Boolean, () => false)
      }),
    }
    this.#doomed.ids.push(id)
    return this.#doomed.ended
  }

  failure(message: string): Error {
    return new Error(`${this.#config.host} failed: ${message || this.#log()}`)
  }

  #log(): string {
    const log = readFileSync(join(this.#folder, 'log'), { encoding: 'utf8', flag: 'a+' })
    return log.trim().split('\n').at(-1) || 'the connection was lost'
  }
}

/** A command's processes are those that carry its id in their environment, and all others in their sessions. */
function sweepScript(ids: readonly string[]): string {
  return `marks() { printf 'REPRISE_SSH_RUN=%s\\n' ${ids.join(' ')}; }
    sessions=none
    for signal in TERM 0 0 0 0 0 0 0 0 KILL KILL KILL KILL KILL; do
      for file in $(grep -slzxFf <(marks) /proc/[0-9]*/environ); do
        line=$(< "\${file%environ}stat") && set -- \${line##*) } && sessions+="|$4"
      done
      pids=$(grep -slE "\\) [^Z] [0-9]+ [0-9]+ ($sessions) [^)]*$" /proc/[0-9]*/stat | cut -d/ -f3)
      [ "$pids" ] || { [ -e /proc/self/stat ]; exit; }
      kill -$signal $pids
      sleep 0.1
    done
    exit 1`
}

/** Each write to an open stdin travels as a line of base64, and an empty line ends it. */
const RELAY = 'while read -r line && [ "$line" ]; do base64 -d <<< "$line"; done;'

/** Resolves once it runs there, so that `terminate` can find it. */
async function startCommand(connection: Connection, cwd: string, launch: Launch): Promise<Process> {
  const { text, env = {}, input = '', stdin, onOutput, onStderr } = launch
  const id = crypto.randomUUID()
  const variables = Object.entries(env).map(([key, value]) =>
    value === undefined ? `unset ${word(key)};` : `export ${word(`${key}=${value}`)};`,
  )
  // Its stdin closes only if the connection or Reprise is gone, and the command then goes too.
  const script = `cd ${word(cwd)} || exit
    exec 3>&${onStderr ? 2 : 1} 4>&2 2>/dev/null
    exec 5< <(exec 3>&- 4>&-; ${stdin ? RELAY : ''} exec >&-; read -r; kill -KILL 0)
    printf +
    ${stdin ? '' : `printf %s ${word(input)} |`} (${variables.join(' ')} exec "$BASH" -c -- ${word(text)} bash) ${stdin ? '<&5' : ''} 2>&3 3>&- 4>&- 5<&-
    printf -v last '\\36%s%03d' ${id} $?
    kill $!; printf %s "$last"; printf %s "$last" >&4`
  const client = connection.start(script, { id })
  const closed = new Promise<true>((resolve) => client.on('close', () => resolve(true)))
  await Promise.race([once(client.stdout, 'readable'), closed])
  if (!client.stdout.read(1)) throw connection.failure(`nothing ran. ${await buffer(client.stderr)}`.trim())

  let isEnding = false
  const ends = Promise.all([untilLast(client.stdout, id, onOutput), untilLast(client.stderr, id, onStderr)])
  let isOpen = true
  const send = (line: string): void => {
    if (isOpen) client.stdin.write(`${line}\n`)
    isOpen &&= line !== ''
  }
  return {
    stdin: stdin && {
      write: (data) => void (data.length > 0 && send(Buffer.from(data).toString('base64'))),
      end: () => send(''),
    },
    exit: ends.then(([code]) => {
      if (code !== undefined) return { code, signal: null }
      if (!isEnding) onOutput?.(Buffer.from('\n[The connection or its shell ended first. It may still be running.]\n'))
      return isEnding ? { code: null, signal: 'SIGTERM' } : { code: 255, signal: null }
    }),
    async terminate() {
      isEnding = true
      // Whoever still holds its output after the sweep has escaped it.
      const isGone = await within(
        connection.sweep(id).then((swept) => swept && closed),
        3500,
      )
      client.kill()
      return isGone ? 'killed' : 'abandoned'
    },
  }
}

/**
 * Hands on a stream up to the line that ends the command `id`, and gives the exit code in that. The stream itself stays
 * open for as long as anything that the command left in the background.
 */
function untilLast(stream: Readable, id: string, hear?: (chunk: Buffer) => void): Promise<number | undefined> {
  const mark = `\x1e${id}`
  let held = Buffer.alloc(0)
  return new Promise((resolve) => {
    stream.on('close', () => resolve(undefined))
    stream.on('data', function take(chunk: Buffer) {
      const all = Buffer.concat([held, chunk])
      const [found, last] = [all.indexOf(mark), all.lastIndexOf(mark.charCodeAt(0))]
      const mayStart = last >= 0 && mark.startsWith(all.toString('latin1', last, last + mark.length))
      const cut = found >= 0 ? found : mayStart ? last : all.length
      if (cut > 0) hear?.(all.subarray(0, cut))
      held = all.subarray(cut)
      if (found < 0 || held.length < mark.length + 3) return
      stream.off('data', take).resume()
      resolve(Number(held.toString('latin1', mark.length, mark.length + 3)))
    })
    stream.resume()
  })
}
