// Calls and their hooks run side by side, and a snapshot shows the work of all. Each change must be logged once, and in order.
import { isDeepStrictEqual } from 'node:util'
import type { Checkpoint } from '../../api.ts'

export type FileChange = NonNullable<Checkpoint['changed']>['files'][number]

interface Watch {
  /** The hooks that it waits for. Once they have all ended, no other can join. */
  runs?: Promise<unknown>[]
  /** What others have logged since it began. */
  meanwhile: FileChange[]
  begun: Promise<void>
  over: Promise<void>
}

/** The watch that the overlapping hooks of each session share. */
export class HookWatches {
  readonly #open = new Map<string, Watch>()

  /** Runs hooks under the watch of `session`. If there is none, `watch` is it, and lets the hooks run with `runAll`. */
  async share<T>(
    session: string,
    run: () => Promise<T>,
    watch: (runAll: () => Promise<FileChange[]>) => Promise<void>,
  ): Promise<T> {
    const open = this.#open.get(session) ?? this.#start(session, watch)
    if (!open.runs) return open.over.then(() => this.share(session, run, watch))
    const running = open.begun.then(run)
    open.runs.push(running.catch(() => {}))
    await open.over
    return running
  }

  /** A call waits for this, since it may build on what a hook has changed. */
  async over(session: string): Promise<void> {
    while (this.#open.has(session)) await this.#open.get(session)?.over
  }

  /** Takes note of changes that were logged. */
  hear(files: readonly FileChange[]): void {
    for (const { meanwhile } of this.#open.values()) for (const file of files) meanwhile.push(file)
  }

  #start(session: string, watch: (runAll: () => Promise<FileChange[]>) => Promise<void>): Watch {
    let begin = (): void => {}
    const begun = new Promise<void>((resolve) => {
      begin = resolve
    })
    async function runAll(): Promise<FileChange[]> {
      begin()
      for (const each of open.runs ?? []) await each
      open.runs = undefined
      return open.meanwhile
    }
    const over = watch(runAll).finally(() => this.#open.delete(session))
    const open: Watch = { runs: [], meanwhile: [], begun, over }
    this.#open.set(session, open)
    return open
  }
}

/** What is left of `files` after the changes that others logged `meanwhile`. */
export function unlogged(files: readonly FileChange[], meanwhile: readonly FileChange[]): FileChange[] {
  const byPath = new Map<string, FileChange[]>()
  for (const file of meanwhile) byPath.set(file.path, [...(byPath.get(file.path) ?? []), file])
  return files.flatMap((file) => {
    const others = byPath.get(file.path) ?? []
    const last = others.at(-1)
    if (!last) return file
    const isKnown = others.some(({ before, after }) =>
      [before, after].some((each) => isDeepStrictEqual(each, file.after)),
    )
    return isKnown ? [] : { ...file, before: last.after }
  })
}
