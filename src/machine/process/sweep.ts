// Finds the processes of a tree, and ends them. The watchdog runs this same code, from its text, after the harness has
// died. So this file imports nothing and keeps no constants, and `sweepProgram` lists every function that a sweep calls.

/** One process for all time: a pid is used again, but never with the same start time. */
export interface ProcessId {
  pid: number
  /** Comparable only with other start times of this machine. */
  start: number
}

/** All that is known of a tree of processes, as plain data. */
export interface Tree {
  /** Its processes inherit a mark that starts with this. */
  mark: string
  /** No process that started earlier can belong to it. */
  since: number
  /** Processes that were seen to belong to it. */
  known: ProcessId[]
  /** Sessions that were its own a moment ago. Never keep these for long: nothing ties the number to a start time. */
  sessions: number[]
  /** Sessions that get no TERM, only KILL. */
  spared?: number[]
}

export interface ProcessRow extends ProcessId {
  parent: number
  group: number
  session: number
  zombie: boolean
  /** The command and its environment, if the table came with them. */
  environment?: string
}

/** The environment variable that holds a process's marks, joined by colons. */
export function marksVariable(): string {
  return 'REPRISE_PROCESS_MARKS'
}

function readProc(pid: number, file: string): string {
  try {
    return process.getBuiltinModule('node:fs').readFileSync(`/proc/${pid}/${file}`, 'utf8')
  } catch (error) {
    // Gone, or not ours to see. Any other failure must not pass for "nothing is running".
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes((error as NodeJS.ErrnoException).code ?? '')) return ''
    throw error
  }
}

function procRows(pid: number): ProcessRow[] {
  const stat = readProc(pid, 'stat')
  if (!stat) return []
  // The name comes before these fields, and may itself hold spaces and parentheses.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  const [parent = 0, group = 0, session = 0] = fields.slice(1, 4).map(Number)
  // A process whose main thread has ended shows as a zombie while its other threads run on.
  const zombie = /[ZX]/.test(fields[0] ?? '') && Number(fields[17]) <= 1
  return [{ pid, parent, group, session, zombie, start: Number(fields[19]) }]
}

/** The process table by way of `ps`. On macOS it shows no sessions, so groups stand in for them. */
export function psTable(pid?: number): ProcessRow[] {
  const columns = ['pid', 'ppid', 'pgid', 'stat', 'lstart', 'command'].flatMap((column) => ['-o', `${column}=`])
  const args = [process.platform === 'darwin' ? '-E' : 'e', '-ww', ...(pid ? ['-p', `${pid}`] : ['-A']), ...columns]
  const { stdout, error, status } = process.getBuiltinModule('node:child_process').spawnSync('ps', args, {
    encoding: 'latin1',
    env: { PATH: '/bin:/usr/bin', LC_ALL: 'C', TZ: 'UTC' },
    maxBuffer: 2 ** 28,
  })
  if (error || (status !== 0 && !pid)) throw error ?? new Error(`ps exited with code ${status}`)
  return [...stdout.matchAll(/^ *(\d+) +(\d+) +(\d+) +(\S+) +(\w+ \w+ +\d+ [\d:]+ \d+)(.*)$/gm)].map((match) => ({
    pid: Number(match[1]),
    parent: Number(match[2]),
    group: Number(match[3]),
    session: Number(match[3]),
    zombie: match[4]?.startsWith('Z') ?? false,
    start: Date.parse(`${match[5]} UTC`),
    environment: match[6] ?? '',
  }))
}

/** Every process of the machine, or only `pid`. */
export function processTable(pid?: number): ProcessRow[] {
  if (process.platform !== 'linux') return psTable(pid)
  if (pid) return procRows(pid)
  const rows = process.getBuiltinModule('node:fs').readdirSync('/proc').map(Number).filter(Boolean).flatMap(procRows)
  if (rows.length === 0) throw new Error('/proc is not mounted')
  return rows
}

function isMarked(row: ProcessRow, mark: string): boolean {
  const environment = row.environment ?? readProc(row.pid, 'environ')
  const marks = new RegExp(`(?:^|[\\0 ])${marksVariable()}=([\\w.:-]*)`).exec(environment)?.[1] ?? ''
  return marks.split(':').some((each) => each.startsWith(mark))
}

/**
 * The living processes of `tree` in `table`, and the sessions that are wholly its own. A tree starts in a new session,
 * and a process cannot join another's, so whatever shares a session with a member is a member too.
 */
export function survey(tree: Tree, table: readonly ProcessRow[]): { members: ProcessRow[]; sessions: number[] } {
  const known = new Map(tree.known.map(({ pid, start }) => [pid, start]))
  const young = table.filter(({ start }) => start >= tree.since)
  const foreign = new Set([0, ...table.filter(({ start }) => start < tree.since).map(({ session }) => session)])
  const pids = new Set(
    young.filter((row) => known.get(row.pid) === row.start || isMarked(row, tree.mark)).map(({ pid }) => pid),
  )
  // A stranger with a session's number shows that the session ended and the number was given out again.
  const sessions = new Set(tree.sessions.filter((id) => pids.has(id) || !table.some(({ pid }) => pid === id)))
  for (let size = -1; size !== pids.size + sessions.size; ) {
    size = pids.size + sessions.size
    for (const { pid, parent, session } of young) {
      if (pids.has(parent) || sessions.has(session)) pids.add(pid)
      if (pids.has(pid) && !foreign.has(session)) sessions.add(session)
    }
  }
  return { members: young.filter(({ pid, zombie }) => pids.has(pid) && !zombie), sessions: [...sessions] }
}

function signalAll({ members, sessions }: ReturnType<typeof survey>, signal: NodeJS.Signals): void {
  // Signalling a group also reaches what its members have forked since the table was read.
  const targets = members.map(({ pid, group, session }) => (sessions.includes(session) ? -group : pid))
  for (const target of new Set([...targets, ...sessions.map((id) => -id)])) {
    try {
      if (Math.abs(target) > 1) process.kill(target, signal)
    } catch {
      // It is gone, or not ours to signal. The next survey tells which.
    }
  }
}

/** Sends TERM to a tree, and KILL after `termMs`. True once it is seen to be gone; false if not within `killMs` more. */
export async function sweep(tree: Tree, termMs: number, killMs: number): Promise<boolean> {
  let current = tree
  let termSent: number | undefined
  let killSent: number | undefined
  let wasEmpty = false
  for (;;) {
    const found = survey(current, processTable())
    const isEmpty = found.members.length === 0
    // One look can miss a process in the middle of a fork or an exec.
    if (isEmpty && wasEmpty) return true
    const now = performance.now()
    if (termSent === undefined) {
      const members = found.members.filter(({ session }) => !tree.spared?.includes(session))
      signalAll({ members, sessions: found.sessions.filter((id) => !tree.spared?.includes(id)) }, 'SIGTERM')
      signalAll(found, 'SIGCONT')
      termSent = now
    } else if (now - termSent >= termMs) {
      signalAll(found, 'SIGKILL')
      killSent ??= now
      if (!isEmpty && now - killSent >= killMs) return false
    }
    current = { ...tree, known: found.members, sessions: found.sessions }
    wasEmpty = isEmpty
    await new Promise((resolve) => setTimeout(resolve, isEmpty ? 2 : 20))
  }
}

/** A program for `node -e` that sweeps the tree given as JSON on its standard input, then calls `epilogue` on its `notes`. */
export function sweepProgram(termMs: number, killMs: number, epilogue = '() => {}'): string {
  const parts = [marksVariable, readProc, procRows, psTable, processTable, isMarked, survey, signalAll]
  const tree = `JSON.parse(process.getBuiltinModule('node:fs').readFileSync(0, 'utf8'))`
  const run = `(tree) => (${sweep})(tree, ${termMs}, ${killMs}).finally(() => (${epilogue})(tree.notes))`
  return `${parts.join('\n')};\n(${run})(${tree})`
}
